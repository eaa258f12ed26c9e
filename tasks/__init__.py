"""Prefect tasks: each calls one stage of the pipeline, and publishes at most one artifact."""

import os

# Prefect starts its analytics when it is first imported, which for regrow is through this package.
os.environ["DO_NOT_TRACK"] = "1"
