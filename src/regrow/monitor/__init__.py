"""Monitoring a live model (findings, drift, calendars), and backtests (timeline, replay, backtest)."""
