"""Moved to regrow.spec.settings."""

from regrow.spec.settings import engine_of

__all__ = ["engine_of"]
