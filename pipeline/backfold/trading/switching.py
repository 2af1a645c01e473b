"""One account whose rules change at given time steps.

A position keeps the rules under which it was decided. All open positions share the account, as under one
set of rules, so a change is traded and paid for like any other.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from backfold.trading.account import Account
from backfold.trading.decisions import CrossSections, Decisions, Lifetimes
from backfold.trading.schedule import TradeSchedule
from backfold.trading.simulation import Signals, Trader


class RuleStretch(NamedTuple):
    """From its first time step until the next stretch, decisions follow its trader's rules."""

    first: int
    trader: Trader


@dataclass(frozen=True, eq=False)
class JoinedSections(CrossSections):
    parts: list[tuple[CrossSections, slice]]
    """For each stretch: the cross-sections of all the rows under its rules, and the members that it takes."""


@dataclass(frozen=True, eq=False)
class SwitchingDecisions(Decisions):
    stretches: tuple[RuleStretch, ...]

    def cross_sections(self, rows: np.ndarray) -> JoinedSections:
        each = [stretch.trader.decisions for stretch in self.stretches]
        whole = {decisions: decisions.cross_sections(rows) for decisions in set(each)}
        stops = [*(stretch.first for stretch in self.stretches[1:]), self.market.prices.steps]
        parts, columns = [], []
        for stretch, decisions, stop in zip(self.stretches, each, stops, strict=True):
            own = whole[decisions]
            taken = slice(*np.searchsorted(own.step, [stretch.first, stop]))
            members = slice(own.members[: taken.start].sum(), own.members[: taken.stop].sum())
            source = (
                np.arange(members.start, members.stop)
                if isinstance(own.source, slice)
                else own.source[members]
            )
            parts.append((own, members))
            columns.append((source, own.step[taken], own.members[taken], own.size[taken]))
        source, step, counts, size = map(np.concatenate, zip(*columns, strict=True))
        return JoinedSections(source, None, step, np.cumsum(counts) - counts, counts, size, parts)

    def lifetimes(self, rows: np.ndarray, sections: CrossSections) -> Lifetimes:
        assert isinstance(sections, JoinedSections)
        whole: dict[CrossSections, Lifetimes] = {}
        columns = []
        for stretch, (own, members) in zip(self.stretches, sections.parts, strict=True):
            if own not in whole:
                whole[own] = stretch.trader.decisions.lifetimes(rows, own)
            *always, price = whole[own]
            price = np.broadcast_to(np.nan, len(whole[own].opens)) if price is None else price
            columns.append([np.asarray(one)[members] for one in (*always, price)])
        return Lifetimes._make(map(np.concatenate, zip(*columns, strict=True)))

    def entry_order(self, rows: np.ndarray, life: Lifetimes) -> np.ndarray:
        """After a change to a shorter lag, a later decision may be traded first."""
        return np.argsort(life.entry, kind="stable")


@dataclass(frozen=True, eq=False, kw_only=True)
class SwitchingTrader(Trader):
    """For scoring paths. Its own `rules` serve only for what never varies, such as the costs."""

    stretches: tuple[RuleStretch, ...]

    @cached_property
    def timing(self) -> Hashable:
        return tuple((first, trader.timing) for first, trader in self.stretches)

    @cached_property
    def decisions(self) -> Decisions:
        return SwitchingDecisions(self.table, self.rules, self.market, self.stretches)

    def own_steps(self, schedule: TradeSchedule, rows: np.ndarray, part: slice) -> None:
        return None

    def positions(self, sections: CrossSections, signals: Signals) -> np.ndarray:
        assert isinstance(sections, JoinedSections)
        whole: dict[Trader, np.ndarray] = {}
        taken = []
        for (_, trader), (own, members) in zip(self.stretches, sections.parts, strict=True):
            if trader not in whole:
                whole[trader] = trader.positions(own, signals)
            taken.append(whole[trader][:, members])
        return np.hstack(taken)

    def averaging(self, schedule: TradeSchedule, weights: np.ndarray) -> np.ndarray:
        sections = schedule.sections
        assert isinstance(sections, JoinedSections)
        ranks = [trader.rules.ranks for _, trader in self.stretches]
        sizes = [members.stop - members.start for _, members in sections.parts]
        return schedule.averaging(weights * np.repeat(ranks, sizes) if any(ranks) else None)

    def leverage(self, unscaled: Account) -> np.ndarray | None:
        """The whole account takes a stretch's target once that stretch's lag has passed."""
        each = {trader: trader.leverage(unscaled) for trader in {trader for _, trader in self.stretches}}
        if all(own is None for own in each.values()):
            return None
        factor = np.ones(unscaled.gross.shape)
        for first, trader in self.stretches:
            start = np.searchsorted(unscaled.schedule.step, first and first + trader.rules.lag)
            factor[start:] = 1 if (own := each[trader]) is None else own[start:]
        return factor


def switching(stretches: Sequence[RuleStretch]) -> Trader:
    """The trader that follows these stretches, which are in time order."""
    first = stretches[0].trader
    changes = [RuleStretch(0, first)]
    for stretch in stretches:
        changes += [stretch] * (stretch.trader is not changes[-1].trader)
    if len(changes) == 1:
        return first
    return SwitchingTrader(first.table, first.rules, first.shared, stretches=tuple(changes))
