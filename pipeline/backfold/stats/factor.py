"""The factor sheet: how a panel's signals rank what follows, by the definitions of alphalens."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from backfold.data.arrays import narrow, run_starts, stable_order
from backfold.metrics.outcomes import Outcomes
from backfold.stats.inference import label_steps
from backfold.stats.paths import Paths
from backfold.study.spans import Span
from backfold.trading.market import Market
from backfold.trading.ranks import rank

QUANTILES = 5
_HORIZONS = (1, 5, 10, 20)


def factor_tables(paths: Paths, horizon: Span | None) -> dict[str, pd.DataFrame]:
    """Of the first path. Nothing, unless a panel is traded or ranked and some step has enough entities."""
    timeline, trader = paths.folds.timeline, paths.scorer.trader
    if len(timeline.entities) < QUANTILES or not (trader or "rank_ic" in paths.scorer.names):
        return {}
    if trader:
        trader.make_room()
    outcomes = paths.outcomes(0)
    signal = outcomes.signal(paths.forecast(0))
    if not (ranked := _can_be_ranked(signal, outcomes.step)).any():
        return {}
    if not ranked.all():
        outcomes, signal = outcomes.take(ranked), signal[ranked]
    factor = _Factor(signal, outcomes.step)
    times = timeline.clock.times(timeline.steps[outcomes.step[factor.starts]])
    in_steps = horizon and not horizon.is_duration
    own = horizon.count(len(timeline.steps)) if horizon and in_steps else int(label_steps(timeline))
    by_entity = stable_order(outcomes.entity)
    if trader:
        following = _forward_returns(paths, trader.market, outcomes, by_entity, sorted({*_HORIZONS, own}))
    else:
        following = iter([(own, outcomes.directed_target.astype(float))])
    ics, quantiles, horizons = [], [], []
    for steps, values in following:
        ic = pd.DataFrame({"time": times, "horizon": steps, "ic": factor.correlations(values)}).dropna()
        if ic.empty:
            continue
        means, deviation = factor.quantile_means(values), ic["ic"].std()
        ics.append(ic)
        quantiles.append(means.mean().rename("mean").reset_index().assign(horizon=steps))
        horizons.append(
            {
                "horizon": steps,
                "outcome": "return" if trader else "label",
                "is_label_horizon": steps == own,
                "steps": len(ic),
                "ic": ic["ic"].mean(),
                "ic_deviation": deviation,
                "ic_ratio": ic["ic"].mean() / deviation if deviation > 1e-12 else np.nan,
                "spread": (means[QUANTILES] - means[1]).mean(),
            }
        )
    if not horizons:
        return {}
    return {
        "factor_horizons": pd.DataFrame(horizons),
        "factor_ic": pd.concat(ics, ignore_index=True),
        "factor_quantiles": pd.concat(quantiles, ignore_index=True)[["horizon", "quantile", "mean"]],
        "factor_turnover": pd.DataFrame({"time": times[1:], **factor.turnover(outcomes.entity, by_entity)}),
    }


def _can_be_ranked(signal: np.ndarray, step: np.ndarray) -> np.ndarray:
    starts = run_starts(step)
    sizes = np.diff(starts, append=len(step))
    varies = np.maximum.reduceat(signal, starts) > np.minimum.reduceat(signal, starts)
    return np.repeat(varies & (sizes >= QUANTILES), sizes)


def _forward_returns(
    paths: Paths, market: Market, outcomes: Outcomes, by_entity: np.ndarray, horizons: list[int]
) -> Iterator[tuple[int, np.ndarray]]:
    """From each row's price, over its entity's own steps. NaN without one, or if it ends past its limit."""
    first, last, reach = _reach(paths, market, outcomes, by_entity)
    price = market.prices.price
    for steps in horizons:
        returns = np.empty(len(first))
        returns[by_entity] = np.where(
            steps <= reach,
            price.take(first + np.minimum(min(steps, len(price)), last - first)) / price.take(first) - 1,
            np.nan,
        )
        yield steps, returns


def _reach(paths: Paths, market: Market, outcomes: Outcomes, by_entity: np.ndarray) -> list[np.ndarray]:
    """For the rows by entity: the places of their first and last prices, and the longest horizon."""
    # In the prices' own order the searches stay in cache.
    prices, step, entity = market.prices, outcomes.step[by_entity], outcomes.entity[by_entity]
    assert outcomes.rows is not None
    limit = _limits(paths)[outcomes.rows[by_entity]]
    first, last = prices.after(step, entity) - 1, prices.after(limit, entity) - 1
    priced = (prices.entity[first] == entity) & (prices.step[first] == step)
    room = limit - step
    reach = np.where(market.until[last] <= limit, room, np.minimum(room, last - first)) * priced
    return [narrow(first), narrow(last), narrow(reach)]


def _limits(paths: Paths) -> np.ndarray:
    """For each row of the table, the last step whose price its model cannot have learned."""
    folds, timeline = paths.folds, paths.folds.timeline
    limits = np.full(len(timeline), len(timeline.steps) - 1)
    for block in () if folds.scheme.forward else folds.blocks:
        if block.zone.last < timeline.time[-1]:
            # The first training row after the block learns the returns that follow its own step.
            limits[block.rows.index(timeline)] = np.searchsorted(timeline.steps, block.zone.last, "right")
    return limits


class _Factor:
    """Signals in time order, ranked within each step. Methods give a value for each step."""

    def __init__(self, signal: np.ndarray, step: np.ndarray) -> None:
        self.signal, self.starts = signal, run_starts(step)
        self.sizes = np.diff(self.starts, append=len(step))
        self.section = np.repeat(np.arange(len(self.starts)), self.sizes)
        ranks = rank(signal[None], self.starts)
        self.ranks = ranks.centred[0]
        # As `pandas.qcut` cuts: a signal on an edge goes below it, and equal signals stay together.
        size = np.repeat(self.sizes, self.sizes)
        below = (ranks.centred + (size - ranks.tied) / 2)[0].astype(int)
        quantile = np.maximum(QUANTILES * below - 1, 0) // (size - 1)
        self.cell = self.section * QUANTILES + quantile

    def _sums(self, terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, self.starts, dtype=float)

    def _quantile_sums(self, terms: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.cell, terms, len(self.starts) * QUANTILES).reshape(-1, QUANTILES)

    def correlations(self, values: np.ndarray) -> np.ndarray:
        """Spearman's, among the rows that have a value."""
        known = ~np.isnan(values)
        counts = self._sums(known)
        enough = np.repeat(counts >= QUANTILES, self.sizes)
        own, other = self.ranks, rank(np.where(known, values, 0)[None], self.starts).centred[0]
        if len(rows := np.flatnonzero(enough & known & np.repeat(counts < self.sizes, self.sizes))):
            own, other = own * known, other * known
            own[rows], other[rows] = rank(
                np.stack([self.signal[rows], values[rows]]), run_starts(self.section[rows])
            ).centred
        size = np.sqrt(self._sums(own**2) * self._sums(other**2))
        return _ratio(self._sums(own * other), size * (counts >= QUANTILES))

    def quantile_means(self, values: np.ndarray) -> pd.DataFrame:
        """Less the step's mean."""
        known = ~np.isnan(values)
        sums, counts = self._quantile_sums(np.where(known, values, 0)), self._quantile_sums(known)
        counts *= counts.sum(axis=1, keepdims=True) >= QUANTILES
        means = _ratio(sums, counts) - _ratio(sums.sum(axis=1), counts.sum(axis=1))[:, None]
        return pd.DataFrame(means, columns=pd.RangeIndex(1, QUANTILES + 1, name="quantile"))

    def turnover(self, entity: np.ndarray, by_entity: np.ndarray) -> dict[str, np.ndarray]:
        """Against the step before, so from the second step on."""
        keys = (entity * np.int64(len(self.starts) + 1) + self.section)[by_entity]
        found = np.searchsorted(keys, keys - 1)
        earlier, both = np.empty(len(keys), np.intp), np.empty(len(keys), bool)
        earlier[by_entity], both[by_entity] = by_entity[found], keys[found] == keys - 1
        stayed = self._quantile_sums(both & (self.cell[earlier] == self.cell - QUANTILES))
        new = 1 - _ratio(stayed, self._quantile_sums(None))
        now, before, counts = self.ranks * both, self.ranks[earlier] * both, np.maximum(self._sums(both), 1)

        def moment(one: np.ndarray, other: np.ndarray) -> np.ndarray:
            return self._sums(one * other) - self._sums(one) * self._sums(other) / counts

        correlation = _ratio(moment(now, before), np.sqrt(moment(now, now) * moment(before, before)))
        shares = {f"quantile_{number}": column[1:] for number, column in enumerate(new.T, 1)}
        return {"rank_autocorrelation": correlation[1:], **shares}


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)
