"""Managing versions outside a retrain: promote, roll back, pin, prune and adopt."""
