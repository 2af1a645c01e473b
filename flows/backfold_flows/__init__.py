"""Prefect flows round the stages of a backfold run."""
