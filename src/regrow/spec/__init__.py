"""regrow.toml as typed, frozen objects."""
