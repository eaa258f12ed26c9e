"""The DuckDB store of rows."""
