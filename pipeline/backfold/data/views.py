"""A table as one candidate is trained on it."""

from dataclasses import replace

from backfold.data.feature_subset import FeatureSubset
from backfold.data.table import Table
from backfold.study.training_axes import View


def viewed(table: Table, view: View) -> Table:
    """With the view's features and half-life, and all rows."""
    if view.features is not None:
        table = replace(table, features=FeatureSubset(table.features, view.features))
    return table if view.half_life is None else replace(table, half_life=view.half_life or None)
