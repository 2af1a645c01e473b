"""Scores forecasts on a fold's test rows, in small parts that the driver can merge."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial, reduce
from itertools import pairwise, starmap
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from backfold.data.arrays import run_starts, stable_order
from backfold.data.table import Table
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import COLUMN, SCALE, Outcomes
from backfold.metrics.registry import TRADING_METRIC, metric_named
from backfold.metrics.scaled_errors import NaiveErrors, ScaledError
from backfold.metrics.threads import in_threads
from backfold.metrics.user_function import UserFunction
from backfold.splits.folds import Folds
from backfold.splits.rows import Rows
from backfold.trading.simulation import Trader

# So many signals are ranked and traded for every metric in turn, while they are in cache.
_SIGNALS_AT_ONCE = 2**17
# Each further thread holds a forecast's ranks and account. On fewer rows, threads wait for the GIL.
_MOST_THREADS, _FEWEST_THREADED_ROWS = 2, 2**15
_Choice = tuple[Outcomes, np.ndarray | slice]


@dataclass(frozen=True, eq=False)
class TestSet:
    """The rows that a fit is tested on. Without periods and choices, it yields the scores alone."""

    __test__ = False  # Not for pytest to collect.
    rows: Rows
    periods: np.ndarray | None = None
    """The table position at which each period starts."""
    choices: tuple[Rows, ...] = ()
    """For each block, the rows that may choose a candidate for other blocks."""
    scored: bool = True
    """If not, only the forecasts are wanted, and each metric is NaN."""
    period_of: np.ndarray | None = None
    """As in `Folds`."""

    @classmethod
    def in_full(cls, folds: Folds, split: int) -> "TestSet":
        blocks = folds.folds[split].blocks
        periods = np.concatenate([folds.blocks[block].periods for block in blocks])
        choices = tuple(folds.choice_rows(split, block) for block in blocks)
        return cls(folds.test_rows(split), periods, choices, period_of=folds.period_of)


@dataclass(frozen=True, eq=False)
class Scorer:
    """A study's metrics. The first one selects."""

    table: Table
    requested: tuple[str, ...]
    """The metrics that the study asks for."""
    trader: Trader | None = None
    directions: tuple[float, ...] | None = None
    """Where classes are traded or ranked: see `class_directions`."""
    functions: tuple[UserFunction, ...] = ()
    """The formulas of the user's own metrics."""

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes to a worker, which has one core."""
        return {field.name: getattr(self, field.name) for field in fields(self)} | {"_cores": 1}

    @cached_property
    def _cores(self) -> int:
        from joblib import cpu_count

        return min(cpu_count(), _MOST_THREADS)

    def under(self, trader: Trader) -> "Scorer":
        """With other trading rules. It shares what this has learned of the training sets."""
        if trader is self.trader:
            return self
        other = replace(self, trader=trader)
        for name in ("_cores", "_scales", "_naive_errors", "_error_scales"):
            vars(other)[name] = getattr(self, name)
        return other

    def threads(self, rows: int) -> int:
        """For ranking and trading forecasts of so many rows. The user's own code runs in one."""
        users = (self.trader and callable(self.trader.rules.position)) or any(
            metric.opaque for metric in self.metrics
        )
        return self._cores if self.uses_signal and not users and rows >= _FEWEST_THREADED_ROWS else 1

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.requested + (TRADING_METRIC,) * bool(self.trader)))

    @property
    def uses_signal(self) -> bool:
        return any(metric.uses_signal for metric in self.metrics)

    @cached_property
    def metrics(self) -> list[Metric]:
        return [self.metric(name) for name in self.names]

    def metric(self, name: str) -> Metric:
        own = next((function for function in self.functions if function.name == name), None)
        return own.metric() if own else metric_named(name, self.table.task)

    def outcomes(self, index: np.ndarray, train: Rows | None = None) -> Outcomes:
        table, timeline = self.table, self.table.timeline
        entity = np.zeros(len(index), np.int32) if timeline.entity is None else timeline.entity[index]
        columns = {COLUMN + name: column[index] for name, column in table.metric_columns.items()}
        columns |= {
            name: scale[entity] for name, scale in (self.error_scales(train) if train else {}).items()
        }
        return Outcomes(
            target=table.target[index],
            weight=table.scoring_weights(index),
            step=timeline.step[index],
            entity=entity,
            scale=np.broadcast_to(self.scale(train) if train else 1.0, len(index)),
            trader=self.trader,
            directions=None if self.directions is None else np.array(self.directions),
            rows=index,
            labelled=None if timeline.labelled is None else timeline.labelled[index],
            columns=columns,
        )

    def error_scales(self, train: Rows) -> dict[str, np.ndarray]:
        """Each entity's, for each metric that has them, by their names in `Outcomes.columns`."""
        if not self._naive_errors:
            return {}
        if train not in self._error_scales:
            self._error_scales[train] = {name: one.scales(train) for name, one in self._naive_errors.items()}
        return self._error_scales[train]

    @cached_property
    def _naive_errors(self) -> dict[str, NaiveErrors]:
        formulas = (metric.formula for metric in self.metrics)
        return {
            SCALE + one.name: NaiveErrors(self.table, one) for one in formulas if isinstance(one, ScaledError)
        }

    @cached_property
    def _error_scales(self) -> WeakKeyDictionary[Rows, dict[str, np.ndarray]]:
        return WeakKeyDictionary()

    def scale(self, train: Rows) -> float:
        """The signal at which a proportional position is full: the training target's root mean square."""
        if self.trader is None or self.table.classes is not None:
            return 1.0
        if train not in self._scales:
            target = self.table.target[train.selector(self.table.timeline)]
            self._scales[train] = float(np.sqrt(np.mean(target**2))) or 1.0
        return self._scales[train]

    @cached_property
    def _scales(self) -> WeakKeyDictionary[Rows, float]:
        return WeakKeyDictionary()

    def score(self, test_set: TestSet, train: Rows, forecasts: np.ndarray) -> np.ndarray:
        """(candidates, scores): each metric; then the first one on each choice, and in each period."""
        if not test_set.scored:
            return np.full((len(forecasts), len(self.names)), np.nan)
        timeline = self.table.timeline
        index = test_set.rows.index(timeline)
        if test_set.period_of is not None:
            return self._score_by_entity(test_set, index, train, forecasts)
        outcomes, choices = self.outcomes(index, train), []
        for rows in test_set.choices:
            chosen = _positions(index, wanted) if len(wanted := rows.index(timeline)) else None
            own = outcomes if chosen is None or len(wanted) == len(index) else outcomes.take(chosen)
            choices.append(None if chosen is None else (own, chosen))
        starts = None if test_set.periods is None else np.searchsorted(index, test_set.periods)
        at_once = max(1, _SIGNALS_AT_ONCE // max(1, len(index)) if self.uses_signal else len(forecasts))
        parts = (forecasts[first : first + at_once] for first in range(0, max(1, len(forecasts)), at_once))
        threads = self.threads(min(at_once, len(forecasts)) * len(index)) if len(forecasts) > at_once else 1
        return np.concatenate(in_threads(partial(self._score, outcomes, choices, starts), parts, threads))

    def _score_by_entity(
        self, test_set: TestSet, index: np.ndarray, train: Rows, forecasts: np.ndarray
    ) -> np.ndarray:
        """With each period's rows brought together. The choices then follow one another."""
        timeline = self.table.timeline
        period = np.asarray(test_set.period_of)[np.asarray(timeline.entity)[index]]
        order = stable_order(period)
        outcomes = self.outcomes(index, train).take(order)
        edges = np.cumsum([0, *(rows.count(timeline) for rows in test_set.choices)])
        choices: list[_Choice | None] = [(outcomes.take(own), own) for own in starmap(slice, pairwise(edges))]
        return self._score(outcomes, choices, run_starts(period[order]), forecasts.take(order, axis=-1))

    def _score(
        self,
        outcomes: Outcomes,
        choices: list[_Choice | None],
        starts: np.ndarray | None,
        forecasts: np.ndarray,
    ) -> np.ndarray:
        """The whole comes first, since the choices can take their ranks and returns from it."""
        first, local = (
            self.metrics[0],
            np.full((len(forecasts), 0 if starts is None else len(starts)), np.nan),
        )
        if starts is None:
            score = first.score(outcomes, forecasts)
        else:
            with np.errstate(all="ignore"):
                if first.opaque:
                    score = first.score(outcomes, forecasts)
                else:
                    score, influence = first.influence(outcomes, forecasts, starts)
                    local = score[:, None] + influence / outcomes.shares(starts)
        others = [metric.score(outcomes, forecasts) for metric in self.metrics[1:]]
        on_choices = np.full((len(forecasts), len(choices)), np.nan)
        for number, choice in enumerate(choices):
            if choice:
                own, chosen = choice
                on_choices[:, number] = score if own is outcomes else first.score(own, forecasts[..., chosen])
        return np.column_stack([score, *others, on_choices, local])

    def score_end(self, traders: Iterable[Trader]) -> np.ndarray | None:
        """For each row, when its part in the first metric is known under all these traders' rules.

        None if that is at its label's end.
        """
        if self.trader is None or not self.metrics[0].needs_trading:
            return None
        timings = {trader.timing: trader for trader in traders}.values()
        return reduce(np.maximum, (one.closing_times() for one in timings), self.table.timeline.end)


def _positions(index: np.ndarray, wanted: np.ndarray) -> np.ndarray | slice:
    """Where the rows `wanted` lie in `index`; a slice where they lie together, which saves a copy."""
    first, last = np.searchsorted(index, wanted[[0, -1]])
    return slice(first, last + 1) if last - first + 1 == len(wanted) else np.searchsorted(index, wanted)
