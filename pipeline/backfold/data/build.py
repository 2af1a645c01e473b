"""Gives each column its role, and builds the Table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import as_slice
from backfold.data.dtypes import holds_numbers
from backfold.data.entities import part_table
from backfold.data.labels.labelling import Labels, label_rows
from backfold.data.labels.maturity import immature
from backfold.data.numbers import as_numbers
from backfold.data.preparing.dropped_rows import check_dropped_rows
from backfold.data.preparing.prepare import Prepared, in_time_order, prepare_rows, time_names
from backfold.data.prices import Prices
from backfold.data.segments import CALENDAR_PARTS
from backfold.data.table import Features, Table
from backfold.data.targets import encode_as, encode_target, holds_classes
from backfold.data.timeline import Timeline
from backfold.data.universe import members
from backfold.data.unlabelled import unlabelled_decisions
from backfold.errors import InputError
from backfold.io.columns import IfPresent, find_column
from backfold.io.reading import given_table, read_table
from backfold.io.values import check_values
from backfold.study.spec import Data, StudySpec
from backfold.usercode.modules import import_function

_MODEL_COLUMN, _TRADING_COLUMN = "column of models.", "trading column "
_METRIC_COLUMN = "metric column "


class NothingLabelled(InputError):
    """No row of the table has a label."""


def read_input(study: StudySpec, given: Any = None, found: dict[str, Any] | None = None) -> pd.DataFrame:
    """The table that the caller gave, or else the study's file. `found` is as for `read_table`."""
    data = study.data
    if given is not None:
        return given_table(given, data.read)
    if data.path is None:
        raise InputError("`data.path` is required. Add it to the study, or pass a DataFrame.")
    needed = None
    if data.features and not data.prepare and not study.has_functions:
        needed = [*time_names(data), *data.entity_names, *_roles(study).values(), *data.features]
        needed += [IfPresent(name) if name in CALENDAR_PARTS else name for name in study.segments]
    return read_table(study.locate(data.path), data.read, needed, data.entity_names, found)


def prepare_input(study: StudySpec, frame: pd.DataFrame) -> Prepared:
    function = import_function(study.data.prepare, study.folder) if study.data.prepare else None
    price, label = _roles(study).get("price"), study.data.label
    rows = prepare_rows(frame, study.data, function, price)
    needed = price or (label and label.column)
    if function and needed and rows.entity_columns and (before := in_time_order(frame, study.data)[1]):
        check_dropped_rows(before, rows, needed, "Trading needs" if price else "The label needs")
    return rows


def build_table(
    study: StudySpec, rows: Prepared, classify: bool | None, known: np.ndarray | None = None
) -> Table:
    """Where `classify` is None, the target's values say whether they are classes. `known` are a model's."""
    data, frame = study.data, rows.frame
    roles = _role_columns(study, rows)
    if roles.get("target") in (*rows.time_columns, *rows.entity_columns) and "target" in roles:
        raise InputError(f"The target {data.target!r} is also the time or the entity. Name another column.")
    if both := set(rows.entity_columns) & set(rows.time_columns):
        raise InputError(f"{min(both)!r} is the time, so it cannot be the entity. Name another column.")
    for model in study.models:
        if (column := roles.get(_MODEL_COLUMN + model)) and column == roles.get("target"):
            raise InputError(
                f"models.{model}: {column!r} is the target itself. Name a column of predictions."
            )
    names = _feature_names(data, rows, roles, study.has_estimators)
    measured = [name for role, name in roles.items() if role not in ("label_end", "universe")]
    check_values(frame[list(dict.fromkeys(names + measured))], data.read)

    member = members(rows.column(roles["universe"])) if data.universe else None
    if member is not None and not member.any():
        raise InputError(f"The universe {data.universe!r} is true in no row. Mark the rows to use.")
    labels = label_rows(study, rows, roles, member)
    eligible = np.ones(len(labels.target), bool) if member is None else member
    target, every_row = labels.target, labels.timeline
    unfinished = np.zeros(len(target), bool) if data.label else immature(target, every_row, data.horizon)
    labelled = target.notna().to_numpy() & ~unfinished & eligible
    if not labelled.any():
        raise NothingLabelled(
            f"The target {data.target!r} is missing in every row{' of the universe' * bool(data.universe)}, "
            "so there is nothing to learn."
        )
    if classify is None:
        classify = holds_classes(target[labelled])
    if known is None:
        values, classes = encode_target(target[labelled], data.target, classify)
    else:
        values, classes = encode_as(target[labelled], data.target, known), known
    if classes is not None and data.floor is not None:
        raise InputError("`data.floor` is for forecasts of values, and these are classes. Remove it.")
    prices = _prices(rows, roles, every_row, member) if "price" in roles else None
    kept = (
        labelled | _unlabelled(data, rows, roles, names, labels, labelled, eligible) if prices else labelled
    )
    index, has_label = as_slice(np.flatnonzero(kept)), labelled[kept]
    weight = _weights(rows.column(roles["weight"])[labelled]) if "weight" in roles else None
    further = _trading_columns(study, rows, roles)
    return Table(
        timeline=replace(every_row, labelled=labelled).take(index),
        features=Features.of(frame[names], rows.order[index]),
        target=_spread(values, has_label, np.nan if classes is None else -1),
        classes=classes,
        row=rows.row[index],
        unlabelled=int((~labelled).sum()),
        outside_universe=int((~eligible).sum()),
        weight=None if weight is None else _spread(weight, has_label, 0),
        by_uniqueness=data.weight == "uniqueness",
        half_life=data.half_life,
        prices=prices,
        trading_columns=None if further is None else further.iloc[index].reset_index(drop=True).copy(),
        metric_columns={
            name: rows.column(roles[_METRIC_COLUMN + name]).to_numpy()[index].copy()
            for name in study.metric_columns
        },
        exits=None if labels.exits is None else labels.exits.iloc[index].reset_index(drop=True),
        label_column=None if labels.column is None else labels.column[index].copy(),
        breaks=labels.breaks,
        entity_parts=part_table(frame, rows.entity_columns),
        immature=int((unfinished & eligible).sum()),
        floor=data.floor,
    )


def _spread(values: np.ndarray, labelled: np.ndarray, missing: float) -> np.ndarray:
    spread = np.full(len(labelled), missing, values.dtype)
    spread[labelled] = values
    return spread


def _unlabelled(
    data: Data,
    rows: Prepared,
    roles: dict[str, str],
    features: list[str],
    labels: Labels,
    labelled: np.ndarray,
    eligible: np.ndarray,
) -> np.ndarray:
    """The rows that are decisions though they have no label."""
    priced = ~np.isnan(as_numbers(rows.column(roles["price"]), "price"))
    if labels.column is None:
        found = unlabelled_decisions(labels.timeline, data.horizon, priced, labelled, eligible)
    else:
        found = eligible & priced & ~labelled & np.isfinite(labels.column)
        found &= True if labels.events is None else labels.events
    # A feature that every labelled row has is one that the models may need.
    lacking = np.isnan(Features.of(rows.frame[features], rows.order[found]).numbers)
    if len(columns := np.flatnonzero(lacking.any(axis=0))):
        numeric = [name for name in features if holds_numbers(rows.frame[name])]
        usual = Features.of(rows.frame[[numeric[at] for at in columns]], rows.order[labelled]).numbers
        found[found] = ~lacking[:, columns[~np.isnan(usual).any(axis=0)]].any(axis=1)
    return found


def _roles(study: StudySpec) -> dict[str, str]:
    data = study.data
    roles = {
        "target": None if data.label else data.target,
        **(data.label.read_columns if data.label else {}),
        "label_end": data.label_end,
        "universe": data.universe,
        "weight": None if data.weight == "uniqueness" else data.weight,
        **(study.trading.read_columns if study.trading else {}),
        **{_METRIC_COLUMN + name: name for name in study.metric_columns},
        **{_MODEL_COLUMN + name: model.column for name, model in study.models.items()},
    }
    return {role: name for role, name in roles.items() if name is not None}


def feature_names(study: StudySpec, rows: Prepared) -> list[str]:
    """The columns that an estimator gets."""
    return _feature_names(study.data, rows, _role_columns(study, rows), needed=True)


def _role_columns(study: StudySpec, rows: Prepared) -> dict[str, str]:
    return {role: find_column(rows.frame, name, role) for role, name in _roles(study).items()}


def _feature_names(data: Data, rows: Prepared, roles: dict[str, str], needed: bool) -> list[str]:
    frame = rows.frame
    if data.label and data.target in frame:
        raise InputError(
            f"`label` makes the column {data.target!r}, which the table has. Rename the `target`."
        )
    if data.features:
        names = list(dict.fromkeys(find_column(frame, name, "features") for name in data.features))
    else:
        # The hour of a [date, hour] pair is known in time, but it has a role, so it must be asked for.
        features_too = (
            "side",
            _TRADING_COLUMN,
            _METRIC_COLUMN,
            *(data.label.feature_roles if data.label else ()),
        )
        own = (name for role, name in roles.items() if not role.startswith(features_too))
        taken = {*rows.time_columns, *rows.entity_columns, *own}
        names = [name for name in frame if needed and name not in taken]
    for role in ("target", "label_end"):
        if roles.get(role) in names:
            raise InputError(
                f"{roles[role]!r} is the {role}, so it cannot be a feature. Remove it from `features`."
            )
    if needed and not names:
        raise InputError("No column is left to be a feature. Add some, or make them in `prepare`.")
    for name in names:
        if frame[name].dtype.kind in "Mm":
            raise InputError(
                f"The feature {name!r} holds times, which a model cannot read. "
                "List `features` without it, or turn it into numbers in `prepare`."
            )
    predicted = [name for role, name in roles.items() if role.startswith(_MODEL_COLUMN)]
    known = data.label.known_columns if data.label else []
    for name in data.cleared:
        if name not in (data.target, roles.get("price"), data.universe, *known):
            find_column(frame[list(dict.fromkeys(names + predicted))], name, "cleared")
    return names


def _weights(column: pd.Series) -> np.ndarray:
    weight = as_numbers(column, "weight")
    if not (np.isfinite(weight).all() and (weight >= 0).all() and weight.any()):
        raise InputError(
            f"The weights in {column.name!r} must be present, finite and not negative in every labelled row, "
            "and not all 0."
        )
    return weight


def _prices(rows: Prepared, roles: dict[str, str], timeline: Timeline, member: np.ndarray | None) -> Prices:
    columns: dict[str, pd.Series] = {
        role: pd.Series(as_numbers(rows.column(roles[role]), role), name=roles[role])
        for role in ("price", "cost_bps", "borrow_bps", "benchmark")
        if role in roles
    }
    return Prices.of(timeline, columns, member)


def _trading_columns(study: StudySpec, rows: Prepared, roles: dict[str, str]) -> pd.DataFrame | None:
    if not (rules := study.trading) or not (rules.side or rules.columns):
        return None
    columns = {name: rows.column(roles[_TRADING_COLUMN + name]) for name in rules.columns}
    if taken := {"time", "entity", "prediction", "signal", "scale"} & set(columns):
        raise InputError(f"`trading.columns`: a position function has a column {min(taken)!r}. Rename yours.")
    if rules.side:
        columns[rules.side] = pd.Series(as_numbers(rows.column(roles["side"]), "side"))
    return pd.DataFrame(columns)
