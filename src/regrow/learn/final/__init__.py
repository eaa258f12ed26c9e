"""Blending, and the final fit."""
