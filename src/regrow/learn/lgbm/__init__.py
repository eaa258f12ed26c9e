"""The wrapping of LightGBM: its parameters, datasets, boosters and model text."""
