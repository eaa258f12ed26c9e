"""Proposing history features, and keeping those that help on later rows."""
