"""Metrics of the returns that trading a forecast earns."""

from dataclasses import replace
from functools import partial

import numpy as np

from backfold.metrics.metric import CLASSIFICATION, REGRESSION, Metric, Summed, Sums
from backfold.metrics.outcomes import Outcomes
from backfold.trading.performance import hedge, sharpe_of_sums


def _sums(
    outcomes: Outcomes,
    forecasts: np.ndarray,
    starts: np.ndarray,
    hedged: bool = False,
    downside: bool = False,
) -> Sums:
    """Of the returns, their squares, the time steps, and the steps times their number in a year."""
    step, net = outcomes.net_returns(forecasts)
    if hedged:
        assert outcomes.trader is not None
        net = np.array([hedge(own, outcomes.trader.market.returns[step])[1] for own in net])
    periods, risk = np.searchsorted(step, outcomes.step[starts]), np.minimum(net, 0) if downside else net
    totals, squares = (np.add.reduceat(terms, periods, axis=1) for terms in (net, risk**2))
    counts = np.diff(periods, append=len(step)).astype(float)
    return [totals, squares, counts, counts * outcomes.periods_per_year]


def _sharpe(total: np.ndarray, squares: np.ndarray, count: np.ndarray, years: np.ndarray) -> np.ndarray:
    return sharpe_of_sums(total, squares, count) * np.sqrt(years / count)


def _sortino(total: np.ndarray, squares: np.ndarray, count: np.ndarray, years: np.ndarray) -> np.ndarray:
    return total / count / np.sqrt(squares / years)


NET_SHARPE = Metric(
    "net_sharpe",
    Summed(_sums, _sharpe),
    REGRESSION + CLASSIFICATION,
    "net Sharpe ratio",
    baseline="zero",
    needs_trading=True,
    uses_signal=True,
    overlap=1,
    hedged=Summed(partial(_sums, hedged=True), _sharpe),
)
_NET_SORTINO = Summed(partial(_sums, downside=True), _sortino)
METRICS = [
    NET_SHARPE,
    replace(NET_SHARPE, name="net_sortino", formula=_NET_SORTINO, label="net Sortino ratio"),
]
