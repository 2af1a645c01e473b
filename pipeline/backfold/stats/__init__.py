"""Paths, selection, intervals, tests and the verdict: facts, with no prose."""
