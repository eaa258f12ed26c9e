"""Fitting the features that are learned from the target. Training rows get them out of fold."""
