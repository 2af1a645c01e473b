"""Calls a function with and without the future of one cut, and tells look-ahead from harmless changes."""

import io
import warnings
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from backfold.audit.look_ahead.history import Cut, History
from backfold.audit.look_ahead.outputs import Output, changes, entity_keys, left_out, row_keys, surplus
from backfold.audit.look_ahead.read_only import read_only
from backfold.study.failures import one_line

# Fewer rows of an entity may be missing only because their labels are.
_FEWEST_LOST_ROWS = 10


@dataclass
class LookAheads:
    later_rows: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """By column: the time of a row that changed, and the cut's."""
    labels: dict[str, Any] = field(default_factory=dict)
    """By column: the time of a row that changed with labels which had not ended, and with nothing else."""
    selected: dict[str, Any] = field(default_factory=dict)
    """By column: a cut at which it is not made."""
    rows: Any = None
    """The time of a row that is kept, dropped or repeated by its future."""
    sure: set[str] = field(default_factory=set)
    """The columns whose change the order of tied rows cannot explain."""

    @property
    def names(self) -> set[str]:
        return {*self.later_rows, *self.labels, *self.selected}

    def discard(self, names: Iterable[str]) -> None:
        for name in names:
            for columns in (self.later_rows, self.labels, self.selected):
                columns.pop(name, None)

    def __bool__(self) -> bool:
        return bool(self.names) or self.rows is not None


@dataclass(eq=False)
class Prober:
    function: Callable[[pd.DataFrame], Output]
    names: list[str]
    """The columns still under test."""
    drops_rows: bool = False
    """Whether the study's table lacks or repeats rows, other than an entity's first and last."""
    drops_entities: bool = False
    found: LookAheads = field(default_factory=LookAheads)
    unsteady: list[str] = field(default_factory=list)
    explained: set[str] = field(default_factory=set)
    """The columns that changed only with the order of tied rows."""
    compared: int = 0
    """At how many cuts there was something to compare."""
    spent: int = 0
    """Rows that the function has been given."""
    fault: str = ""
    _shortens: bool = True
    _base: tuple[History, Output | None] | None = None

    def call(self, frame: pd.DataFrame) -> Output | None:
        """None if it fails, as it may on a short history."""
        self.spent += len(frame)
        try:
            with warnings.catch_warnings(), redirect_stdout(io.StringIO()), read_only():
                warnings.simplefilter("ignore")
                return self.function(frame.copy(deep=False))
        except (Exception, SystemExit) as error:
            self.fault = one_line(error, 200)
            return None

    def probe(self, part: History, cut: Cut, categories: bool) -> bool:
        """Adds to `found`, and says whether the function works on this part."""
        if self._base is None or self._base[0] is not part:
            self._base = part, self.call(part.frame)
        if (base := self._base[1]) is None or not len(base.timeline):
            return False
        if evidence := self._evidence(part, base, cut, categories):
            self._discount_chance(evidence, part, base)
        doubtful = evidence and (evidence.names - evidence.sure or evidence.rows is not None)
        if evidence and doubtful and (untied := part.without_ties(cut.row)) is not part:
            # An unstable sort orders tied rows by the table's length, and they may read each other's labels.
            control = self.call(untied.frame)
            again = self._evidence(untied, control, cut, categories) if control else None
            if again is not None:
                self.explained |= (explained := evidence.names - evidence.sure - again.names)
                evidence.discard(explained)
                evidence.rows = None if again.rows is None else evidence.rows
        if evidence:
            self.found.later_rows |= evidence.later_rows
            self.found.labels |= evidence.labels
            self.found.selected |= evidence.selected
            self.found.rows = evidence.rows if self.found.rows is None else self.found.rows
            self.names = [name for name in self.names if name not in evidence.names]
        return True

    def suspects(self, part: History, table: Output, cut: Cut) -> bool:
        """Whether the table differs from the output for its start, with an altered future: one call."""
        rerun, table = self._altered(part, cut, categories=False), _answerable(_before(table, cut), part, cut)
        if rerun is None:
            return False
        self.compared += 1
        changed = changes(table, rerun, set(self.names) - self.explained).values()
        if left_out(table, rerun, self.names) or not all(one.is_renumbering(False) for one in changed):
            return True
        # The table has no unlabelled rows, so only other entities count as more rows.
        more = ~np.isin(entity_keys(rerun.timeline), entity_keys(table.timeline))
        return self._tests_rows and bool(more.sum() > _FEWEST_LOST_ROWS or surplus(table, rerun).any())

    @property
    def _tests_rows(self) -> bool:
        return self.drops_rows and self.found.rows is None

    def _evidence(self, part: History, base: Output, cut: Cut, categories: bool) -> LookAheads | None:
        """None if there was nothing to compare."""
        base, evidence = _before(base, cut), LookAheads()
        if not len(base.timeline):
            return None
        short = self.call(part.before(cut.tick).frame) if self._shortens else None
        short = short and _before(short, cut)
        if short and _samples_by_length(base, short):
            short, self._shortens = None, False
        changed = changes(base, short, self.names) if short else {}
        # `dropna` takes away the last rows, where a look-ahead would have shown.
        hidden = short is None or surplus(base, short).any()
        needed = hidden or changed or part.labels or self._tests_rows
        altered = self._altered(part, cut, categories) if needed else None
        if not (altered or (short and len(short.timeline))):
            return None
        self.compared += 1
        by_values = changes(base, altered, self.names) if altered else {}
        for name, change in by_values.items():
            if change.is_renumbering(in_order=not categories):
                continue
            if not part.alters_ended_label(cut):
                evidence.sure.add(name)
            if part.labels and not hidden and name not in changed:
                evidence.labels[name] = change.tick
            else:
                evidence.later_rows[name] = change.tick, cut.tick
        for name, change in changed.items():
            if altered and name not in by_values and change.is_redrawn():
                # Seeded random numbers, which depend on how many are drawn.
                self.names.remove(name)
            elif not change.is_renumbering(in_order=False):
                evidence.later_rows[name] = change.tick, cut.tick
        for rerun in (short, altered):
            if rerun and len(rerun.timeline):
                evidence.selected |= dict.fromkeys(left_out(base, rerun, self.names), cut.tick)
        if self._tests_rows:
            # Other categories could leave a row without a label, if that is its customer's next value.
            if categories and altered and _moved(_answerable(base, part, cut), altered):
                altered = self._altered(part, cut, categories=False)
            evidence.rows = self._moved_row(part, base, short, altered, cut)
        return evidence

    def _altered(self, part: History, cut: Cut, categories: bool) -> Output | None:
        rerun = self.call(part.altered(cut, categories))
        if rerun is None and categories:
            rerun = self.call(part.altered(cut, categories=False))
        return rerun and _answerable(_before(rerun, cut), part, cut)

    def _moved_row(
        self, part: History, base: Output, short: Output | None, altered: Output | None, cut: Cut
    ) -> Any:
        ticks = _moved(_answerable(base, part, cut), altered) if altered else []
        if short:
            # An entity's last rows go with their labels, and its last bar may be incomplete.
            owner, line = entity_keys(base.timeline), short.timeline
            last = pd.Series(line.time).groupby(entity_keys(line)).max()
            lost = surplus(base, short) & (base.timeline.end < cut.compared)
            gone = lost & ~np.isin(owner, last.index)
            if self.drops_entities and (pd.Series(owner[gone]).value_counts() > _FEWEST_LOST_ROWS).any():
                ticks += [*base.timeline.time[gone]]
            ticks += [*base.timeline.time[lost & (base.timeline.time < last.reindex(owner).to_numpy())]]
            ended = line.end < last.reindex(entity_keys(line)).to_numpy()
            ticks += [*line.time[surplus(short, base) & ended]]
        return max(ticks, default=None)

    def _discount_chance(self, evidence: LookAheads, part: History, base: Output) -> None:
        """Takes out what also changes between two calls on the same rows."""
        if (again := self.call(part.frame)) is None:
            return
        self.unsteady += [*changes(base, again, self.names), *left_out(base, again, self.names)]
        self.names = [name for name in self.names if name not in self.unsteady]
        evidence.discard(self.unsteady)
        if (redrawn := surplus(base, again)).any() and not _spares_a_class(base, redrawn):
            evidence.rows, self.drops_rows = None, False


def _before(output: Output, cut: Cut) -> Output:
    return output.take(output.timeline.time < cut.compared)


def _answerable(output: Output, part: History, cut: Cut) -> Output:
    """Without the rows that may rightly read an altered label."""
    beside = part.beside(cut)
    return output.take(~np.isin(output.key, row_keys(part.timeline.take(beside)))) if len(beside) else output


def _moved(one: Output, other: Output) -> list[Any]:
    """The times of the rows that either has more often."""
    return [*one.timeline.time[surplus(one, other)], *other.timeline.time[surplus(other, one)]]


def _samples_by_length(base: Output, short: Output) -> bool:
    """Whether it keeps the latest so many rows, or a seeded sample: then a shorter table shows nothing."""
    if not len(short.timeline):
        return False
    more, fewer = surplus(short, base), surplus(base, short)
    if not np.isin(entity_keys(short.timeline), entity_keys(base.timeline)).all():
        return False
    return bool(short.timeline.time[0] < base.timeline.time[0] or min(more.mean(), fewer.mean()) > 0.05)


def _spares_a_class(base: Output, redrawn: np.ndarray) -> bool:
    """Whether rows are drawn at random, but never those of some class."""
    if base.target is None:
        return False
    by_class = pd.Series(redrawn).groupby(base.target).agg(["size", "sum"])
    return bool(((by_class["sum"] == 0) & (by_class["size"] * redrawn.mean() > _FEWEST_LOST_ROWS)).any())
