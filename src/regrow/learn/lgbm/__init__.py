"""LightGBM's parameters, raw scores and model text. Nothing here knows about a training run."""
