"""History features: aggregates of the rows, labels and events that were known when a row had to be scored."""
