"""Training on a Dask cluster. Only `settings` can be imported without the `dask` extra."""
