"""Holds live results against the range that a backtest foretold."""
