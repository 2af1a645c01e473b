"""Proposes what a new study predicts, and from what."""

import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from backfold.errors import InputError
from backfold.io.reading import find_column
from backfold.scaffold.survey import Interview, Survey, holds_times
from backfold.study.spans import Span

WINDOWS = (1, 5, 20)
_TARGET_NAME = re.compile(r"y|target|label|class|outcome", re.IGNORECASE)
_FUTURE_NAME = re.compile(r"(?:^|[\W_])(?:future|fwd|next|target|label)(?:$|[\W\d_])", re.IGNORECASE)
_PRICE_NAMES = ("adj close", "adj_close", "adjusted_close", "close", "close/last", "price", "last", "mid")
_MOST_CATEGORIES = 100
_MOST_CLASSES = 5
_SAMPLE_ROWS = 5000


@dataclass(frozen=True)
class Recipe:
    """The features that a generated `prepare` makes from a series' own past."""

    source: str
    entity: str | None
    stacked: tuple[str, ...] = ()
    """The columns of a wide table, which become entities."""
    prices: tuple[str, ...] = ()
    """Columns that give returns; with none, the source gives lags."""
    calendar: tuple[str, ...] = ()

    @property
    def features(self) -> list[str]:
        if not self.prices:
            return [
                *(f"{self.source}_{kind}_{n}" for n in WINDOWS for kind in ("lag", "mean")),
                *self.calendar,
            ]
        kinds = [*(f"return_{n}" for n in WINDOWS), "volatility"]
        return [f"{price}_{kind}" for price in self.prices for kind in kinds]


@dataclass(frozen=True)
class Proposal:
    target: str
    features: list[str]
    entity: str | None
    classify: bool
    label: dict[str, Any] = field(default_factory=dict)
    recipe: Recipe | None = None


def propose(
    found: Survey,
    target: str | None,
    kind: str | None,
    horizon: Span | None,
    label_end: str | None,
    talk: Interview,
) -> Proposal:
    """With `kind`, `target` is the column that the label is made from."""
    frame = found.frame
    target = target and find_column(frame, target, "--target")
    columns = _usable(found, target, label_end, talk)
    if not columns:
        raise InputError("The table has no column to predict, beside its time.")
    prices = [name for name in columns if _moves_like_a_price(frame[name], found)]
    quote = next((n for known in _PRICE_NAMES for n in prices if n.casefold() == known), None)
    labels = [name for name in columns if _TARGET_NAME.fullmatch(name)]
    labels += [name for name in columns if _FUTURE_NAME.search(name) and name not in labels]
    named = labels[0] if labels else None
    wide = not (quote or named or found.entity) and _is_wide(frame[columns], prices) and found.times.is_unique
    column_named = partial(find_column, frame, role="--target")
    if wide and target is None and horizon:
        why = f"The {len(columns)} columns look like prices, so each becomes an entity of one panel."
        target = talk.choose("Column to predict", "all", "--target", why, column_named)
        if target == "all":
            source, entity = (_free(name, frame) for name in ("price", "series"))
            recipe = Recipe(source, entity, tuple(columns), (source,))
            return _labelled(recipe, kind or "forward_return", horizon, [], frame, talk)
    if target is None:
        guess = (quote if kind not in (None, "event") else None) or named or quote or columns[-1]
        why = f"The target is {guess!r}, " + ("by its name." if named or quote else "the last column.")
        target = talk.choose("Column to predict", guess, "--target", why, column_named)
    target = column_named(target)
    if doubtful := [name for name in labels if name != target]:
        talk.reasons.append(f"Left out as named like labels: {', '.join(map(repr, doubtful))}.")
    others = [name for name in columns if name != target and name not in doubtful]
    prices = [name for name in prices if name not in doubtful]
    bare = not others or (horizon and others == found.time[1:])
    if kind is None and (bare or (horizon and (target == quote or (wide and target in prices)))):
        kind = "forward_return" if target in prices else "forward_value"
    if kind is None:
        features = _without_leak(frame, target, others, talk)
        return Proposal(target, features, found.entity, _holds_classes(frame[target]))
    if not horizon:
        raise InputError(f"The label is made from the future of {target!r}, so --horizon must be above 0.")
    if not pd.api.types.is_numeric_dtype(frame[target]):
        raise InputError(f"A label and features can only be made from numbers, and {target!r} holds text.")
    if target in prices or kind in ("forward_return", "triple_barrier"):
        recipe = Recipe(target, found.entity, prices=tuple(dict.fromkeys([target, *prices])))
    else:
        recipe = Recipe(target, found.entity, calendar=_calendar(found))
    others = [name for name in others if name not in recipe.prices]
    return _labelled(recipe, kind, horizon, others, frame, talk)


def _labelled(
    recipe: Recipe, kind: str, horizon: Span, others: list[str], frame: pd.DataFrame, talk: Interview
) -> Proposal:
    label: dict[str, Any] = {"kind": kind, "column": recipe.source}
    if kind == "triple_barrier":
        # A random walk spreads with the root of the horizon.
        width = round(horizon.amount**0.5, 1) if horizon.unit == "steps" else 2
        label |= {"upper": width, "lower": width, "volatility": WINDOWS[-1]}
    made = "returns and volatility" if recipe.prices else "values and their means"
    talk.reasons.append(
        f"The label is the {kind} of {recipe.source!r} at a horizon of {horizon}; --label gives other kinds. "
        f"The features include its past {made}."
    )
    features = recipe.features if recipe.prices else [recipe.source, *recipe.features]
    classify = not kind.startswith("forward") or (
        kind == "forward_value" and _holds_classes(frame[recipe.source])
    )
    features = list(dict.fromkeys(features + others))
    return Proposal(_free("y", frame), features, recipe.entity, classify, label, recipe)


def _free(name: str, frame: pd.DataFrame) -> str:
    taken = {column.casefold() for column in frame}
    while name in taken:
        name += "_"
    return name


def _usable(found: Survey, target: str | None, label_end: str | None, talk: Interview) -> list[str]:
    kept: list[str] = []
    left_out: dict[str, list[str]] = {}
    for name in found.frame:
        if name in (found.time[0], found.entity, label_end):
            continue
        fault = None if name == target or _TARGET_NAME.fullmatch(name) else _fault(found.frame[name], found)
        if name in found.time and (name == target or found.frame[name].dtype.kind not in "iu"):
            continue
        (left_out.setdefault(fault, []) if fault else kept).append(name)
    for fault, names in left_out.items():
        talk.reasons.append(f"Left out as {fault}: {', '.join(map(repr, names))}.")
    return kept


def _fault(column: pd.Series, found: Survey) -> str | None:
    distinct = column.nunique()
    if distinct < 2:
        return "constant" if distinct else "empty"
    if holds_times(column) or column.dtype.kind == "m":
        return "further times"
    if not pd.api.types.is_numeric_dtype(column):
        return "text with too many values" if distinct > min(_MOST_CATEGORIES, len(column) / 2) else None
    if column.dtype.kind in "iu" and distinct == len(column):
        # Counters survive a few dropped rows, and any order of the rows.
        dense = int(column.max()) - int(column.min()) < 1.05 * distinct
        if dense and (column.min() in (0, 1) or abs(column.corr(pd.Series(column.index))) > 0.99):
            return "row counters"
    return None


def _moves_like_a_price(column: pd.Series, found: Survey) -> bool:
    """Whether a column is positive and wanders as a random walk does, with no pull back and no momentum."""
    if column.dtype.kind not in "iuf" or not column.min() > 0:
        return False
    if found.entity:
        owners = found.frame[found.entity]
        column = column[owners == owners.mode().iloc[0]]
    level = np.log(column.dropna().tail(_SAMPLE_ROWS).astype(float))
    change = level.diff()
    if level.nunique() < 10 or not change.std() > 0:
        return False
    return bool(level.autocorr() > 1 - max(30 / len(level), 0.03) and abs(change.autocorr()) < 0.3)


def _is_wide(frame: pd.DataFrame, prices: list[str]) -> bool:
    positive = all(column.dtype.kind == "f" and column.min() > 0 for _, column in frame.items())
    return positive and len(prices) >= max(2, 0.7 * frame.shape[1])


def _holds_classes(column: pd.Series) -> bool:
    if not pd.api.types.is_numeric_dtype(column) or column.dtype.kind == "b":
        return True
    values = column.dropna().unique()
    return len(values) <= _MOST_CLASSES and not (values % 1).any()


def _calendar(found: Survey) -> tuple[str, ...]:
    if found.times.dtype.kind != "M" or len(found.time) > 1:
        return ()
    parts = (part for part in ("hour", "day_of_week", "month") if part not in found.frame)
    return tuple(part for part in parts if getattr(found.times.dt, part).nunique() > 2)


def _without_leak(frame: pd.DataFrame, target: str, features: list[str], talk: Interview) -> list[str]:
    """Drops the columns that add up to the target exactly, as parts do to their total."""
    numbers = frame[[*features, target]].select_dtypes("number").iloc[:: max(len(frame) // _SAMPLE_ROWS, 1)]
    numbers = numbers.astype(float).replace([np.inf, -np.inf], np.nan).dropna()
    numbers = numbers.loc[:, numbers.std() > 0]
    if target not in numbers or not 1 < numbers.shape[1] < len(numbers) / 10:
        return features
    scaled = (numbers - numbers.mean()) / numbers.std()
    y = scaled.pop(target).to_numpy()
    weights = np.linalg.lstsq(scaled, y)[0]
    parts = list(scaled.columns[np.abs(weights) > 1e-6])
    if np.std(y - scaled.to_numpy() @ weights) > 1e-8 or len(parts) == len(features):
        return features
    talk.reasons.append(
        f"Left out as a leak, since they give {target!r} exactly: {', '.join(map(repr, parts))}."
    )
    return [name for name in features if name not in parts]
