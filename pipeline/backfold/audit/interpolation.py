"""Finds columns whose gaps were filled by a straight line, which needs the value at the gap's far end."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from backfold.audit.findings import Finding, feature_leak
from backfold.audit.stretch import Stretch

_FEWEST_SLOPES = 20


def interpolated_labels(stretch: Stretch) -> list[Finding]:
    straight = _on_a_line(stretch, stretch.target[:, None])
    if straight.mean() < 0.15:
        return []
    text = (
        f"{straight.mean():.0%} of the labels lie on the line between their neighbours, so the target "
        "was interpolated, and its earlier values hold later ones. Leave the target empty where it was not "
        "measured, and fill features forwards only. If it is measured so, list the target in `data.cleared`."
    )
    return [Finding("interpolated", "leak", text)]


def interpolated_features(stretch: Stretch, skipped: Collection[str]) -> list[Finding]:
    """A leak if the lines end at labels or prices. Others may be ramps or trailing means."""
    straight, findings = _on_a_line(stretch, stretch.numbers), []
    for column in np.flatnonzero(straight.any(axis=0)):
        if (name := stretch.table.features.numeric_names[column]) in skipped:
            continue
        ends = np.flatnonzero(straight[:-1, column] & ~straight[1:, column]) + 1
        # The row before a line's end already holds part of the value there.
        unknown = [stretch.lead(stretch.target, -lag) for lag in {0, stretch.label_lag}]
        unknown += [one for one in (stretch.label_column, stretch.price) if one is not None]
        ahead = any((one[ends] == stretch.numbers[ends, column]).mean() > 0.7 for one in unknown if len(ends))
        # A trailing mean of rounded values repeats its step by chance, and bends by one unit about as often.
        if not ahead and straight[:, column].sum() < 5 * _commonest_bend(stretch, stretch.numbers[:, column]):
            continue
        cause = (
            f"{'looks' if ahead else 'may look'} ahead: {straight[:, column].mean():.0%} of its values lie "
            "on the line between their neighbours, as if its gaps were interpolated from later values"
        )
        finding = feature_leak("interpolated", name, cause, "Fill gaps forwards only")
        findings.append(finding if ahead else replace(finding, severity="warning"))
    return findings


def _commonest_bend(stretch: Stretch, x: np.ndarray) -> int:
    """The rows that share the commonest change of slope other than none."""
    before, after = x - stretch.lead(x, -1), stretch.lead(x, 1) - x
    bends = ((after - before) / np.nanmean(np.abs(before))).round(6)
    return int(np.unique(bends[np.abs(bends) > 0], return_counts=True)[1].max(initial=0))


def _on_a_line(stretch: Stretch, x: np.ndarray) -> np.ndarray:
    before, after = x - stretch.lead(x, -1), stretch.lead(x, 1) - x
    straight = (np.abs(after - before) < 1e-7 * np.abs(before)) & stretch.in_order
    for column in np.flatnonzero(straight.any(axis=0)):
        slopes = np.abs(before[straight[:, column], column])
        # Rounded values line up by chance, but on few slopes, and seldom where the step is many units.
        unit = np.diff(np.unique(x[~np.isnan(x[:, column]), column].astype(np.float32))).min(initial=np.inf)
        chance = np.minimum(unit / np.abs(before[np.abs(before[:, column]) > 0, column]), 1).sum()
        if len(np.unique(slopes.astype(np.float32))) < _FEWEST_SLOPES or len(slopes) < 5 * chance:
            straight[:, column] = False
    return straight
