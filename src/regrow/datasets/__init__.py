"""Labelled rows, and the ways to split them."""
