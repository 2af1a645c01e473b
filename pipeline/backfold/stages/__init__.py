"""The steps of a run. The Python API, the command line and the flows all call these."""
