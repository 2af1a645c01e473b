"""Findings on when the labels are known: after the table ends, or sooner for one outcome than another."""

import numpy as np

from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding
from backfold.data.table import Table
from backfold.splits.folds import Folds

_LEAST_BIAS = 0.05
_MOST_FOLDS = 20


def immature_labels(table: Table) -> list[Finding]:
    if not table.immature:
        return []
    text = (
        f"The last {table.immature:,} labelled rows were left out. Their labels can end after the table "
        "does, and are far from the earlier ones, as if unfinished outcomes were written as 0 or dropped. "
        "Leave the target empty in all of them. If they are final, add the later rows, with an empty target."
    )
    return [Finding("immature_labels", "warning", text)]


def early_outcomes(excerpt: Excerpt, folds: Folds) -> list[Finding]:
    """Just before a test block, the purge keeps only the labels that ended early."""
    table, index = excerpt.table, excerpt.sample
    time, target = table.timeline.time[index], table.target[index]
    length = table.timeline.end[index] - time
    usual = np.quantile(length, 0.95, method="lower")
    if table.classes is None:
        what, amount, form = "the mean label", target, ".3g"
    else:
        quickest = min(np.unique(target), key=lambda code: length[target == code].mean())
        what, amount, form = f"the share of class {table.classes[quickest]}", target == quickest, ".1%"
    if np.ptp(length) == 0 or amount.min() == amount.max():
        return []
    if abs(np.corrcoef(length, amount)[0, 1]) * np.sqrt(len(index)) < 5:
        return []
    means = []
    for fold in folds.folds[:: -(-len(folds) // _MOST_FOLDS)]:
        trained = fold.train.ranges.ravel().searchsorted(index, "right") % 2 == 1
        mature = trained.copy()
        for block in fold.blocks:
            start = folds.blocks[block].first
            mature &= (time >= start) | (time + usual < start)
        if mature.any():
            means.append((amount[trained].mean(), amount[mature].mean()))
    if not means:
        return []
    seen, fair = np.mean(means, axis=0)
    if abs(seen - fair) <= _LEAST_BIAS * np.abs(amount).mean():
        return []
    text = (
        "`label_end` comes sooner for some outcomes, as when frauds are confirmed early, and just before a "
        f"test only those rows can train. So {what} in training is {seen:{form}}, against {fair:{form}} in "
        "rows old enough for any outcome, and the forecasts are biased. Replace `label_end` with a "
        "`data.horizon` by which every outcome is known."
    )
    return [Finding("early_outcomes", "warning", text)]
