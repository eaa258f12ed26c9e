"""Cross-validation, and the best model that it has found so far."""
