"""Makes the schedule of some rows."""

import numpy as np
import pandas as pd

from backfold.data.arrays import distinct, narrow
from backfold.splits.rows import Rows
from backfold.trading.decisions import CrossSections, Decisions, Lifetimes
from backfold.trading.market import Market
from backfold.trading.schedule import Cohorts, EarlyExits, Places, TradeSchedule, price_growth
from backfold.trading.sums import Intervals, summing


def make_schedule(decisions: Decisions, rows: np.ndarray) -> TradeSchedule:
    market, prices = decisions.market, decisions.market.prices
    sections = decisions.cross_sections(rows)
    life = decisions.lifetimes(rows, sections)
    recorded = Places(step := _record(decisions, rows, sections, life))
    cohorts, orders = _cohorts(sections, life, recorded)
    longest = int(np.max(life.closing_step[cohorts.starts] - sections.step[cohorts.section], initial=0)) + 1
    bar, entry, exit = _bars(life, decisions.entry_order(rows[sections.source], life))
    early, closed_at = life.early, life.exit[life.early]
    early_bar = exit[early] - 1
    early_gain = (life.early_price - prices.price[closed_at]) / prices.price[closed_at - 1]
    del life
    bar_step, carries = recorded(prices.step.take(bar)), market.continues.take(bar)
    carries[:-1] &= np.diff(bar) == 1
    carries[-1:] = False
    trades = _trades(narrow(np.cumsum(np.bincount(orders, None, len(step) + 1))).take(bar_step), carries)
    edges, (earned_at, earns) = narrow(np.flatnonzero(trades)), _next_steps(market, bar, step, recorded)
    gain, traded_at = market.next_return.take(bar), bar_step
    gain *= earns
    drift = gain + 1
    drift *= carries
    bar, last = narrow(bar), slice(None) if (always := trades.all()) else edges[1:] - 1
    if not always:
        growth = price_growth(prices.price.take(bar), edges)
        gain *= growth
        drift, early_gain = drift[last] * growth[last], early_gain * growth[early_bar]
        traded_at = np.repeat(bar_step[edges[:-1]], np.diff(edges))
        trade = np.cumsum(trades, dtype=edges.dtype) - 1
        entry, exit = trade.take(entry), trade.take(exit)
    pair, pairs = _pairs(earned_at, np.where(earns, traded_at, earned_at - 1), len(step))
    return TradeSchedule(
        market=market,
        sections=sections,
        step=step,
        longest=longest,
        cohorts=cohorts,
        bar=bar,
        bar_step=bar_step,
        positions=Intervals.of(entry, exit, len(edges) - 1),
        pairs=pairs,
        earnings=summing(pair, pairs.shape[1], gain, edges),
        drift=summing(pair[last], pairs.shape[1], drift, edges if always else None).T,
        early=EarlyExits(early, exit[early] - 1, pair[early_bar], early_gain),
    )


def _trades(orders: np.ndarray, carries: np.ndarray) -> np.ndarray:
    """Whether each bar is a trade, from the number of orders up to its step. One more marks the end."""
    trades = np.ones(len(orders) + 1, bool)
    trades[1:-1] = (orders[1:] != orders[:-1]) | ~carries[:-1]
    return trades


def _next_steps(
    market: Market, bar: np.ndarray, step: np.ndarray, recorded: Places
) -> tuple[np.ndarray, np.ndarray]:
    """Where in the record each bar's next return is earned, and whether it is."""
    next_step = market.next_step.take(bar)
    earned_at = np.minimum(recorded(next_step), len(step) - 1)
    return earned_at, narrow(step).take(earned_at) == next_step


def _record(decisions: Decisions, rows: np.ndarray, sections: CrossSections, life: Lifetimes) -> np.ndarray:
    """Only the steps of other splits' rows, with no position open, are passed over."""
    timeline, total = decisions.table.timeline, decisions.market.prices.steps
    steps = distinct(timeline.step[rows])
    stop, gaps = steps + 1, np.flatnonzero(np.diff(steps) > 1)
    # Waiting for the next decision is part of the record: without it, ratios a year are too high.
    waits = gaps[timeline.step[np.searchsorted(timeline.step, steps[gaps], "right")] == steps[gaps + 1]]
    stop[waits] = steps[waits + 1]
    closing = np.maximum.reduceat(life.closing_step, sections.starts)
    first, stop = np.r_[steps, sections.step], np.minimum(np.r_[stop, closing + 1], total)
    return Rows.union([Rows(np.column_stack([first, stop]))]).index(timeline)


def _bars(life: Lifetimes, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The prices from each position's entry to its exit, and the places of those two among them."""
    order = order if life.opens.all() else order[life.opens.take(order)]
    entry, exit = life.entry.take(order), life.exit.take(order)
    reached = np.maximum.accumulate(exit + life.sells.take(order))
    passed = np.maximum(entry - np.r_[entry.dtype.type(0), reached][:-1], 0)
    skipped = np.cumsum(passed, dtype=passed.dtype)
    places = np.zeros((2, len(life.opens)), entry.dtype)
    places[0][order], places[1][order] = entry - skipped, exit - skipped
    jumps = np.flatnonzero(passed)
    bar = np.ones(reached[-1] - skipped[-1] if len(order) else 0, np.intp)
    bar[:1] = 0
    bar[entry[jumps] - skipped[jumps]] += passed[jumps]
    return np.cumsum(bar, out=bar), places[0], places[1]


def _cohorts(sections: CrossSections, life: Lifetimes, recorded: Places) -> tuple[Cohorts, np.ndarray]:
    """Also the steps at which any position opens or closes."""
    new = np.zeros(len(life.opens), bool)
    new[sections.starts] = True
    for one in (life.opens, life.sells, life.opening_step, life.closing_step):
        new[1:] |= one[1:] != one[:-1]
    starts = np.flatnonzero(new)
    opens = life.opens[starts]
    opening, closing = (recorded(one[starts]) * opens for one in (life.opening_step, life.closing_step))
    section = np.repeat(np.arange(len(sections.starts)), np.add.reduceat(new, sections.starts))
    # A write-off is no trade. In a large universe it would undo the drift at nearly every step.
    orders = np.r_[opening[opens], closing[opens & life.sells[starts]]]
    share = np.diff(starts, append=len(new)) / sections.size[section]
    return Cohorts(
        narrow(starts), narrow(section), share, Intervals.of(opening, closing, recorded.count)
    ), orders


def _pairs(earned_at: np.ndarray, traded_at: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The first pairs are each step with the one before it."""
    pair, far = earned_at.copy(), np.flatnonzero(traded_at < earned_at - 1)
    found, keys = pd.factorize(earned_at[far] * np.int64(steps) + traded_at[far], sort=True)
    pair[far] = steps + found
    near = [np.arange(steps), np.maximum(np.arange(steps) - 1, 0)]
    return pair, np.concatenate([near, np.divmod(keys, steps)], axis=1, dtype=pair.dtype)
