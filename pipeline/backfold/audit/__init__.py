"""Looks for leakage, look-ahead and faults of the data, before any fit."""
