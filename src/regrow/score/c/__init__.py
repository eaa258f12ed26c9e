"""The C back end: source from tl2cgen, and building it."""
