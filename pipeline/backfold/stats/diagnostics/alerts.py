"""The precision, recall and rate of the alerts that a classifier would have raised."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.timeline import Timeline

_CURVE_RECALLS = np.arange(1, 101) / 100
_LISTED_RECALLS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_FEWEST_PERIODS = 10
# The longest usual gap between steps, in days, that each period suits.
_LONG_PERIODS = {"day": 4, "week": 20, "month": 60, "quarter": 200, "year": np.inf}


@dataclass(frozen=True, eq=False)
class Calendar:
    """The period that alerts are counted by: a day, unless the steps are longer or the table is short."""

    timeline: Timeline

    @cached_property
    def _times(self) -> np.ndarray:
        return self.timeline.clock.wall(self.timeline.steps).to_numpy()

    @cached_property
    def period(self) -> str:
        if not self.timeline.clock.dated or len(self.timeline.steps) < 2:
            return "time step"
        days = (self._times - self._times[0]) / np.timedelta64(1, "D")
        gap = np.median(np.diff(days))
        for name, length in {"minute": 1 / 1440, "hour": 1 / 24}.items():
            longer = 1 / 24 if name == "minute" else 1
            if gap < 1.5 * length and days[-1] < _FEWEST_PERIODS * longer:
                return name
        return next(name for name, longest in _LONG_PERIODS.items() if gap <= longest)

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each step's share of its period."""
        if self.period == "time step":
            return np.ones(len(self.timeline.steps))
        unit = {"minute": "m", "hour": "h", "day": "D", "week": "D", "year": "Y"}.get(self.period, "M")
        numbers = self._times.astype(f"datetime64[{unit}]").astype(np.int64)
        # Weeks begin on Mondays, and 1970 began on a Thursday.
        numbers = (numbers + 3) // {"week": 7, "quarter": 3}.get(self.period, 1)
        numbers = pd.factorize(numbers)[0]
        return 1 / np.bincount(numbers)[numbers]

    def rates(self, alerts: Any, step: np.ndarray) -> dict[str, Any]:
        """For rows at these steps. A period that they cover in part counts in part."""
        periods = self._shares[np.flatnonzero(np.bincount(step))].sum()
        return {"alerts_per_period": alerts / periods, "periods": periods, "period": self.period}


def alert_figures(alerted: np.ndarray, positive: np.ndarray, weight: np.ndarray | None) -> dict[str, Any]:
    hits, raised, due = (
        np.count_nonzero(rows) if weight is None else weight @ rows
        for rows in (alerted & positive, alerted, positive)
    )
    return {
        "precision": hits / raised if raised else np.nan,
        "recall": hits / due if due else np.nan,
        "alerts": np.count_nonzero(alerted),
    }


def precision_recall(score: np.ndarray, positive: np.ndarray, weight: np.ndarray | None) -> pd.DataFrame:
    """At the scores that reach each whole percent of recall."""
    return _at(_reaching(_CURVE_RECALLS, score, positive), score, positive, weight)


def listed_thresholds(score: np.ndarray, positive: np.ndarray, weight: np.ndarray | None) -> pd.DataFrame:
    """At 0.5, and at a few thresholds of three digits that span the range of recall."""
    rounded = [float(f"{one:.3g}") for one in _reaching(_LISTED_RECALLS, score, positive)]
    return _at(np.unique([0.5, *rounded]), score, positive, weight)


def _reaching(recalls: np.ndarray, score: np.ndarray, positive: np.ndarray) -> np.ndarray:
    descending = np.sort(score[positive])[::-1]
    return np.unique(descending[np.ceil(recalls * len(descending) - 1e-9).astype(int) - 1])


def _at(
    thresholds: np.ndarray, score: np.ndarray, positive: np.ndarray, weight: np.ndarray | None
) -> pd.DataFrame:
    """A row whose score is the threshold or more is an alert. The highest threshold comes first."""
    alerts = _totals(thresholds, score, None)
    raised = alerts if weight is None else _totals(thresholds, score, weight)
    hits = _totals(thresholds, score[positive], None if weight is None else weight[positive])
    due = np.count_nonzero(positive) if weight is None else weight[positive].sum()
    precision = hits / np.where(raised > 0, raised, np.nan)
    columns = {"threshold": thresholds, "precision": precision, "recall": hits / due, "alerts": alerts}
    return pd.DataFrame({name: column[::-1] for name, column in columns.items()})


def _totals(thresholds: np.ndarray, score: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    if weight is None:
        return len(score) - np.sort(score).searchsorted(thresholds)
    sums = np.bincount(thresholds.searchsorted(score, "right"), weight, len(thresholds) + 1)
    return sums[::-1].cumsum()[::-1][1:]
