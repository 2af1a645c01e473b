"""The headline against its strongest baseline, in each value of each segment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import evenly_spaced, run_starts, stable_order
from backfold.data.segments import Segments
from backfold.metrics.correlation import CORRELATION
from backfold.metrics.metric import CLASSIFICATION, REGRESSION, WHOLE, Metric
from backfold.metrics.outcomes import Outcomes
from backfold.stats.baselines.choosing import CONSTANT
from backfold.stats.baselines.comparing import Standing
from backfold.stats.evidence import Trace, estimate_on, overlap
from backfold.stats.inference import LEVEL, Estimate, degrees_of_freedom, entity_degrees, variance_of_sum
from backfold.stats.paths import Paths

MOST_VALUES = 5000
# A metric that is a function to call costs a call for each value, and one more for each part of an interval.
MOST_CALLED_VALUES, MOST_CALLED_INTERVALS = 500, 31
FEWEST_ROWS, _FEWEST_MINORITY_ROWS = 30, 10
_PARTS, _STACKED_NUMBERS, _ROUNDING = 40, 2**22, 1e-9
STAND_IN = Metric("correlation", CORRELATION, REGRESSION + CLASSIFICATION, bounds=(-1, 1), baseline="zero")
"""For a metric that a value's rows alone cannot have."""


@dataclass(frozen=True, eq=False)
class _Pair:
    """The model, and what it is held against: other paths, a constant for each split, or else 0."""

    metric: Metric
    paths: Paths
    key: str = CONSTANT.key
    baseline: Paths | None = None
    levels: np.ndarray | None = None
    undefined_is_zero: bool = True
    """As for the whole, where the baseline is chance and has no score."""

    @cached_property
    def reach(self) -> int:
        return overlap(self.paths, self.metric)

    def forecasts(self, path: int) -> list[np.ndarray]:
        own = [self.paths.forecast(path)]
        if self.baseline is not None:
            return own + ([self.baseline.forecast(path)] if path < len(self.baseline) else [])
        return own + ([] if self.levels is None else [self.paths.by_row(path, self.levels)])


@dataclass(frozen=True, eq=False)
class _Value:
    rows: np.ndarray
    """Positions on the paths, in order."""
    starts: np.ndarray
    degrees: int
    """0 for a value that gets no interval."""


def segment_tables(standing: Standing, segments: Segments) -> dict[str, pd.DataFrame]:
    """`segments`, and `segment_rows`, which has the values of each row that was compared."""
    whole = _pair(standing)
    table, index = whole.paths.scorer.table, whole.paths.index
    most = MOST_CALLED_VALUES if whole.metric.opaque else MOST_VALUES
    by_row, records = {"row": table.row[index]}, []
    for name in segments.columns:
        by_row[f"segment_{name}"] = values = segments.values(name, table, index, most)
        rows = np.split(stable_order(values.codes), np.bincount(values.codes).cumsum()[:-1])
        pair = whole
        if whole.metric.needs_entities and _mostly_alone(whole.paths.outcomes(0).step, rows):
            pair = _Pair(STAND_IN, whole.paths)
        named = {"metric": pair.metric.name, "against": pair.key}
        for value, figures in zip(values.categories, _figures(pair, rows), strict=True):
            records.append({"segment": name, "value": value, **figures, **named})
    found = pd.DataFrame(records)
    found.insert(found.columns.get_loc("metric"), "finding", _findings(found["lead"], found["p_value"]))
    return {"segments": found, "segment_rows": pd.DataFrame(by_row)}


def _pair(standing: Standing) -> _Pair:
    strongest, constants = standing.strongest, standing.evidence.baselines
    metric, paths, baseline = strongest.metric, strongest.model_paths, strongest.paths
    if metric.needs_trading:
        return _Pair(STAND_IN, standing.constant.model_paths.labelled)
    if baseline is not None:
        paths = replace(paths, learns=True) if baseline.learns and not paths.learns else paths
        return _Pair(metric, paths, strongest.planned.key, baseline, None, metric.baseline == "zero")
    levels = constants.get("constant", constants.get("best_constant"))
    return _Pair(metric, paths, levels=levels, undefined_is_zero="constant" not in constants)


def _mostly_alone(step: np.ndarray, values: list[np.ndarray]) -> bool:
    """Whether most rows have no other row of their value at their time, and so nothing to rank against."""
    alone = sum((np.diff(run_starts(step[rows]), append=len(rows)) == 1).sum() for rows in values)
    return bool(2 * alone > len(step))


def _figures(pair: _Pair, rows: list[np.ndarray]) -> Iterator[dict[str, Any]]:
    metric, paths = pair.metric, pair.paths
    outcomes = paths.outcomes(0)
    largest = np.argsort([-len(own) for own in rows], kind="stable")
    tested = set(largest[: MOST_CALLED_INTERVALS if metric.opaque else None].tolist())
    values = [
        _in_parts(pair, outcomes, own) if number in tested else _Value(own, WHOLE, 0)
        for number, own in enumerate(rows)
    ]
    for value, (model, baseline) in zip(values, _traces(pair, values), strict=True):
        if pair.undefined_is_zero and np.isfinite(model.value):
            baseline = Trace(np.nan_to_num(baseline.scores), np.nan_to_num(baseline.influence))
        gap, low, high, p_value = model - baseline, np.nan, np.nan, np.nan
        lead = estimate_on(paths, metric, gap, degrees=value.degrees)
        if paths.scorer.table.classes is not None and lead.error > 0:
            lead = _at_least_independent(lead, gap.influence.mean(axis=0))
        # No spread, as where every row is right, says that the rows are too few and not that all is known.
        if np.isfinite(lead.value) and lead.error > _ROUNDING * max(abs(model.value), abs(baseline.value)):
            _, low, high = lead.interval().values()
            p_value = replace(lead, value=abs(lead.value), sides=2).p_value
        scores = {"score": model.value, "baseline": baseline.value, "lead": lead.value}
        yield {"rows": len(value.rows), **scores, "low": low, "high": high, "p_value": p_value}


def _at_least_independent(lead: Estimate, influence: np.ndarray) -> Estimate:
    """No surer than independent parts would be. Otherwise a rare class gives too many alarms."""
    ratio = variance_of_sum(influence, len(influence) - 1) / variance_of_sum(influence, lead.degrees)
    return replace(lead, error=lead.error * float(np.sqrt(max(1.0, float(ratio)))))


def _in_parts(pair: _Pair, outcomes: Outcomes, rows: np.ndarray) -> _Value:
    counted = rows if outcomes.weight is None else rows[outcomes.weight[rows] > 0]
    # The rows outside the commonest class carry a classifier's evidence, however many others there are.
    cases, paths = len(counted), pair.paths
    if paths.scorer.table.classes is not None:
        cases -= int(np.bincount(outcomes.target[counted]).max(initial=0))
    if len(counted) < FEWEST_ROWS or cases < _FEWEST_MINORITY_ROWS:
        return _Value(rows, WHOLE, 0)
    if paths.folds.scheme.by_entity:
        starts = run_starts(paths.periods.searchsorted(rows, "right"))
        degrees = entity_degrees(outcomes.take(rows).shares(starts))
    else:
        starts, degrees = _cut_in_time(outcomes.step[rows], pair.reach)
    return _Value(rows, starts, min(degrees, cases // 2)) if degrees >= 2 else _Value(rows, WHOLE, 0)


def _cut_in_time(step: np.ndarray, reach: int) -> tuple[np.ndarray, int]:
    """Even parts of a value's own steps, which may lie in few of the headline's periods."""
    first = run_starts(step)
    parts = min(_PARTS, len(first))
    # Steps that lie further apart than a label is long share no label.
    covered = 1 + int(np.minimum(np.diff(step[first]), reach).sum())
    degrees = min(degrees_of_freedom(parts, len(first), 1), covered // (2 * reach))
    return evenly_spaced(first, parts), degrees


def _traces(pair: _Pair, values: list[_Value]) -> Iterator[tuple[Trace, Trace]]:
    """The model's and the baseline's, for each value."""
    found: list[list[np.ndarray]] = [[] for _ in values]
    sides: list[int] = []
    with np.errstate(all="ignore"):
        for outcomes, forecasts, own_sides in _stacks(pair):
            sides += own_sides
            for value, own in zip(values, found, strict=True):
                some = outcomes.take(value.rows), forecasts.take(value.rows, axis=-1)
                if value.degrees:
                    own.append(np.column_stack(pair.metric.influence(*some, value.starts)))
                else:
                    own.append(np.column_stack([pair.metric.score(*some), np.zeros(len(forecasts))]))
    is_baseline = np.array(sides, bool)
    for joined in map(np.concatenate, found):
        model = joined[~is_baseline]
        baseline = joined[is_baseline] if is_baseline.any() else np.zeros_like(joined[:1])
        yield Trace(model[:, 0], model[:, 1:]), Trace(baseline[:, 0], baseline[:, 1:])


def _stacks(pair: _Pair) -> Iterator[tuple[Outcomes, np.ndarray, list[int]]]:
    """Paths with the same outcomes are scored together, as far as memory allows. A baseline's side is 1."""
    paths = pair.paths
    outcomes, forecasts, sides = paths.outcomes(0), list[np.ndarray](), list[int]()
    for path in range(len(paths)):
        own = paths.outcomes(path)
        if forecasts and (own is not outcomes or len(forecasts) * forecasts[0].size > _STACKED_NUMBERS):
            yield outcomes, np.stack(forecasts), sides
            forecasts, sides = [], []
        outcomes, more = own, pair.forecasts(path)
        forecasts += more
        sides += range(len(more))
    yield outcomes, np.stack(forecasts), sides


def _findings(lead: pd.Series, p_value: pd.Series) -> np.ndarray:
    """By Holm's method over every value of every segment that has an interval."""
    ordered = p_value.dropna().sort_values()
    passed = (ordered * np.arange(len(ordered), 0, -1)).cummax() < LEVEL
    clear = passed.reindex(p_value.index, fill_value=False)
    return np.select([p_value.isna(), ~clear, lead < 0], ["untested", "unclear", "behind"], "ahead")
