"""Learning on a Dask cluster. Only `settings` may be imported without the `dask` extra."""
