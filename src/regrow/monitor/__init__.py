"""Watching a live model, and replaying its history."""
