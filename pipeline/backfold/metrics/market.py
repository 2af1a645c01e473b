"""Metrics of a cross-section and of trading."""

import numpy as np

from backfold.data.timeline import run_starts
from backfold.metrics.metric import Summed, Sums
from backfold.metrics.outcomes import Outcomes
from backfold.trading.ranks import centred_ranks


def _correlation_sums(outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
    steps = run_starts(outcomes.step)
    outcome = centred_ranks(
        outcomes.target if outcomes.directions is None else outcomes.directions[outcomes.target],
        outcomes.step,
    )
    ranks = np.stack([centred_ranks(view, outcomes.step) for view in outcomes.signal(forecasts)])
    size = np.sqrt(np.add.reduceat(ranks**2, steps, axis=1) * np.add.reduceat(outcome**2, steps))
    # A step counts by its rows' mean weight, so that a wider cross-section does not count for more.
    weight = (size > 0) * outcomes.sums(None, steps) / np.diff(steps, append=len(outcomes))
    correlation = np.add.reduceat(ranks * outcome, steps, axis=1) / np.where(size > 0, size, 1)
    periods = np.searchsorted(steps, starts)
    return [np.add.reduceat(terms, periods, axis=1) for terms in (correlation * weight, weight)]


def sharpe_of_sums(total: np.ndarray, squares: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The Sharpe ratio per period; NaN for returns that do not vary."""
    spread = squares - total**2 / count
    return total / count / np.sqrt(np.where(spread > 1e-12 * squares, spread, np.nan) / (count - 1))


def hedge(returns: np.ndarray, market: np.ndarray) -> tuple[float, np.ndarray]:
    """The beta of returns on a market's, and what is left of them without it."""
    centred = market - market.mean()
    beta = float(returns @ centred / (centred @ centred)) if centred.any() else 0.0
    return beta, returns - beta * market


def sharpe_metric(hedged: bool) -> Summed:
    """The net Sharpe ratio, a year where the times tell how long that is."""

    def sums(outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
        assert outcomes.trader is not None
        totals, squares = np.empty((2, len(forecasts), len(starts)))
        for candidate, forecast in enumerate(forecasts):
            book = outcomes.trader.trade(outcomes, forecast)
            net = hedge(book.net, outcomes.trader.universe[book.step])[1] if hedged else book.net
            periods = np.searchsorted(book.step, outcomes.step[starts])
            totals[candidate], squares[candidate] = np.add.reduceat([net, net**2], periods, axis=1)
        counts = np.diff(periods, append=len(net)).astype(float)
        return [totals, squares, counts, counts * (outcomes.trader.periods_per_year or 1)]

    return Summed(
        sums,
        lambda total, squares, count, years: sharpe_of_sums(total, squares, count) * np.sqrt(years / count),
    )


RANK_CORRELATION = Summed(_correlation_sums, np.divide)
NET_SHARPE = sharpe_metric(hedged=False)
HEDGED_SHARPE = sharpe_metric(hedged=True)
