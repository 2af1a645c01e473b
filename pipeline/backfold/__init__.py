"""Leak-free backtests of models on time-ordered data."""
