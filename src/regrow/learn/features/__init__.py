"""Feature generation and selection."""
