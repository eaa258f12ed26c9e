"""Scoring: the forest, its two back ends and the loaded model."""
