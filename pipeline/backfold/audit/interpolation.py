"""Finds columns whose gaps were filled by a straight line, which needs the value at the gap's far end."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from backfold.audit.findings import Finding, feature_leak, listed
from backfold.audit.foretelling import foretells, is_latest_move
from backfold.audit.standardising import standardised
from backfold.audit.straight_lines import apart_on_a_line, like_columns, on_a_line, steps_within
from backfold.audit.stretch import Stretch
from backfold.data.input_sample import InputSample
from backfold.data.table import Table

# The least share of filled values. A price or a label's column is forecast from itself, so less does harm.
_OF_A_TARGET, _OF_A_SERIES = 0.15, 0.03
_LONGEST_WINDOW, _WINDOW_ROWS, _MOST_SOURCES = 30, 1000, 4
_FIX = "Leave the gaps empty, or fill them forwards only, with `ffill` in place of `interpolate`"


def interpolated_labels(stretch: Stretch) -> list[Finding]:
    for what, values, least in [
        ("label's column", stretch.label_column, _OF_A_SERIES),
        ("traded price", stretch.price, _OF_A_SERIES),
        ("target", stretch.target, _OF_A_TARGET),
    ]:
        if values is not None and (filled := _filled(stretch, values)).mean() >= least:
            text = (
                f"The {what} was interpolated: {_share_text(filled)}, so its earlier values hold later ones. "
                "Leave it empty where it was not measured, and fill features forwards only. If it is "
                "measured so, list the target in `data.cleared`."
            )
            return [Finding("interpolated", "leak", text)]
    return []


def interpolated_inputs(table: Table, sample: InputSample, skipped: Collection[str]) -> list[Finding]:
    """The input's columns whose lines give away the target's next move, and pass it on to a feature."""
    rows = np.flatnonzero(np.isin(table.row, sample.row))
    place = pd.Series(rows, table.row[rows]).reindex(sample.row, fill_value=-1).to_numpy()
    stretch = Stretch(table, place[place >= 0])
    if not len(rows) or not stretch.in_order:
        return []
    # What follows the table's last row in a run may be sealed.
    read = pd.Series(place[::-1] >= 0).groupby(sample.run[::-1]).cummax().to_numpy()[::-1]
    numbers, run, labelled = sample.numbers[read], sample.run[read], place[read] >= 0
    # A target that is a later level, moved to the row at which it was measured.
    measured = pd.Series(np.where(labelled, table.target[place[read]], np.nan)).shift(stretch.label_lag)
    others, findings = np.column_stack([numbers, measured]), []
    for name, x, alike in zip(sample.names, numbers.T, like_columns(others)[:-1], strict=True):
        if name in skipped:
            continue
        alone = on_a_line(x, run)
        lines = alone if alone.any() else apart_on_a_line(x, others[:, alike], run)
        step, filled = steps_within(x, run)[labelled], lines[labelled]
        ahead = _gives_next_move(stretch, step, filled) or (alone.any() and is_latest_move(stretch, step))
        if not ahead or _is_a_trailing_mean(x, others):
            continue
        if reached := [one for one in _reached(stretch, name, x[labelled], filled) if one not in skipped]:
            text = (
                f"{name!r} looks ahead: {_share_text(lines)}, so its gaps were interpolated, and each filled "
                "value holds part of the next real one. In those rows, the target's next move shows in "
                f"{listed(reached)}. {_FIX}. If the values are truly known at their row's time, list "
                f"{'that feature' if len(reached) == 1 else 'those features'} in `data.cleared`."
            )
            findings.append(Finding("interpolated", "leak", text, tuple(reached)))
    return findings


def interpolated_features(stretch: Stretch, skipped: Collection[str]) -> list[Finding]:
    """A leak if the lines end at labels or prices, or give the next move. Others may be planned ramps."""
    findings = []
    for name, x in zip(stretch.table.features.numeric_names, stretch.numbers.T, strict=True):
        if name in skipped or not (filled := _filled(stretch, x)).any():
            continue
        if _is_a_trailing_mean(x, stretch.numbers):
            continue
        ends = np.flatnonzero(filled[:-1] & ~filled[1:]) + 1
        # The row before a line's end already holds part of the value there.
        unknown = [stretch.lead(stretch.target, -lag) for lag in {0, stretch.label_lag}]
        unknown += [one for one in (stretch.label_column, stretch.price) if one is not None]
        ahead = any((one[ends] == x[ends]).mean() > 0.7 for one in unknown)
        ahead = ahead or _gives_next_move(stretch, steps_within(x, stretch.entity), filled)
        if not ahead and _follows_forward_fill(stretch, filled):
            continue
        cause = (
            f"{'looks' if ahead else 'may look'} ahead: {_share_text(filled)}, as if its gaps were "
            "interpolated from later values"
        )
        finding = feature_leak("interpolated", name, cause, _FIX)
        findings.append(finding if ahead else replace(finding, severity="warning"))
    return findings


def _filled(stretch: Stretch, x: np.ndarray) -> np.ndarray:
    return on_a_line(x, stretch.entity) & stretch.in_order


def _share_text(filled: np.ndarray) -> str:
    share = f"{filled.mean():.0%}" if filled.mean() >= 0.01 else "under 1%"
    return f"{share} of its values lie on the line between their neighbours"


def _gives_next_move(stretch: Stretch, step: np.ndarray, filled: np.ndarray) -> bool:
    """A smoothed series also runs straight where the target does, but only repeats the target's past."""
    return bool(foretells(stretch, step[:, None], filled, beyond_past=True)[0])


def _reached(stretch: Stretch, name: str, x: np.ndarray, filled: np.ndarray) -> list[str]:
    """The input's column if it is a feature, or else the features that its filled values have reached."""
    names, made = stretch.table.features.numeric_names, stretch.numbers
    if name in names and np.allclose(made[:, names.index(name)], x, equal_nan=True):
        return [name]
    found = foretells(stretch, made, filled) | foretells(stretch, made - stretch.lead(made, -1), filled)
    return [names[at] for at in np.flatnonzero(found)]


def _is_a_trailing_mean(x: np.ndarray, others: np.ndarray) -> bool:
    """It makes a line of each jump in its source. Its step is the source's change over the window."""
    x, others = x[-_WINDOW_ROWS:], others[-_WINDOW_ROWS:]
    if len(x) <= 2 * _LONGEST_WINDOW:
        return False
    likeness = np.abs(standardised(np.diff(x, 2)[:, None]).T @ standardised(np.diff(others[1:], axis=0)))[0]
    step, fits = standardised(np.diff(x)[_LONGEST_WINDOW - 1 :, None])[:, 0], []
    for source in others.T[np.argsort(-likeness, kind="stable")[:_MOST_SOURCES]]:
        windows = sliding_window_view(source, _LONGEST_WINDOW + 1)[:, ::-1]
        fits.append(np.abs(step @ standardised(windows[:, :1] - windows[:, 1:])))
    # A copy of the source fits best with no window.
    return any(1 - fit[1:].max() < min(0.2, 0.3 * (1 - fit[0])) for fit in fits)


def _follows_forward_fill(stretch: Stretch, filled: np.ndarray) -> bool:
    """Any window over a column runs straight while that column stands still."""
    still = stretch.lead(stretch.numbers, 1) == stretch.numbers
    return bool((still[filled].mean(axis=0) > 0.25 + still[~filled].mean(axis=0)).any())
