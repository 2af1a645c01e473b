"""Finds features that all but give the target, alone or in a linear combination.

Two things must both hold. Almost nothing is left unexplained; and what is left is far less than the
target's own past leaves, or else every persistent level would count as leaked by its last value.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from backfold.audit.autocorrelation import autocorrelation
from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding, listed
from backfold.audit.linear_combinations import LeastSquares
from backfold.data.arrays import distinct
from backfold.data.table import Index

# Shares of the variance; for classes, mistakes per row outside the commonest class.
_LEAK_ALONE, _LEAK_COMBINED, _LEAK_OF_CLASSES = 0.004, 0.002, 0.006
_STRONG, _STRONG_OF_CLASSES = 0.02, 0.05
_SHARE_OF_INNOVATION = 0.05
_LAGS, _LONGEST_SEASON, _SEASON_ROWS = 3, 2000, 50_000
_FEWEST_ROWS = 20
_MOST_COMBINATIONS = 5
_FIX = (
    "Leave out of `data.features` whatever is not known at the row's time, "
    "and list in `data.cleared` whatever is."
)

Scale = Callable[[np.ndarray], np.ndarray]


def target_leakage(excerpt: Excerpt, cleared: Collection[str]) -> list[Finding]:
    if len(excerpt.index) < _FEWEST_ROWS:
        return []
    names, values = _as_numbers(excerpt)
    detector = _Detector(excerpt)
    alone = detector.values_alone if excerpt.table.classes is None else detector.classes_alone
    findings, free = [], np.ones(len(names), bool)
    for column, leaks, how in alone(values):
        free[column] = not leaks
        if (name := names[column]) in cleared:
            continue
        if leaks:
            text = f"{name!r} all but gives the target: {how}. {_FIX}"
            findings.append(Finding("gives_target", "leak", text, (name,)))
        else:
            text = f"{name!r} is very strong alone: {how}. {_FIX}"
            findings.append(Finding("strong", "note", text, (name,)))
    for columns, how in detector.combinations(values, free):
        combined = [names[column] for column in columns]
        if leaking := tuple(name for name in combined if name not in cleared):
            text = f"{listed(combined)} together all but give the target: {how}. {_FIX}"
            findings.append(Finding("gives_target", "leak", text, leaking))
    return findings


def _as_numbers(excerpt: Excerpt) -> tuple[list[str], np.ndarray]:
    """A text feature counts as its categories' mean target, unless they are too many to average."""
    features, target = excerpt.table.features, excerpt.table.target[excerpt.index]
    names, columns = features.numeric_names, [excerpt.numbers]
    for name, column in () if features.others is None else features.others.items():
        codes, found = pd.factorize(column.cat.codes.to_numpy()[excerpt.index])
        if len(found) * 10 <= len(codes):
            names = [*names, str(name)]
            columns.append((np.bincount(codes, target) / np.bincount(codes))[codes])
    return names, np.column_stack(columns)


@dataclass(frozen=True, eq=False)
class _Detector:
    excerpt: Excerpt

    @cached_property
    def target(self) -> np.ndarray:
        return self.excerpt.table.target[self.excerpt.index]

    @cached_property
    def _past(self) -> tuple[np.ndarray, np.ndarray]:
        """Which sampled rows have enough rows before them, and (rows, lags): the labels of those."""
        rows = [self.excerpt.index]
        for _ in range(_LAGS):
            rows.append(np.where(rows[-1] < 0, -1, self.excerpt.previous[rows[-1]]))
        rows += self._a_season_before()
        return np.min(rows, axis=0) >= 0, self.excerpt.table.target[np.column_stack(rows[1:])]

    def _a_season_before(self) -> list[np.ndarray]:
        """For labels whose changes repeat at some lag: each sampled row's row at that lag, or -1."""
        table, order = self.excerpt.table, self.excerpt.by_entity
        entity = table.timeline.entity_codes
        first = order[:_SEASON_ROWS]
        changes = np.diff(table.target[first]) * (np.diff(entity[first]) == 0)
        lags = min(_LONGEST_SEASON, np.bincount(entity).max() // 3)
        if table.classes is not None or lags <= _LAGS or not changes.any():
            return []
        repeats = autocorrelation([changes], lags)[_LAGS + 1 :]
        if repeats.max() < 0.5:
            return []
        lag, earlier = _LAGS + 1 + int(repeats.argmax()), np.full(len(table), -1)
        earlier[order[lag:]] = np.where(entity[order[lag:]] == entity[order[:-lag]], order[:-lag], -1)
        return [earlier[self.excerpt.index]]

    def _innovation_share(self, rows: Index, scale: Scale = np.asarray) -> float:
        """The share of these rows' variance, on a scale, that the last labels leave unexplained."""
        known, past = (part[rows] for part in self._past)
        if known.sum() < _FEWEST_ROWS:
            return 1.0
        now, past = scale(self.target[rows][known]), scale(past[known])
        now, past = now - now.mean(), past - past.mean(axis=0)
        errors = now - past @ np.linalg.lstsq(past, now)[0]
        return float(errors @ errors / max(now @ now, 1e-300))

    @cached_property
    def _changes(self) -> float:
        """How often the class differs from the last one: of its entity, or of the table if that is rarer."""
        known, past = self._past
        index, labels = self.excerpt.index, self.excerpt.table.target
        own = (self.target != past[:, 0])[known].mean() if known.sum() >= _FEWEST_ROWS else 1.0
        return float(min(own, (self.target != labels[np.maximum(index - 1, 0)]).mean()))

    def values_alone(self, values: np.ndarray) -> Iterator[tuple[int, bool, str]]:
        """Each strong column: its number, whether it leaks, and the evidence."""
        target_ranks = _ranks(self.target)
        for number, x, rows in _filled_columns(values):
            y = self.target[rows]
            ranks = target_ranks if len(y) == len(self.target) else _ranks(y)
            errors = _line_errors(x, y)
            linear = _unexplained(errors, y)
            ordinal = _unexplained(_line_errors(_ranks(x), ranks), ranks)
            if min(linear, ordinal) > _STRONG:
                continue
            linear = linear if _holds_without_outliers(errors, y) else 1.0
            # The past gives all the ranks of a target that only rises, and so does any other rising column.
            ratio = min(
                (share + 1e-12) / (self._innovation_share(rows, scale) + 1e-12) if share < _STRONG else np.inf
                for share, scale in ((linear, np.asarray), (ordinal, np.unique(y).searchsorted))
            )
            least = min(linear, ordinal)
            if (copy := np.array_equal(x, y)) or (ratio < 0.5 and not self._is_an_earlier_label(x, y, rows)):
                leaks = copy or (least < _LEAK_ALONE and ratio < _SHARE_OF_INNOVATION)
                what = "variance" if linear <= ordinal else "ranking"
                yield number, leaks, f"it explains {1 - least:.2%} of the target's {what}"

    def _is_an_earlier_label(self, x: np.ndarray, y: np.ndarray, rows: Index) -> bool:
        """For several series with no entity column, where the row before is not the same series'."""
        table = self.excerpt.table
        time = table.timeline.time
        if table.timeline.entity is not None or len(distinct(time)) == len(time) or (x == y).mean() > 0.5:
            return False
        labels, first = np.unique(table.target, return_index=True)
        if np.array_equal(labels, labels.round()):
            # Counts match some earlier label by chance.
            return False
        nearest = np.minimum(labels.searchsorted(x), len(labels) - 1)
        return ((labels[nearest] == x) & (time[first[nearest]] < time[self.excerpt.index[rows]])).mean() > 0.8

    def classes_alone(self, values: np.ndarray) -> Iterator[tuple[int, bool, str]]:
        """Sorted by a feature that gives the class, the rows change class only at its thresholds."""
        # Shuffled, or rows with equal values would stay in time order, where classes come in runs.
        shuffle = np.random.default_rng(0).permutation(len(values))
        target = self.target[shuffle]
        for number, x, rows in _filled_columns(values[shuffle]):
            y = target[rows]
            counts = np.bincount(y)
            rarer = len(y) - counts.max()
            changes = np.count_nonzero(np.diff(y[np.argsort(x, kind="stable")]))
            mistakes = float(changes - np.count_nonzero(counts) + 1) / 2
            if rarer < _FEWEST_ROWS / 2 or mistakes > _STRONG_OF_CLASSES * rarer:
                continue
            leaks = np.array_equal(x, y) or self._too_few(mistakes, y)
            if leaks or mistakes < 0.5 * self._changes * len(y):
                yield number, leaks, f"it tells the class in about {1 - mistakes / len(y):.1%} of the rows"

    def _too_few(self, mistakes: float, classes: np.ndarray) -> bool:
        rarer = len(classes) - np.bincount(classes).max()
        beats_the_past = mistakes + 0.5 <= _SHARE_OF_INNOVATION * self._changes * len(classes)
        return bool(mistakes <= max(_LEAK_OF_CLASSES * rarer, 0.5) and beats_the_past)

    def combinations(self, values: np.ndarray, free: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
        """Sets of the `free` columns that leak together."""
        free = free.copy()
        for wording, design, scale in self._designs(values):
            for _ in range(_MOST_COMBINATIONS):
                fit = LeastSquares(design, scale(self.target), free)
                found = fit.usable and (self._reproduces(fit, values, scale) or self._separates(fit))
                if not found:
                    break
                free[found[0]] = False
                yield found[0], f"a linear mix of {wording} {found[1]}"

    def _designs(self, values: np.ndarray) -> Iterator[tuple[str, np.ndarray, Scale]]:
        """Logarithms turn a ratio or a product, such as a return, into a sum."""
        yield "them", values, np.asarray
        if (positive := ~(values <= 0).any(axis=0)).sum() > 1:
            table, logarithms = self.excerpt.table, np.log(values, out=values.copy(), where=positive)
            lowest = table.target.min() if table.classes is None else -np.inf
            if lowest > -1:
                yield "their logarithms", logarithms, np.log if lowest > 0 else np.log1p
            yield "their logarithms", logarithms, np.asarray

    def _reproduces(
        self, fit: LeastSquares, values: np.ndarray, scale: Scale
    ) -> tuple[np.ndarray, str] | None:
        if not (found := fit.smallest_combination(_LEAK_COMBINED)):
            return None
        (columns, errors), rows = found, fit.rows
        y = self.target[rows]
        share = _unexplained(errors, scale(y))
        leaks = (
            len(columns) > 1
            and share + 1e-12 < _SHARE_OF_INNOVATION * self._innovation_share(rows, scale)
            and _holds_without_outliers(errors, scale(y))
            and not any(self._is_an_earlier_label(values[rows, column], y, rows) for column in columns)
        )
        return (columns, f"explains {1 - share:.2%} of the target's variance") if leaks else None

    def _separates(self, fit: LeastSquares) -> tuple[np.ndarray, str] | None:
        for columns, mistakes in fit.separations() if self.excerpt.table.task == "binary" else ():
            # Each further column can turn the plane to save about one mistake.
            if self._too_few(mistakes + len(columns) - 1, self.target[fit.rows]):
                return columns, f"tells the class in {1 - mistakes / len(fit.rows):.1%} of the rows"
        return None


def _filled_columns(values: np.ndarray) -> Iterator[tuple[int, np.ndarray, Index]]:
    """Each column that varies: its number, its values without the missing ones, and their rows."""
    for number, column in enumerate(np.ascontiguousarray(values.T)):
        missing = np.isnan(column)
        rows = np.flatnonzero(~missing) if missing.any() else slice(None)
        if len(x := column[rows]) >= _FEWEST_ROWS and x.min() < x.max():
            yield number, x, rows


def _ranks(values: np.ndarray) -> np.ndarray:
    """Among the distinct values, so that a mass of zeros does not count as agreement."""
    return np.unique(values, return_inverse=True)[1].astype(float)


def _line_errors(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, y = x - x.mean(), y - y.mean()
    x /= np.abs(x).max()
    return y - x * (x @ y / (x @ x))


def _unexplained(errors: np.ndarray, y: np.ndarray) -> float:
    return float(errors.var() / y.var()) if y.min() < y.max() else 1.0


def _holds_without_outliers(errors: np.ndarray, y: np.ndarray) -> bool:
    """A few extreme rows can make a loose fit look exact."""
    low, high = np.quantile(y, [0.025, 0.975])
    usual = (y >= low) & (y <= high)
    return low == high or _unexplained(errors[usual], y[usual]) < 2.5 * _STRONG
