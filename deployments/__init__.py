"""Running flows: the Prefect server, ad-hoc runs and schedules."""
