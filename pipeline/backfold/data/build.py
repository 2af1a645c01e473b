"""Gives each column its role, and builds the Table."""

from typing import Any

import numpy as np
import pandas as pd

from backfold.data.dtypes import decoded, holds_numbers
from backfold.data.labels.labelling import label_rows
from backfold.data.labels.maturity import immature
from backfold.data.numbers import as_numbers
from backfold.data.preparing.prepare import Prepared, prepare_rows, time_names
from backfold.data.prices import Prices
from backfold.data.table import Features, Table
from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.io.reading import as_frame, check_values, find_column, read_table
from backfold.study.spec import Data, StudySpec
from backfold.usercode.modules import import_function

MAX_CLASSES = 1000
_MODEL_COLUMN, _TRADING_COLUMN = "column of models.", "trading column "


def read_input(study: StudySpec, given: Any = None) -> pd.DataFrame:
    """The table that the caller gave, or else the study's file."""
    data = study.data
    if given is not None:
        return as_frame(given)
    if data.path is None:
        raise InputError("`data.path` is required. Add it to the study, or pass a DataFrame.")
    needed = None
    if data.features and not data.prepare and not study.has_functions:
        needed = [*time_names(data), *filter(None, [data.entity]), *_roles(study).values(), *data.features]
    return read_table(study.locate(data.path), data.read, needed)


def prepare_input(study: StudySpec, frame: pd.DataFrame) -> Prepared:
    function = import_function(study.data.prepare, study.folder) if study.data.prepare else None
    return prepare_rows(frame, study.data, function, _roles(study).get("price"))


def build_table(study: StudySpec, rows: Prepared, classify: bool | None) -> Table:
    """Where `classify` is None, the target's values say whether they are classes."""
    data, frame = study.data, rows.frame
    roles = {role: find_column(frame, name, role) for role, name in _roles(study).items()}
    if roles.get("target") in (*rows.time_columns, rows.entity_column) and "target" in roles:
        raise InputError(f"The target {data.target!r} is also the time or the entity. Name another column.")
    if rows.entity_column in rows.time_columns:
        raise InputError(f"{data.entity!r} is the time, so it cannot be the entity. Name another column.")
    for model in study.models:
        if (column := roles.get(_MODEL_COLUMN + model)) and column == roles.get("target"):
            raise InputError(
                f"models.{model}: {column!r} is the target itself. Name a column of predictions."
            )
    names = _feature_names(data, rows, roles, study.has_estimators)
    measured = [name for role, name in roles.items() if role != "label_end"]
    check_values(frame[list(dict.fromkeys(names + measured))], data.read)

    labels = label_rows(study, rows, roles)
    target, every_row = labels.target, labels.timeline
    unfinished = np.zeros(len(target), bool) if data.label else immature(target, every_row, data.horizon)
    labelled = np.flatnonzero(target.notna() & ~unfinished)
    if not len(labelled):
        raise InputError(f"The target {data.target!r} is missing in every row, so there is nothing to learn.")
    if classify is None:
        classify = _holds_classes(target.take(labelled))
    values, classes = _encode(target.take(labelled), data.target, classify)
    further = _trading_columns(study, rows, roles)
    return Table(
        timeline=every_row.take(labelled),
        features=Features.of(frame[names], rows.order[labelled]),
        target=values,
        classes=classes,
        row=rows.row[labelled],
        unlabelled=len(every_row) - len(labelled),
        weight=_weights(rows.column(roles["weight"]).take(labelled)) if "weight" in roles else None,
        by_uniqueness=data.weight == "uniqueness",
        half_life=data.half_life,
        prices=_prices(rows, roles, every_row) if "price" in roles else None,
        trading_columns=None if further is None else further.take(labelled).reset_index(drop=True),
        exits=None if labels.exits is None else labels.exits.take(labelled).reset_index(drop=True),
        label_column=None if labels.column is None else labels.column[labelled],
        breaks=labels.breaks,
        immature=int(unfinished.sum()),
    )


def _roles(study: StudySpec) -> dict[str, str]:
    data = study.data
    roles = {
        "target": None if data.label else data.target,
        **(data.label.read_columns if data.label else {}),
        "label_end": data.label_end,
        "weight": None if data.weight == "uniqueness" else data.weight,
        **(study.trading.read_columns if study.trading else {}),
        **{_MODEL_COLUMN + name: model.column for name, model in study.models.items()},
    }
    return {role: name for role, name in roles.items() if name is not None}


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
        features_too = ("side", _TRADING_COLUMN, *(data.label.feature_roles if data.label else ()))
        own = (name for role, name in roles.items() if not role.startswith(features_too))
        taken = {*rows.time_columns, rows.entity_column, *own}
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
    for name in data.cleared:
        if name not in (data.target, roles.get("price")):
            find_column(frame[list(dict.fromkeys(names + predicted))], name, "cleared")
    return names


def _holds_classes(target: pd.Series) -> bool:
    """Text, or two whole numbers. More numbers than two may as well be counts."""
    values = decoded(target).infer_objects()
    if not holds_numbers(values):
        return pd.api.types.infer_dtype(values) == "string"
    distinct = values.unique()
    return len(distinct) == 2 and all(float(value).is_integer() for value in distinct)


def _encode(target: pd.Series, name: str, classify: bool) -> tuple[np.ndarray, np.ndarray | None]:
    if target.dtype.kind == "f" and (infinite := int(np.isinf(target).sum())):
        raise InputError(
            f"The target {name!r} is infinite in {infinite:,} rows. "
            "Make them missing to leave them unlabelled."
        )
    if not classify:
        return as_numbers(target, "target"), None
    codes, classes = pd.factorize(np.asarray(target.astype(object).infer_objects()), sort=True)
    if len(classes) > MAX_CLASSES or (classes.dtype.kind == "f" and (classes % 1).any()):
        raise InputError(
            f"The models are classifiers, but the target {name!r} has {len(classes):,} distinct values, such "
            f"as {classes[len(classes) // 2]}. Use regressors, "
            f"or cut it into at most {MAX_CLASSES} whole classes."
        )
    if len(classes) < 2:
        raise InputError(f"The target {name!r} holds one class only, {classes[0]}. A classifier needs two.")
    return codes, classes.astype(np.int64) if classes.dtype.kind == "f" else classes


def _weights(column: pd.Series) -> np.ndarray:
    weight = as_numbers(column, "weight")
    if not (np.isfinite(weight).all() and (weight >= 0).all() and weight.any()):
        raise InputError(
            f"The weights in {column.name!r} must be present, finite and not negative in every labelled row, "
            "and not all 0."
        )
    return weight


def _prices(rows: Prepared, roles: dict[str, str], timeline: Timeline) -> Prices:
    columns: dict[str, pd.Series] = {
        role: pd.Series(as_numbers(rows.column(roles[role]), role), name=roles[role])
        for role in ("price", "cost_bps", "borrow_bps", "benchmark")
        if role in roles
    }
    return Prices.of(timeline, columns)


def _trading_columns(study: StudySpec, rows: Prepared, roles: dict[str, str]) -> pd.DataFrame | None:
    if not (rules := study.trading) or not (rules.side or rules.columns):
        return None
    columns = {name: rows.column(roles[_TRADING_COLUMN + name]) for name in rules.columns}
    if taken := {"time", "entity", "prediction", "signal", "scale"} & set(columns):
        raise InputError(f"`trading.columns`: a position function has a column {min(taken)!r}. Rename yours.")
    if rules.side:
        columns[rules.side] = pd.Series(as_numbers(rows.column(roles["side"]), "side"))
    return pd.DataFrame(columns)
