"""regrow's own Prefect server."""
