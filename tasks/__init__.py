"""Prefect tasks: one call into the core and one artifact each."""
