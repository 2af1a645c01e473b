"""A Prefect flow round the steps of a backfold run."""
