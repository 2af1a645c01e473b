"""A result against one baseline other than the constant, on the rows that both forecast."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from checker.evidence import BaselineEvidence, Evidence
from checker.inference import bounds
from checker.influence import Scored
from checker.kinds import (
    has_zero_baseline,
    is_loss,
    is_scaled,
    is_searched,
    is_traded,
    quantile_of,
)
from checker.metrics import defined_mean, score

_KEYS = ["split", "row", "entity"]


def laid_along(rows, forecasts):
    """The rows of a prediction table that `forecasts` cover, with those in place of their own."""
    keys = [key for key in _KEYS if key in forecasts]
    kept = rows[rows.columns.difference(forecasts.columns.drop(keys))]
    return kept.merge(forecasts, on=keys, validate="many_to_one")


class Lead:
    def __init__(self, whole, key, forecasts, returns):
        """`whole` is the result's evidence. A constant position has `returns` and no `forecasts`."""
        run, rows = whole.run, whole.predictions
        self.key, self.whole, self.metric = key, whole, whole.metric
        # Each path has its own returns where the paths' trading rules differ.
        alike = rows if returns is not None and returns["path"].any() else rows[rows["path"] == 0]
        if forecasts is None:
            own, learns = alike, False
        elif "candidate" in forecasts:
            own, learns = forecasts, run.learns(forecasts)
        else:
            learns = "split" in forecasts
            own = laid_along(rows if learns else alike, forecasts)
        self.baseline = BaselineEvidence(run, whole.result, whole.metric, own, returns, learns)
        self.rows, self.model = own["row"].nunique(), whole
        if self.rows < rows["row"].nunique():
            shared = laid_along(rows, own.filter(["row", "weight"]).drop_duplicates("row"))
            self.model = Evidence(
                run, whole.result, whole.metric, shared, None, whole.learns, whole.departure
            )

    @cached_property
    def value(self):
        return defined_mean([score(self.metric, rows) for rows in self.baseline.paths])

    @property
    def is_strong(self):
        """Whether the baseline clearly beats the constant. The 5% level needs a further reason."""
        uneven = is_searched(self.metric) and not is_scaled(self.metric) and self.whole.run.classes is None
        if uneven and self.key == "entity_mean" and self.baseline.correlation_test.p_value < 1e-4:
            return True
        if not self.value > self.whole.constant.value:
            return False
        p_value = self.baseline.constant_p_value()
        return p_value < 1e-4 or (p_value < 0.05 and self._is_plausible)

    @property
    def _is_plausible(self):
        if self.key.startswith(("always_", "every_bet")):
            nets = (one.paths[0].returns.net for one in (self.baseline, self.model))
            return np.corrcoef(*nets)[0, 1] >= 0.8
        if is_loss(self.metric):
            return True
        rows = self.baseline.paths[0]
        said, seen = rows.prediction[:, None], rows.target[:, None]
        if rows.probability is not None:
            said, seen = rows.probability, np.eye(rows.probability.shape[1])[rows.target]
        level = np.average(seen, axis=0, weights=rows.weight)
        own, constant = (rows.weight @ ((one - seen) ** 2).sum(axis=1) for one in (said, level))
        return own < constant or np.corrcoef(rows.signal, self.model.paths[0].signal)[0, 1] >= 0.8

    @cached_property
    def scored(self):
        """The baseline's. Where a constant scores 0, so does a baseline that has no score."""
        found = self.baseline.scored
        if has_zero_baseline(self.metric):
            return Scored(np.nan_to_num(found.scores), np.nan_to_num(found.influence))
        return found

    @cached_property
    def _gap(self):
        gap = self.model.scored - self.scored
        rounding = abs(gap.value) <= 1e-9 * abs(self.scored.value)
        return replace(gap, scores=np.zeros_like(gap.scores)) if rounding else gap

    @cached_property
    def lead(self):
        return self.model.estimate(self._gap, self.baseline.learns)

    @cached_property
    def _log_ratio(self):
        """Of the losses, where the metric is a loss or 1 less one."""
        model = self.model.scored
        own, other = bounds(self.metric)[1] - model.value, bounds(self.metric)[1] - self.scored.value
        if not (self._gap.value and self.model.by_correlation and own > 0 and other > 0):
            return None
        influence = model.influence / own - self.scored.influence / other
        return Scored(np.full(len(influence), np.log(other) - np.log(own)), influence)

    @cached_property
    def ratio(self):
        """The interval of the model's loss over the baseline's, if it has one."""
        if self._log_ratio is None:
            return None
        found = self.model.estimate(self._log_ratio, self.baseline.learns)
        return np.exp(-found.value - found.margin), np.exp(-found.value + found.margin)

    @cached_property
    def test(self):
        found = self._log_ratio or self._gap
        value = found.value - found.bias
        if self.hindsight is not None and not self.model.score.value > self.hindsight:
            value = min(value, 0)
        return self.model.estimate(found, self.baseline.learns, test=True)._replace(value=value, sides=2)

    @cached_property
    def hindsight(self):
        """The better score of the entities' own means and medians on the test rows, where those are many."""
        if self.key != "entity_mean" or is_traded(self.metric):
            return None
        rows, share = self.baseline.paths[0], quantile_of(self.metric)
        if rows.probability is not None:
            guesses = [_class_shares(rows, rows.entity, self.whole.run.directions)]
        elif is_searched(self.metric):
            constant = self.whole.run.baseline(self.whole.result, "best_constant")["prediction"].iloc[0]
            guesses = _levels(
                rows, rows.entity, share or np.average(rows.target <= constant, weights=rows.weight)
            )
        else:
            guesses = _levels(rows, rows.entity, None)
        # The scales of MASE and RMSSE differ between paths.
        scales = [one.columns for one in self.baseline.paths] if is_scaled(self.metric) else [rows.columns]
        scores = ([score(self.metric, replace(one, columns=own)) for own in scales] for one in guesses)
        return max(np.nan_to_num(defined_mean(each), nan=-np.inf) for each in scores)


def _levels(rows, entity, share):
    means, medians, quantiles = (rows.prediction.copy() for _ in range(3))
    for own in (entity == one for one in np.unique(entity)):
        if np.count_nonzero(rows.weight[own]) >= 20:
            target, weight = rows.target[own], rows.weight[own]
            means[own], medians[own] = np.average(target, weights=weight), np.median(target)
            quantiles[own] = np.quantile(
                target, (share or 0) * (1 - 1e-9), weights=weight, method="inverted_cdf"
            )
    levels = (means, medians) if share is None else (means, medians, quantiles)
    return [replace(rows, prediction=one, signal=one) for one in levels]


def _class_shares(rows, entity, directions):
    shares, said = rows.probability.copy(), rows.prediction.copy()
    for own in (entity == one for one in np.unique(entity)):
        counts = np.bincount(rows.target[own], rows.weight[own] > 0)
        if counts.sum() - counts.max() >= 10:
            shares[own] = np.bincount(rows.target[own], rows.weight[own], shares.shape[1]) / sum(
                rows.weight[own]
            )
            said[own] = shares[own].argmax(axis=1)
    signal = shares[:, directions.argmax()] - shares[:, directions.argmin()]
    decision = None if rows.decision is None else shares[:, 1]
    return replace(rows, probability=shares, prediction=said, signal=signal, decision=decision)
