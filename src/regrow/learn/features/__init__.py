"""Feature encoding, generation and selection."""
