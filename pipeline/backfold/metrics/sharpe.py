"""Metrics of the returns that trading a forecast earns."""

import numpy as np

from backfold.metrics.metric import CLASSIFICATION, REGRESSION, Metric, Summed, Sums
from backfold.metrics.outcomes import Outcomes
from backfold.trading.performance import hedge, sharpe_of_sums


def _net_sharpe(hedged: bool) -> Summed:
    """The net Sharpe ratio, a year where the times tell how long that is."""

    def sums(outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
        assert outcomes.trader is not None
        step, net = outcomes.net_returns(forecasts)
        if hedged:
            net = np.array([hedge(own, outcomes.trader.market.returns[step])[1] for own in net])
        periods = np.searchsorted(step, outcomes.step[starts])
        totals, squares = (np.add.reduceat(terms, periods, axis=1) for terms in (net, net**2))
        counts = np.diff(periods, append=len(step)).astype(float)
        return [totals, squares, counts, counts * (outcomes.trader.rules.periods_per_year or 1)]

    return Summed(
        sums,
        lambda total, squares, count, years: sharpe_of_sums(total, squares, count) * np.sqrt(years / count),
    )


NET_SHARPE = Metric(
    "net_sharpe",
    _net_sharpe(hedged=False),
    REGRESSION + CLASSIFICATION,
    "net Sharpe ratio",
    baseline="zero",
    needs_trading=True,
    uses_signal=True,
    overlap=1,
    hedged=_net_sharpe(hedged=True),
)
METRICS = [NET_SHARPE]
