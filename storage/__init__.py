"""What a project keeps on disk: the DuckDB store and the model registry."""
