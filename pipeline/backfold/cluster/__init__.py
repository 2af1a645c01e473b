"""Runs batches on Dask workers or in this process."""
