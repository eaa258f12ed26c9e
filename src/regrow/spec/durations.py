"""Moved to regrow.tables.durations."""

from regrow.tables.durations import seconds

__all__ = ["seconds"]
