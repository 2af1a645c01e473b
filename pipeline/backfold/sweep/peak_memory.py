"""The peak memory of a run's largest process, foretold from the shapes of its table and its study.

docs/performance.md states the formula, and `python -m benchmarks.memory` holds it against measurements.
"""

from typing import Any

from sklearn.compose import ColumnTransformer

from backfold.data.table import Features
from backfold.data.views import viewed
from backfold.fitting.categories import ENCODER_STEP
from backfold.fitting.planner import Family
from backfold.sweep.plan import Plan

_LIBRARIES = 320e6
# Forecasts and pieces of tables stay in memory up to fixed sizes, which a short table does not reach.
_BUFFERS, _BUFFER_ROW = 130e6, 250
_ROW, _CLASS_ROW, _LABEL_ROW, _PREPARE_ROW, _TRADED_ROW = 130, 60, 20, 40, 520
_DECISIONS_ROW = 50
_LINEAR_PATHS = ("moments", "descent", "logistic")
_COPIES, _SQUARES = 3, 13


def peak_bytes(plan: Plan) -> int:
    """It leaves out the fitted model itself, which for a forest may be larger than all else."""
    table, data, source = plan.table, plan.study.data, plan.inputs.source
    row = _ROW + _LABEL_ROW * bool(data.label) + _PREPARE_ROW * bool(data.prepare)
    if timings := {trader.timing for trader in plan.context.traders}:
        row += _TRADED_ROW + _DECISIONS_ROW * (len(timings) - 1)
    row += 0 if table.classes is None else _CLASS_ROW * len(table.classes)
    # A table that loses rows to a sealed period or a missing label is held with them and without.
    tables = (table, plan.inputs.table, plan.inputs.decisions or table)
    held = sum({one.features.numbers.ctypes.data: one.features.numbers.nbytes for one in tables}.values())
    held += 0 if source is None else int(source.memory_usage().sum())
    fit = max(_fit_bytes(plan, family) for family in plan.context.families)
    return int(_LIBRARIES + min(_BUFFERS, _BUFFER_ROW * len(table)) + held + fit + row * len(table))


def _fit_bytes(plan: Plan, family: Family) -> int:
    """The copies of the features that a fit makes, and a linear model's matrices of products."""
    features, first = viewed(plan.table, family.view).features, plan.candidates[family.members[0]]
    if first.unfitted:
        return 0
    columns, one_hot = len(features.names), _one_hot_columns(features, first.estimator)
    if one_hot:
        columns = len(features.numeric_names) + one_hot
    size = len(plan.table) * columns * (8 if one_hot else features.dtype.itemsize)
    if family.fast_path.name not in _LINEAR_PATHS:
        return _COPIES * size
    return (_COPIES if one_hot else 1) * size + _SQUARES * 8 * columns**2


def _one_hot_columns(features: Features, estimator: Any) -> int:
    encoder = dict(getattr(estimator, "steps", ())).get(ENCODER_STEP)
    if not isinstance(encoder, ColumnTransformer):
        return 0
    limit = encoder.transformers[0][1].max_categories
    return sum(min(len(levels), limit) for levels in features.categories.values())
