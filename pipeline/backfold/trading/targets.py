"""The weights that the simulator trades to on each row's decisions, for a saved model."""

import numpy as np

from backfold.data.arrays import count_within, run_starts
from backfold.data.gaps import LEAST_GAP
from backfold.data.prices import Prices
from backfold.errors import InputError
from backfold.study.spans import Span
from backfold.trading.leverage import WINDOW
from backfold.trading.market import Market
from backfold.trading.simulation import Signals, Trader


def continued(prices: Prices, steps: int) -> Prices:
    """With more steps, at which each entity that is not written off has its last price again."""
    market = Market(prices)
    standing = np.flatnonzero(~market.has_next & (market.until >= prices.steps))
    counts = np.ones(len(prices), int)
    counts[standing] += steps
    source = np.repeat(np.arange(len(prices)), counts)
    later = count_within(counts)
    return Prices(
        prices.entity[source],
        np.where(later, prices.steps - 1 + later, prices.step[source]).astype(np.int32),
        prices.price[source],
        prices.steps + steps,
        member=None if prices.member is None else prices.member[source],
    )


def target_weights(
    trader: Trader, signals: Signals, step: np.ndarray, entity: np.ndarray, longest: Span | None, warm_up: int
) -> np.ndarray:
    """For each step and entity asked for, in time order; NaN where it depends on rows before the table's.

    The table must continue for `lag` steps after them. No position is held for more than `longest`, and an
    entity's first `warm_up` steps can have no decision. Where no trade is due, it is the weight as it stands.
    """
    rules, market = trader.rules, trader.market
    prices, weights = market.prices, np.zeros(len(step))
    settled = _settled(trader, longest, warm_up)
    known = step >= settled
    if len(signals.rows) and len((schedule := trader.schedule(signals.rows)).bar):
        account = trader.book(schedule, signals).account
        if (account.gross <= -1).any():
            raise InputError(
                "Trading these rows loses the whole account. Leave out the rows up to that loss."
            )
        latest = prices.after(step, entity) - 1
        stands = (latest >= 0) & (prices.entity[latest] == entity) & (step < market.until[latest])
        due = np.minimum(trader.decisions.delayed(latest, step), market.last[latest])
        place = np.minimum(np.searchsorted(schedule.bar, due), len(schedule.bar) - 1)
        held, traded = stands & (schedule.bar[place] == due), schedule.at_bars(schedule.trades)[place]
        weights = np.where(held, account.weights[np.maximum(traded, place - (due - latest)), 0], 0)
        if rules.target_volatility:
            # The size was set at the last trade, from returns that were `lag` steps old.
            sized_at = prices.step[schedule.bar[traded]]
            known &= (weights == 0) | (sized_at >= settled + 2 * rules.lag + WINDOW)
    if not known[step == step[-1]].all():
        raise InputError(_too_few(trader, longest, warm_up))
    return np.where(known, weights, np.nan)


def _settled(trader: Trader, longest: Span | None, warm_up: int) -> int:
    """The first step whose decisions are traded when no position from before the table can be open."""
    market, timeline, lag = trader.market, trader.table.timeline, trader.rules.lag
    prices, rebalancings = market.prices, trader.decisions.rebalancings
    starts = run_starts(prices.entity)
    # The others are new: they were not there when the table began.
    starts = starts[prices.step[starts] <= prices.step.min() + LEAST_GAP]

    def reached(bars: np.ndarray) -> int:
        last = market.last[starts]
        return int(np.where(bars > last, market.until[last], prices.step[np.minimum(bars, last)]).max())

    if rebalancings is not None:
        return int(np.r_[rebalancings[rebalancings >= reached(starts + warm_up)], prices.steps][0])
    assert longest
    if not longest.is_duration:
        return reached(starts + warm_up + int(longest.amount) - 1)
    opened = timeline.steps[[min(reached(starts + warm_up + lag), prices.steps - 1)]]
    return int(np.searchsorted(timeline.steps, timeline.clock.add(opened, longest)[0]))


def _too_few(trader: Trader, longest: Span | None, warm_up: int) -> str:
    rules = trader.rules
    if longest:
        span = str(longest) if longest.is_duration else f"{longest} time steps"
        need = f"Positions stay open for {span}, so the rows must cover that for each entity"
    else:
        need = "The rows must reach back to the last rebalancing"
    if rules.target_volatility:
        need += f", and {WINDOW + rules.lag} time steps more for `target_volatility`"
        need += ", back to a rebalancing" * bool(rules.rebalance)
    need += f", and {warm_up} more for the label's `volatility`" * bool(warm_up)
    return f"The rows are too few. {need}, after any history that the features need. Add the earlier rows."
