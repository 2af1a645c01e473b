"""Findings on market prices: a move known in advance, and a price that nobody can trade at."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from backfold.audit.autocorrelation import autocorrelation
from backfold.audit.findings import Finding, feature_leak
from backfold.audit.standardising import standardised
from backfold.audit.stretch import Stretch
from backfold.study.label import Label

_FEWEST_ROWS, _MOST_MOVES = 100, 4000
# Correlations with the next move, and with the move over a longer horizon. Good signals reach 0.1.
_OF_ONE_STEP, _OF_MANY_STEPS = 0.5, 0.7
_LAGS, _MOST_STEPS, _MOST_PRICES = 20, 260, 8
_BOUNCE, _STALE = 0.15, 0.3
_FIX = "Check when it is published, and lag it until then"


class RandomWalk(NamedTuple):
    """A price that moves as a random walk."""

    price: np.ndarray
    steps: int | None = None
    """If a given target is its return, or the sign of that: over how many steps."""


def find_market(stretch: Stretch, label: Label | None) -> RandomWalk | None:
    """The column of a return label, the traded price, or else a feature that the target is the return of."""
    if label and label.is_return:
        prices = [stretch.label_column]
    else:
        prices = [stretch.price]
        if not label and stretch.in_order:
            x = stretch.numbers
            slow = np.nansum(np.abs(stretch.lead(x, 1) - x), axis=0) < 0.1 * np.nansum(x, axis=0)
            for price in [stretch.price, *x.T[slow & ~(x <= 0).any(axis=0)][:_MOST_PRICES]]:
                if (
                    price is not None
                    and (steps := _return_steps(stretch, price))
                    and _is_a_walk(stretch, price)
                ):
                    return RandomWalk(price, steps)
    return next((RandomWalk(one) for one in prices if one is not None and _is_a_walk(stretch, one)), None)


def _return_steps(stretch: Stretch, price: np.ndarray) -> int | None:
    y, most = stretch.target, min(_MOST_STEPS, len(price) // 4)
    rows = np.arange(0, len(y) - most, max(len(y) // 300, 1))
    if not 0.15 < (y[rows] > 0).mean() < 0.85:
        return None
    later = rows[:, None] + np.arange(1, most + 1)
    change = price[later] - price[rows, None]
    counted = (stretch.entity[later] == stretch.entity[rows, None]) & (np.abs(change) > 0)
    agreeing = (counted & ((change > 0) == (y[rows, None] > 0))).sum(axis=0)
    shares = agreeing / counted.sum(axis=0).clip(_FEWEST_ROWS)
    return int(shares.argmax()) + 1 if shares.max(initial=0) > 0.99 else None


def known_moves(stretch: Stretch, price: np.ndarray | None, skipped: Collection[str]) -> list[Finding]:
    """Features that foretell a market's price."""
    if price is None or not stretch.numbers.size:
        return []
    level, x = np.log(price), stretch.numbers
    forms = [standardised(form) for form in (x, x - stretch.lead(x, -1), x / price[:, None])]
    steps, names = len(np.unique(stretch.time)), stretch.table.features.numeric_names
    findings: dict[str, Finding] = {}
    for start, stop in dict.fromkeys([(0, 1), (1, 2), (0, stretch.label_lag)]):
        length = stop - start
        move = standardised((stretch.lead(level, stop) - stretch.lead(level, start))[:, None])[:, 0]
        found = np.max([np.abs(move @ form) for form in forms], axis=0)
        # Overlapping moves, and entities that move together, are fewer than their rows.
        least = np.tanh(np.arctanh(_OF_ONE_STEP if length == 1 else _OF_MANY_STEPS) + np.sqrt(length / steps))
        for column in np.flatnonzero(found > max(least, 4 * np.sqrt(length / steps))):
            if (name := names[column]) not in skipped:
                cause = (
                    f"knows the price's coming move: their correlation is {found[column]:.2f}, far beyond "
                    "any forecast of a market, so it most likely looks ahead"
                )
                findings.setdefault(name, feature_leak("known_move", name, cause, _FIX))
    return list(findings.values())


def untradable_price(stretch: Stretch, name: str) -> list[Finding]:
    """For `lag: 0`, which trades at the very price that the features were made from."""
    prices = stretch.table.prices
    assert prices is not None
    # Consecutive prices: the moves from one labelled row to the next depend on how those were chosen.
    start = max(len(prices) - _MOST_MOVES, 0) // 2
    price, entity = (one[start : start + _MOST_MOVES] for one in (prices.price, prices.entity))
    moves = np.diff(np.log(price))[entity[1:] == entity[:-1]]
    if len(moves) < _FEWEST_ROWS or not np.ptp(moves):
        return []
    first, second = autocorrelation([standardised(moves[:, None])[:, 0]], 2)[1:]
    chance = 4 / np.sqrt(len(moves))
    # Momentum, which shows at the second lag too, hides part of a bounce.
    if abs(first) > max(_BOUNCE, chance, abs(second) + 0.1) or (-first > chance and second - first > _BOUNCE):
        cause = "bid-ask bounce" if first < 0 else "stale or averaged prices"
        evidence = f"The returns of {name!r} have an autocorrelation of {first:.2f}, a sign of {cause}"
    elif (unchanged := (moves == 0).mean()) > _STALE:
        evidence = f"{name!r} is unchanged in {unchanged:.0%} of the steps, a sign of stale prices"
    else:
        return []
    text = (
        f"{evidence}, and `trading.lag: 0` trades at the price that it has just seen. Set `trading.lag: 1`, "
        f"or use prices that can be traded. If these can, list {name!r} in `data.cleared`."
    )
    return [Finding("untradable_price", "leak", text)]


def _is_a_walk(stretch: Stretch, price: np.ndarray) -> bool:
    """Demand or temperature can have a `direction` too, and can be foretold, but they revert or repeat."""
    if (price <= 0).any():
        return False
    moves = np.log(stretch.lead(price, 1) / price)
    if len(moves := moves[~np.isnan(moves)]) < _FEWEST_ROWS or not np.ptp(moves):
        return False
    correlations = autocorrelation([standardised(moves[:, None])[:, 0]], _LAGS)[1:]
    variance_ratio = 1 + 2 * correlations @ (1 - np.arange(1, _LAGS + 1) / _LAGS)
    return bool(np.abs(correlations).max() < 0.2 and 0.55 < variance_ratio < 2.5)
