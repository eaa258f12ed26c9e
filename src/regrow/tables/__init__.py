"""Reading tables, and the one schema that parses and encodes them."""
