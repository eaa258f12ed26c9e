"""Reading a source, validating it and storing it."""
