"""Finds a label that `prepare` makes from its own row, though it is declared to look ahead.

That is harmless while the features lag. It is a leak if they read the same measurements as the label does.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from backfold.audit.findings import Finding, listed
from backfold.audit.look_ahead.history import History
from backfold.audit.look_ahead.outputs import Output
from backfold.audit.look_ahead.probing import Prober

_ROWS, _TRIED_ROWS, _MOST_COLUMNS = 600, 4, 12


def unshifted_label(history: History, prober: Prober, features: list[str]) -> Iterator[Finding]:
    part = history.take(np.flatnonzero(history.entity == np.bincount(history.entity).argmax())[:_ROWS])
    if not (whole := prober.call(part.frame)) or whole.target is None:
        return
    # The last rows with each of a few labels. A label that looks ahead cannot be the same without later rows.
    labels = pd.Series(np.asarray(whole.target), whole.timeline.time).dropna().iloc[:-1]
    tried = labels[~labels.index.duplicated(keep=False)].drop_duplicates(keep="last").tail(_TRIED_ROWS)
    moved: dict[str, set[str]] = {}
    for tick, label in tried.items():
        frame = part.frame[part.timeline.time <= tick]
        if (row := _last_row(prober.call(frame), tick, features)) is None or row[None] != label:
            return
        for column in frame.select_dtypes("number").columns.difference(list(history.fixed))[:_MOST_COLUMNS]:
            for factor in (0.5, 2):
                altered = frame.assign(**{column: frame[column] * np.r_[np.ones(len(frame) - 1), factor]})
                other = _last_row(prober.call(altered), tick, features)
                if other is not None and other[None] != label:
                    changed = {
                        name for name in features if not pd.Series(other[name]).equals(pd.Series(row[name]))
                    }
                    moved[column] = moved.get(column, set()) | changed
    if len(tried) > 1 and moved and all(moved.values()):
        names = sorted(set().union(*moved.values()))
        text = (
            f"The target is not shifted: `prepare` makes it from the same row's {listed(list(moved))}, and "
            f"that is read by {listed(names)} too. Make the target from later rows, as with `data.label`, "
            "or lag those features. If they are truly known first, list them in `data.cleared`."
        )
        yield Finding("looks_ahead", "leak", text, tuple(names))


def _last_row(output: Output | None, tick: object, features: list[str]) -> dict[str | None, object] | None:
    """Its features by name and its label under None, if it is a labelled row at `tick`."""
    if (
        output is None
        or output.target is None
        or not len(output.timeline)
        or output.timeline.time[-1] != tick
    ):
        return None
    if pd.isna(label := np.asarray(output.target)[-1]):
        return None
    return {None: label, **output.frame.reindex(columns=features).iloc[-1].to_dict()}
