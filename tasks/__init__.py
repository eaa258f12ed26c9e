"""Prefect tasks: one call into the core and one artifact each."""

import os

# Prefect starts its analytics when it is first imported, which for regrow is through this package.
os.environ["DO_NOT_TRACK"] = "1"
