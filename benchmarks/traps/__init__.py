"""Mistakes that look like skill, each with an honest twin: `python -m benchmarks.traps`."""
