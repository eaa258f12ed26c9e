"""Keeps a LightGBM model fresh."""
