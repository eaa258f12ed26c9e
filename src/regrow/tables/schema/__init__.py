"""The schema: how a table's columns become a model's inputs and target."""
