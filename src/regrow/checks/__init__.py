"""Checks of data: expectations, leaks and drift."""
