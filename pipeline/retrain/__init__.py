"""The stages of a retrain. Each takes values and returns a frozen result."""
