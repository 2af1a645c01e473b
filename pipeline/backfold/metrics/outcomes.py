"""What forecasts are held against, and how a forecast is laid out.

A forecast is a float64 array (fields, rows); several candidates' stack to (candidates, fields, rows).
Regression has the one field VALUE. Classification has VALUE (the predicted class's position),
DECISION_SCORE (what ranks the greater of two classes, from 0 to 1) and a probability for each class of the
table, NaN if there are none.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from threading import get_ident
from typing import Any, TypeVar

import numpy as np

from backfold.data.arrays import as_slice, run_starts
from backfold.data.table import Table
from backfold.trading.book import Book
from backfold.trading.ranks import Ranks, rank
from backfold.trading.schedule import TradeSchedule
from backfold.trading.simulation import Signals, Trader

T = TypeVar("T")
VALUE, DECISION_SCORE, PROBABILITIES = 0, 1, slice(2, None)
COLUMN, SCALE = "metric_", "scale_"
"""How the names in `Outcomes.columns` begin: before a column's name, and before a metric's."""


def forecast_fields(table: Table) -> int:
    return 1 if table.classes is None else 2 + len(table.classes)


def constant_forecast(level: np.ndarray | float) -> np.ndarray:
    """The fields of a forecast that always says one value, or one set of class probabilities."""
    if np.ndim(level) == 0:
        return np.array([level], float)
    return np.r_[np.argmax(level), np.asarray(level)[-1], level]


def greater_class_probability(forecast: np.ndarray) -> np.ndarray:
    """Of two classes; 0 or 1 from a model with no probabilities."""
    return np.where(np.isnan(forecast[-1]), forecast[VALUE], forecast[-1])


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Test rows in time order."""

    target: np.ndarray
    weight: np.ndarray | None
    step: np.ndarray
    entity: np.ndarray
    scale: np.ndarray
    """For each row, the size of a full signal, as learned from its model's training rows."""
    trader: Trader | None = None
    directions: np.ndarray | None = None
    """For each class, a number that is greatest for a rise and least for a fall. Default: their order."""
    rows: np.ndarray | None = None
    """Positions in the table."""
    labelled: np.ndarray | None = None
    """Which rows have a target, if some may not."""
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    """What metrics read beside the target, by the names that the prediction tables give it."""
    part_of: "tuple[Outcomes, slice] | None" = None
    """The outcomes that these are a slice of. What those derived from a forecast may serve here too."""
    _own: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    """Unlike what they `keep`, this is shared with no other outcomes, and ends with these."""

    def __len__(self) -> int:
        return len(self.target)

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        """What a metric derives from the outcomes alone, made once for all the forecasts that it scores."""
        kept = self.__dict__.setdefault("_kept", {})
        if key not in kept:
            kept[key] = make()
        return kept[key]

    def own(self, key: Hashable, make: Callable[[], T]) -> T:
        """As `keep`, for what depends on the scales, which differ between paths."""
        if key not in self._own:
            self._own[key] = make()
        return self._own[key]

    @property
    def step_starts(self) -> np.ndarray:
        return self.keep("step starts", lambda: run_starts(self.step))

    @property
    def directed_target(self) -> np.ndarray:
        """The target, with each class as a number that is greatest for a rise."""
        return self.target if self.directions is None else self.directions[self.target]

    def signal(self, forecasts: np.ndarray) -> np.ndarray:
        """A signed view: the value, or the probability of the long class less that of the short one."""
        if forecasts.shape[-2] == 1:
            return forecasts[..., VALUE, :]
        chances, label = forecasts[..., PROBABILITIES, :], forecasts[..., VALUE, :]
        order = np.arange(chances.shape[-2]) if self.directions is None else self.directions
        long, short = order.argmax(), order.argmin()
        lean = chances[..., long, :] - chances[..., short, :]
        return np.where(np.isnan(lean), (label == long) * 1.0 - (label == short), lean)

    def ranks(self, forecasts: np.ndarray) -> Ranks:
        """Of the signals within each step. Metrics and positions that ask in turn share them."""
        if (ranks := self._derived("ranks", forecasts)) is None:
            if self.part_of and (whole := self.part_of[0]._derived("ranks", forecasts, self.part_of[1])):
                ranks = whole.between(self.part_of[1].start, self.part_of[1].stop)
            ranks = ranks or rank(self.signal(forecasts), self.step_starts)
            self._own["ranks", get_ident()] = forecasts, ranks
        return ranks

    def net_returns(self, forecasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The time steps of the record, and (candidates, steps) what trading the rows from flat earns."""
        if (found := self._derived("returns", forecasts)) is None:
            found = self._returns_within(forecasts) or self._traded(forecasts)
            self._own["returns", get_ident()] = forecasts, found
        return found

    @property
    def periods_per_year(self) -> float:
        assert self.trader is not None
        return self.trader.rules.periods_per_year or 1

    def _traded(self, forecasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.trader is not None
        return self.schedule.step, self.trader.net_returns(self.schedule, self.signals(forecasts)).T

    def _returns_within(self, forecasts: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Cut from those of the whole, if it has been traded and they are the same."""
        if self.part_of is None or not (
            found := self.part_of[0]._derived("returns", forecasts, self.part_of[1])
        ):
            return None
        (whole, part), (step, net) = self.part_of, found
        assert whole.trader is not None
        assert whole.rows is not None
        if "steps" not in self._own:
            self._own["steps"] = whole.trader.own_steps(whole.schedule, whole.rows, part)
        if (steps := self._own["steps"]) is None:
            return None
        own, ruined = net[:, steps].copy(), (net[:, : steps.start] <= -1).any(axis=1)
        if ruined.any():
            own[ruined] = self._traded(forecasts)[1][ruined]
        return step[steps], own

    def _derived(self, name: str, forecasts: np.ndarray, rows: slice = slice(None)) -> Any:
        """What this thread last derived, if `forecasts` are the very memory of its source's `rows`."""
        source, derived = self._own.get((name, get_ident()), (None, None))
        same = source is not None and source[..., rows].__array_interface__ == forecasts.__array_interface__
        return derived if same else None

    def signals(self, forecasts: np.ndarray) -> Signals:
        assert self.rows is not None
        fields = forecasts.transpose(1, 0, 2)
        prediction = greater_class_probability(fields) if len(fields) == 4 else fields[VALUE]
        return Signals(
            self.rows, prediction, self.signal(forecasts), self.scale, partial(self.ranks, forecasts)
        )

    @property
    def schedule(self) -> TradeSchedule:
        trader, rows = self.trader, self.rows
        assert trader is not None
        assert rows is not None
        return self.own("schedule", lambda: trader.schedule(rows))

    def trade(self, forecast: np.ndarray) -> Book:
        """Metrics that then score this forecast take its returns."""
        assert self.trader is not None
        book = self.trader.book(self.schedule, self.signals(forecasts := forecast[None]))
        self._own["returns", get_ident()] = forecasts, (book.step, book.net[None])
        return book

    def with_scale(self, scale: np.ndarray, trader: Trader | None = None) -> "Outcomes":
        """It shares what these have derived."""
        scaled = replace(self, scale=scale, trader=trader or self.trader, part_of=None)
        scaled.__dict__["_kept"] = self.__dict__.setdefault("_kept", {})
        return scaled

    def with_columns(self, columns: Mapping[str, np.ndarray]) -> "Outcomes":
        """It shares what these have derived, unless that may include their labelled rows' columns."""
        wider = self.with_scale(self.scale) if self.labelled is None else replace(self, part_of=None)
        wider.__dict__["columns"] = {**self.columns, **columns}
        return wider

    def take(self, index: np.ndarray | slice) -> "Outcomes":
        return replace(
            self,
            target=self.target[index],
            weight=None if self.weight is None else self.weight[index],
            step=self.step[index],
            entity=self.entity[index],
            scale=self.scale[index],
            rows=None if self.rows is None else self.rows[index],
            labelled=None if self.labelled is None else self.labelled[index],
            columns={name: column[index] for name, column in self.columns.items()},
            part_of=(self, slice(*index.indices(len(self))[:2])) if isinstance(index, slice) else None,
        )

    def without_unlabelled(
        self, forecasts: np.ndarray, starts: np.ndarray
    ) -> tuple["Outcomes", np.ndarray, np.ndarray]:
        """With their forecasts, and where the periods then start."""
        if self.labelled is None or self.labelled.all():
            return self, forecasts, starts
        index = self.keep("labelled rows", partial(np.flatnonzero, self.labelled))
        own = self.keep("labelled", lambda: replace(self.take(index), labelled=None))
        if not isinstance(rows := as_slice(index), slice):
            return own, forecasts.take(index, axis=-1), index.searchsorted(starts)
        # A copy, since what these keep must not refer back to them.
        own = own.with_scale(own.scale)
        own.__dict__["part_of"] = self, rows
        return own, forecasts[..., rows], index.searchsorted(starts)

    def sums(self, terms: np.ndarray | None, starts: np.ndarray) -> np.ndarray:
        """Each period's weighted sum of `terms` (..., rows); of the weights alone for None."""
        if terms is None and self.weight is None:
            return np.diff(starts, append=len(self)).astype(float)
        if self.weight is not None:
            terms = self.weight if terms is None else terms * self.weight
        return np.add.reduceat(np.asarray(terms), starts, axis=-1, dtype=float)

    def shares(self, starts: np.ndarray) -> np.ndarray:
        """Of the labelled rows' weight."""
        weights = self.keep(("weights", starts.tobytes()), lambda: self.sums(self.labelled, starts))
        return weights / weights.sum()
