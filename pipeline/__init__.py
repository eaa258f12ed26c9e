"""The use cases. They know a project, and not Prefect."""
