"""Proposes what a new study predicts, and from what."""

import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from backfold.audit.linear_combinations import LeastSquares
from backfold.data.entities import entity_of
from backfold.errors import InputError
from backfold.io.reading import find_column
from backfold.scaffold.profiling import Profile, Prompter, holds_times
from backfold.study.spans import Span

WINDOWS = (1, 5, 20)
_TARGET_NAME = re.compile(r"y|target|label|class|outcome", re.IGNORECASE)
_FUTURE_NAME = re.compile(r"(?:^|[\W_])(?:future|fwd|next|target|label)(?:$|[\W\d_])", re.IGNORECASE)
_PRICE_NAMES = ("adj close", "adj_close", "adjusted_close", "close", "close/last", "price", "last", "mid")
_MOST_CATEGORIES = 100
_MOST_CLASSES = 5
_SAMPLE_ROWS = 5000


@dataclass(frozen=True)
class FeatureSpec:
    """The features that a generated `prepare` makes from a series' own past."""

    source: str
    entity: tuple[str, ...]
    stacked: tuple[str, ...] = ()
    """The columns of a wide table, which become entities."""
    prices: tuple[str, ...] = ()
    """Columns that give returns; with none, the source gives lags."""
    calendar: tuple[str, ...] = ()

    @property
    def features(self) -> list[str]:
        if not self.prices:
            past = [f"{self.source}_{kind}_{n}" for n in WINDOWS for kind in ("lag", "mean")]
            return [*past, *self.calendar]
        kinds = [*(f"return_{n}" for n in WINDOWS), "volatility"]
        return [f"{price}_{kind}" for price in self.prices for kind in kinds]


@dataclass(frozen=True)
class Proposal:
    target: str
    features: list[str]
    entity: tuple[str, ...]
    classify: bool
    label: dict[str, Any] = field(default_factory=dict)
    feature_spec: FeatureSpec | None = None


def propose(
    profile: Profile,
    target: str | None,
    kind: str | None,
    horizon: Span | None,
    label_end: str | None,
    prompter: Prompter,
) -> Proposal:
    """With `kind`, `target` is the column that the label is made from."""
    frame = profile.frame
    target = target and find_column(frame, target, "--target")
    columns = _usable(profile, target, label_end, prompter)
    if not columns:
        raise InputError("The table has no column to predict, beside its time.")
    prices = [name for name in columns if _moves_like_a_price(frame[name], profile)]
    quote = next((n for known in _PRICE_NAMES for n in prices if n.casefold() == known), None)
    labels = [name for name in columns if _TARGET_NAME.fullmatch(name)]
    labels += [name for name in columns if _FUTURE_NAME.search(name) and name not in labels]
    named = labels[0] if labels else None
    one_row_a_time = not profile.entity and profile.times.is_unique
    wide = one_row_a_time and not (quote or named) and _is_wide(frame[columns], prices)
    column_named = partial(find_column, frame, role="--target")
    if wide and target is None and horizon:
        why = f"The {len(columns)} columns look like prices, so each becomes an entity of one panel."
        target = prompter.choose("Column to predict", "all", "--target", why, column_named)
        if target == "all":
            source, entity = (_free(name, frame) for name in ("price", "series"))
            spec = FeatureSpec(source, (entity,), tuple(columns), (source,))
            return _labelled(spec, kind or "forward_return", horizon, [], frame, prompter)
    if target is None:
        guess = (quote if kind not in (None, "event") else None) or named or quote or columns[-1]
        why = f"The target is {guess!r}, " + ("by its name." if named or quote else "the last column.")
        target = prompter.choose("Column to predict", guess, "--target", why, column_named)
    target = column_named(target)
    if doubtful := [name for name in labels if name != target]:
        prompter.reasons.append(_left_out("named like labels", doubtful))
    others = [name for name in columns if name != target and name not in doubtful]
    prices = [name for name in prices if name not in doubtful]
    bare = not others or (horizon and others == profile.time[1:])
    if kind is None and (bare or (horizon and (target == quote or (wide and target in prices)))):
        kind = "forward_return" if target in prices else "forward_value"
    if kind is None:
        features = _without_leak(frame, target, others, prompter)
        return Proposal(target, features, profile.entity, _holds_classes(frame[target]))
    if not horizon:
        raise InputError(f"The label is made from the future of {target!r}, so --horizon must be above 0.")
    if not pd.api.types.is_numeric_dtype(frame[target]):
        raise InputError(f"A label and features can only be made from numbers, and {target!r} holds text.")
    if target in prices or kind in ("forward_return", "triple_barrier"):
        spec = FeatureSpec(target, profile.entity, prices=tuple(dict.fromkeys([target, *prices])))
    else:
        spec = FeatureSpec(target, profile.entity, calendar=_calendar(profile))
    others = [name for name in others if name not in spec.prices]
    return _labelled(spec, kind, horizon, others, frame, prompter)


def _labelled(
    spec: FeatureSpec, kind: str, horizon: Span, others: list[str], frame: pd.DataFrame, prompter: Prompter
) -> Proposal:
    label: dict[str, Any] = {"kind": kind, "column": spec.source}
    if kind == "triple_barrier":
        # A random walk spreads with the root of the horizon.
        width = round(horizon.amount**0.5, 1) if horizon.unit == "steps" else 2
        label |= {"upper": width, "lower": width, "volatility": WINDOWS[-1]}
    made = "returns and volatility" if spec.prices else "values and their means"
    prompter.reasons.append(
        f"The label is the {kind} of {spec.source!r} at a horizon of {horizon}; --label gives other kinds. "
        f"The features include its past {made}."
    )
    features = spec.features if spec.prices else [spec.source, *spec.features]
    classify = _holds_classes(frame[spec.source]) if kind == "forward_value" else kind != "forward_return"
    features = list(dict.fromkeys(features + others))
    return Proposal(_free("y", frame), features, spec.entity, classify, label, spec)


def _free(name: str, frame: pd.DataFrame) -> str:
    taken = {column.casefold() for column in frame}
    while name in taken:
        name += "_"
    return name


def _usable(profile: Profile, target: str | None, label_end: str | None, prompter: Prompter) -> list[str]:
    kept: list[str] = []
    left_out: dict[str, list[str]] = {}
    for name, column in profile.frame.items():
        if name in (profile.time[0], *profile.entity, label_end):
            continue
        fault = None if name == target or _TARGET_NAME.fullmatch(name) else _fault(column, profile)
        if name in profile.time and (name == target or column.dtype.kind not in "iu"):
            continue
        (left_out.setdefault(fault, []) if fault else kept).append(name)
    prompter.reasons += [_left_out(fault, names) for fault, names in left_out.items()]
    return kept


def _left_out(why: str, names: list[str]) -> str:
    return f"Left out as {why}: {', '.join(map(repr, names))}."


def _fault(column: pd.Series, profile: Profile) -> str | None:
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


def _moves_like_a_price(column: pd.Series, profile: Profile) -> bool:
    """Whether a column is positive and wanders as a random walk does, with no reversion and no momentum."""
    if column.dtype.kind not in "iuf" or not column.min() > 0:
        return False
    if (owners := entity_of(profile.frame, profile.entity)) is not None:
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


def _calendar(profile: Profile) -> tuple[str, ...]:
    if profile.times.dtype.kind != "M" or len(profile.time) > 1:
        return ()
    parts = (part for part in ("hour", "day_of_week", "month") if part not in profile.frame)
    return tuple(part for part in parts if getattr(profile.times.dt, part).nunique() > 2)


def _without_leak(frame: pd.DataFrame, target: str, features: list[str], prompter: Prompter) -> list[str]:
    """Drops the columns that add up to the target exactly, as parts do to their total."""
    numbers = frame[[*features, target]].select_dtypes("number").iloc[:: max(len(frame) // _SAMPLE_ROWS, 1)]
    numbers = numbers.astype(float).replace([np.inf, -np.inf], np.nan).dropna()
    numbers = numbers.loc[:, numbers.std() > 0]
    if target not in numbers or not 1 < numbers.shape[1] < len(numbers) / 10:
        return features
    y = numbers.pop(target).to_numpy()
    fit = LeastSquares(numbers.to_numpy(), y, np.ones(numbers.shape[1], bool))
    if not 0 < len(parts := list(numbers.columns[fit.exact_terms()])) < len(features):
        return features
    prompter.reasons.append(_left_out(f"a leak, since they give {target!r} exactly", parts))
    return [name for name in features if name not in parts]
