"""The target of every prepared row, whether it is given or made."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from backfold.data.labels.breaks import Break
from backfold.data.labels.making import make_label
from backfold.data.numbers import as_numbers
from backfold.data.preparing.prepare import Prepared
from backfold.data.timeline import Timeline
from backfold.io.times import parse_times
from backfold.study.spec import StudySpec


@dataclass(frozen=True, eq=False)
class Labels:
    """A value for every row, labelled or not."""

    target: pd.Series
    timeline: Timeline
    events: np.ndarray | None = None
    """With `label.when`: the rows that ask for a label. That is known at their time."""
    exits: pd.DataFrame | None = None
    """As in the Table."""
    column: np.ndarray | None = None
    """With `label`: the column that it is made from."""
    breaks: tuple[Break, ...] = ()


def label_rows(
    study: StudySpec, rows: Prepared, roles: dict[str, str], universe: np.ndarray | None = None
) -> Labels:
    """`roles` gives the table's name for each column, and `universe` the rows of the cross-sections."""
    data = study.data
    timeline = Timeline.of(rows.times, rows.column(rows.entity_column) if rows.entity_column else None)
    if data.label and data.horizon:
        source = as_numbers(rows.column(roles["label"]), "label column")
        made, end = make_label(source, timeline, data.label, data.horizon)
        return Labels(pd.Series(made), replace(timeline, end=end), column=source)
    target = rows.column(roles["target"])
    labelled = target.notna().to_numpy()
    if data.horizon is None:
        ends = parse_times(rows.column(roles["label_end"]), data.read)
        return Labels(target, timeline.with_ends(ends, labelled))
    return Labels(target, timeline.with_horizon(data.horizon, labelled))
