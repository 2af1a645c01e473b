"""MASE and RMSSE: each entity's error, over that of a naive forecast on its training rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.metrics.metric import REGRESSION, WHOLE, Metric, jackknife_influence, loss
from backfold.metrics.outcomes import SCALE, VALUE, Outcomes
from backfold.splits.rows import Rows
from backfold.study.spans import Span

POWERS = {"mase": 1, "rmsse": 2}


@dataclass(frozen=True)
class ScaledError:
    """The mean over the entities that have a scale. Each counts by its rows' mean weight."""

    name: str
    power: int
    season: Span

    def score(self, outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
        return self.influence(outcomes, forecasts, WHOLE)[0]

    def influence(
        self, outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        cell, period, entity = outcomes.keep(("cells", starts.tobytes()), lambda: _cells(outcomes, starts))
        factor, counts, weights = outcomes.own(
            (self, starts.tobytes()), lambda: self._weights(outcomes, cell)
        )
        scores, without = np.empty(len(forecasts)), np.full((len(forecasts), len(starts)), np.nan)
        with np.errstate(all="ignore"):
            for candidate, forecast in enumerate(forecasts[:, VALUE]):
                errors = forecast - outcomes.target
                errors = (np.abs if self.power == 1 else np.square)(errors, out=errors)
                cells = np.array(
                    [np.bincount(cell, np.multiply(errors, factor, out=errors)), weights, counts]
                )
                whole = np.array([np.bincount(entity, part) for part in cells])
                terms = self._terms(whole)
                scores[candidate] = terms[0].sum() / terms[1].sum()
                if len(starts) > 1:
                    changes = self._terms(whole[:, entity] - cells) - terms[:, entity]
                    left = [np.bincount(period, one, len(starts)) for one in changes] + terms.sum(axis=1)[
                        :, None
                    ]
                    without[candidate] = np.where(left[1] > 1e-12 * terms[1].sum(), left[0] / left[1], np.nan)
        scores[~np.isfinite(scores)] = np.nan
        return scores, jackknife_influence(scores, without, outcomes.shares(starts))

    def _weights(self, outcomes: Outcomes, cell: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's factor on its error; and the number and weight of each cell's rows that count."""
        scale = outcomes.columns[SCALE + self.name]
        weight = (scale > 0) * (1.0 if outcomes.weight is None else outcomes.weight)
        factor = weight / np.where(scale > 0, scale, 1) ** self.power
        return factor, np.bincount(cell, weight > 0), np.bincount(cell, weight)

    def _terms(self, sums: np.ndarray) -> np.ndarray:
        """Each entity's weighted score, and its weight."""
        errors, weight, count = sums
        return np.where(
            count > 0, weight / count * [(errors.clip(0) / weight) ** (1 / self.power), count > 0], 0
        )


def _cells(outcomes: Outcomes, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's cell, and each cell's period and entity."""
    entities = int(outcomes.entity.max(initial=0)) + 1
    period = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(outcomes)))
    cell, found = pd.factorize(period * entities + outcomes.entity)
    return cell, found // entities, found % entities


def scaled_error(kind: str, season: Span) -> Metric:
    suffix = "" if season == Span(1) else str(season.as_written()).replace(" ", "")
    name = f"neg_{kind}{f'_{suffix}' * bool(suffix)}"
    label = f"negative {kind.upper()}{f' (season {suffix})' * bool(suffix)}"
    return loss(
        name, ScaledError(name, POWERS[kind], season), REGRESSION, label, searches_constant=True, scaled=True
    )


class NaiveErrors:
    """Each row's distance from its entity's value a season earlier."""

    def __init__(self, table: Table, formula: ScaledError) -> None:
        timeline, season = table.timeline, formula.season
        self._timeline, self._power = timeline, formula.power
        self._entity = timeline.entity_codes
        self._entities = max(1, len(timeline.entities))
        rows = pd.Index(timeline.step.astype(np.int64) * self._entities + self._entity)
        if not rows.is_unique:
            raise InputError(
                f"The metric {formula.name} compares each value with an earlier one of its series, and "
                "several rows share a time. Name the series in `data.entity`, or use mae or wape."
            )
        before = np.arange(len(timeline.steps)) - int(season.amount)
        if season.is_duration:
            before = pd.Index(timeline.steps).get_indexer(timeline.clock.add(timeline.steps, season, -1))
        self._earlier = rows.get_indexer(before[timeline.step] * self._entities + self._entity)
        self._errors = np.abs(table.target - table.target[self._earlier]) ** formula.power
        self._earlier[np.isnan(self._errors)] = -1

    def scales(self, train: Rows) -> np.ndarray:
        """By entity, from the pairs that lie wholly in the training rows. NaN with none, or with no error."""
        index = train.index(self._timeline)
        # The last place stands for a row with no earlier one.
        trained = np.zeros(len(self._earlier) + 1, bool)
        trained[index] = True
        index = index[trained[self._earlier[index]]]
        sums, counts = (
            np.bincount(self._entity[index], by, self._entities) for by in (self._errors[index], None)
        )
        return (np.where(sums > 0, sums, np.nan) / np.maximum(counts, 1)) ** (1 / self._power)


METRICS = [scaled_error(kind, Span(1)) for kind in POWERS]
