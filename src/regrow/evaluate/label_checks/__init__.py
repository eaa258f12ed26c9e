"""Checks for broken labels, broken corrections and late leaks."""
