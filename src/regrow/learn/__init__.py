"""Trains a tuned LightGBM model within a time budget. Start reading at `learner`."""
