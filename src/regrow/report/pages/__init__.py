"""Whole documents: the report of a version, of a data file and of a backtest."""
