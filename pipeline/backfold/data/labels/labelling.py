"""The target of every prepared row, whether it is given or made."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from backfold.data.labels.breaks import Break, holes, stock_splits
from backfold.data.labels.making import make_label
from backfold.data.numbers import as_numbers
from backfold.data.preparing.prepare import Prepared
from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.io.times import parse_times
from backfold.study.spec import StudySpec


@dataclass(frozen=True, eq=False)
class Labels:
    """A value for every row, labelled or not."""

    target: pd.Series
    timeline: Timeline
    events: np.ndarray | None = None
    """With `label`: the rows that ask for one, and have all that it needs at their own time."""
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
    timeline = Timeline.of(rows.times, rows.entity)
    priced = [roles.get("price"), roles["label"] if data.label and data.label.is_return else None]
    breaks = [
        found
        for name in dict.fromkeys(filter(None, priced))
        for found in stock_splits(as_numbers(rows.column(name), _role(name, roles)), timeline, name)
    ]
    if not (label := data.label):
        target = rows.column(roles["target"])
        labelled = target.notna().to_numpy()
        if data.horizon is None:
            timeline = timeline.with_ends(parse_times(rows.column(roles["label_end"]), data.read), labelled)
        else:
            timeline = timeline.with_horizon(data.horizon, labelled)
        return Labels(target, timeline, breaks=tuple(breaks))
    assert data.horizon
    _check_sides_agree(study, roles)
    columns = {key: rows.column(roles[label.role(key)]) for key in label.columns}
    made, windows = make_label(columns, timeline, label, data.horizon, universe)
    if label.when and not made.events.any():
        raise InputError(f"`label.when`: {label.when!r} marks no row that can be labelled. Check the column.")
    if label.kind != "event":
        breaks += holes(windows, roles["label"])
    exits = None
    if made.exits and study.trading:
        time, price = made.exits
        exits = pd.DataFrame({"time": time, "price": price if roles["price"] == roles["label"] else np.nan})
    column = as_numbers(columns["column"], "label column")
    timeline = replace(timeline, end=made.end)
    return Labels(pd.Series(made.target), timeline, made.events, exits, column, tuple(breaks))


def _role(name: str, roles: dict[str, str]) -> str:
    return "label column" if name == roles.get("label") else "price"


def _check_sides_agree(study: StudySpec, roles: dict[str, str]) -> None:
    side, trading = roles.get("label.side"), study.trading
    if side and trading and side != roles.get("side") and side not in trading.columns:
        raise InputError(
            f"The label says whether a bet in the direction of {side!r} was right, and not which way the "
            f"price went. Set `trading.side: {side}`, so that the trades take that direction."
        )
