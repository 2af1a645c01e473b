"""Measurements for the docs. `python -m benchmarks` times the sweep against its peers."""
