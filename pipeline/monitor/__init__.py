"""Checking the champion for drift, falling accuracy and age."""
