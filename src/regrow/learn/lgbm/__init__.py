"""LightGBM's parameters, raw scores and input matrix. Nothing here knows about a training run."""
