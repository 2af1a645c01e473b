"""Measurements for the docs. `python -m benchmarks` times whole commands against their peers."""
