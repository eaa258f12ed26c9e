"""The hyperparameter search and its cross-validation."""
