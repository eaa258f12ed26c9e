"""Metrics, their intervals, and the gate that decides on a promotion."""
