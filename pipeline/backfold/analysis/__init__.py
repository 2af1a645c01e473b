"""Pure functions from scores and forecasts to paths, tests and the verdict."""
