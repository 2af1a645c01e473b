"""Turns the user's answers into a label, features, baselines and metrics."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from backfold.errors import InputError
from backfold.io.columns import find_column, matches
from backfold.scaffold.columns import Columns
from backfold.scaffold.feature_text import forecast_features, return_features
from backfold.scaffold.frequency import DAY, written
from backfold.scaffold.prepare_text import BASELINES, PrepareText, Series
from backfold.scaffold.prompting import Prompter, quoted_names
from backfold.scaffold.readings import has_series, is_same_row, is_stacked, only_target
from backfold.scaffold.request import ALL, GIVEN, NONE, Request
from backfold.study.spans import Span
from backfold.study.trading import Trading

_MOST_CLASSES = 5
_FLOOR = "The target is never negative, so no forecast is. If it can be, remove `floor`{}."
_CLIPS = " and each baseline's `.clip(lower=0)` in the `prepare` module"
_RETURN_KINDS = ("forward_return", "direction", "triple_barrier")


@dataclass(frozen=True)
class Proposal:
    target: str
    features: list[str]
    entity: tuple[str, ...]
    horizon: Span | None
    classify: bool
    label: dict[str, Any] = field(default_factory=dict)
    prepare: PrepareText | None = None
    market: bool = False
    baselines: list[Any] = field(default_factory=list)
    """Those that count whatever they score."""
    floor: int | None = None


def propose(request: Request, columns: Columns, prompter: Prompter) -> Proposal:
    """`request` has an answer to every question."""
    assert request.target
    for fault in dict.fromkeys(filter(None, columns.faults.values())):
        prompter.left_out(fault, [name for name, found in columns.faults.items() if found == fault])
    kept = (request.target, *columns.others(request.target))
    prompter.left_out("named like labels", [name for name in columns.labels if name not in kept])
    return (_as_it_stands if is_same_row(request) else _from_the_future)(request, columns, prompter)


def check_options(request: Request) -> None:
    """Refuses options that contradict each other."""
    kinds = (GIVEN, "forward_value", "event", *_RETURN_KINDS)
    if request.label not in (None, *kinds):
        raise InputError(f"--label takes one of {', '.join(kinds)}, and not {request.label!r}.")
    if request.horizon is not None and request.label_end is not None:
        raise InputError("Give --horizon or --label-end, not both.")
    if request.price and request.label not in (None, *_RETURN_KINDS):
        raise InputError(f"--price trades a return, so --label must be one of {', '.join(_RETURN_KINDS)}.")
    if request.price:
        trading_keys(request, "price")
    elif request.cost_bps is not None or request.rebalance:
        raise InputError("--cost-bps and --rebalance describe trades, so they need --price.")
    if (request.price or request.label not in (None, GIVEN)) and is_same_row(request):
        raise InputError("The label is made from the target's future, so --horizon must be above 0.")


def trading_keys(request: Request, price: str) -> dict[str, Any]:
    """The study's `trading`. Refuses what a run would."""
    cost = 1 if request.cost_bps is None else request.cost_bps
    keys = {"price": price, "lag": 1, "cost_bps": int(cost) if cost % 1 == 0 else cost}
    if request.rebalance:
        keys["rebalance"] = Span.parse(request.rebalance).as_written()
    Trading.checked(keys)
    return keys


def listed_columns(known: tuple[str, ...], frame: pd.DataFrame) -> list[str]:
    """The columns that --known names one by one. A column's own name may hold a comma."""
    names = [part for text in known for part in ([text] if matches(text, frame) else text.split(","))]
    names = [name for name in names if name.strip().casefold() not in ("", ALL, NONE) or name in frame]
    return list(dict.fromkeys(find_column(frame, name, "--known") for name in names))


def known_columns(request: Request, columns: Columns) -> list[str]:
    """The columns that the user knows for the row that is predicted. Refuses those that nobody can."""
    assert request.target
    profile, known = columns.profile, request.known or ()
    names = [
        name for name in listed_columns(known, profile.frame) if name not in (*profile.time, *profile.entity)
    ]
    if is_stacked(request, columns):
        if names:
            raise InputError("With --target all, every column is predicted, so none can be --known.")
        return []
    impossible = columns.made_from(request.target) | {request.target: "is that column itself"}
    for name in (name for name in names if name in impossible):
        raise InputError(
            f"{name!r} cannot be known before {request.target!r}, since it {impossible[name]}. Leave it out."
        )
    if ALL in map(str.casefold, known) and ALL not in profile.frame:
        if not is_same_row(request):
            raise InputError("Name each column that is known in advance, since the audit will not check it.")
        names = list(dict.fromkeys([*columns.not_giving_away(request.target), *names]))
    return names


def _as_it_stands(request: Request, columns: Columns, prompter: Prompter) -> Proposal:
    assert request.target
    profile, target, now = columns.profile, request.target, request.horizon == Span(0)
    if is_stacked(request, columns) or not (others := columns.others(target)):
        raise InputError(
            "No other column is left to predict from. To forecast the target from its own past, "
            "--horizon must be above 0, and --label must not be `given`."
        )
    if not now and (bounds := columns.bounds(target)):
        raise InputError(
            f"{target!r} lies between {bounds[0]!r} and {bounds[1]!r} of its own row, so it does not hold "
            "the future. Give --horizon, with --label forward_value or --price."
        )
    leaks = columns.giving_away(target) if now else columns.made_from(target)
    features = [name for name in others if name not in leaks]
    if request.known is not None and (now or request.known != (ALL,)):
        features = known_columns(request, columns)
    rest = [name for name in others if name not in features]
    prompter.left_out(f"they give {target!r} away", [name for name in rest if name in leaks])
    prompter.left_out("not known in time", [name for name in rest if name not in leaks])
    clock = [*profile.date_parts[1:], *profile.time[1:]]
    features += [name for name in clock if name != target and profile.frame[name].dtype.kind in "iu"]
    if not features:
        raise InputError(
            f"No column is known before {target!r}, so nothing is left to predict it from. "
            "To forecast it from its own past, give a --horizon above 0 and --label forward_value."
        )
    classify, baselines = _holds_classes(profile.frame[target], _MOST_CLASSES), []
    if now:
        prompter.reasons.append(f"The study estimates {target!r} from its own row. It is not a forecast.")
        series = None if classify else profile.longest_series(target)
        if series is not None and series.nunique() > 2 and series.autocorr() > 0.9:
            baselines = ["last_value"]
            prompter.reasons.append(
                f"{target!r} moves slowly, so a model must beat its last value. If you would not have that "
                "value at hand, take last_value out of `baselines`."
            )
    else:
        prompter.reasons.append(f"{target!r} is predicted as it stands, as each row's later outcome.")
    floor = None if classify else _floor(profile.frame[[target]])
    prompter.reasons += [_FLOOR.format("")] * (floor is not None)
    return Proposal(
        target, features, profile.entity, request.horizon, classify, baselines=baselines, floor=floor
    )


def _floor(targets: pd.DataFrame) -> int | None:
    return None if (targets < 0).any(axis=None) else 0


def _from_the_future(request: Request, columns: Columns, prompter: Prompter) -> Proposal:
    assert request.target
    profile, target = columns.profile, request.target
    if not has_series(columns) and request.label != "event":
        raise InputError(
            f"Many rows share a time, so {target!r} has no one later value. Name the columns that tell them "
            "apart with --entity. If each row is an event with its own outcome, give --label given."
        )
    known, series = known_columns(request, columns), _series(request, columns)
    is_close = target == only_target(columns) == columns.close
    kind = request.label or ("forward_return" if request.price or is_close else "forward_value")
    if series.classes and kind != "forward_value":
        raise InputError(f"A {kind} label is made from numbers, and {target!r} holds text.")
    others = [] if series.stacked else columns.others(target)
    market = kind in _RETURN_KINDS and (kind != "direction" or request.price or columns.like_a_price(target))
    if (
        kind == "forward_value"
        and (duration := profile.frequency.as_duration(series.horizon)) != series.horizon
    ):
        prompter.reasons.append(
            f"Some rows are missing, so the horizon is written as a duration, {duration}. A missing row "
            f"gives no forecast for {duration} later. If it stands for a count of 0, add it to the file."
        )
        series = replace(series, horizon=duration)
    classify = kind != "forward_return"
    if kind == "forward_value":
        classify = bool(series.classes) or (not series.stacked and _holds_classes(profile.frame[target], 2))
    if kind == "forward_value" and not classify:
        series = replace(series, floor=_floor(profile.frame[list(series.stacked or [target])]))
    if market:
        prices = [series.source, *filter(columns.like_a_price, others)]
        prepare = return_features(series, prices, known)
        others = [name for name in others if name not in prices]
    else:
        is_value = kind == "forward_value"
        trends = is_value and not classify and any(map(columns.trends, series.stacked or [target]))
        levels = [name for name in others if name not in known and columns.trends(name)]
        prepare = forecast_features(series, known, levels, is_value, trends)
    label: dict[str, Any] = {"kind": kind, "column": series.source}
    if kind == "triple_barrier":
        # A random walk spreads with the root of the horizon.
        width = round(series.horizon.amount**0.5, 1) if series.horizon.unit == "steps" else 2
        label |= {"upper": width, "lower": width, "volatility": 20}
    prompter.reasons += _explained(request, series, kind, known, others, columns)
    prompter.reasons += [_FLOOR.format(_CLIPS * bool(prepare.baselines))] * (series.floor is not None)
    if prepare.start:
        prompter.reasons.append(
            "The values trend, so each model learns the change from the latest value, and adds that back."
        )
    prompter.reasons += [f"The baseline {name} is {BASELINES[name]}." for name in prepare.baselines]
    if prepare.replaced:
        prompter.reasons.append(f"Used by their changes, since they trend: {quoted_names(prepare.replaced)}.")
    features = [name for name in dict.fromkeys(prepare.features + others) if name not in prepare.replaced]
    baselines = _naive_forecasts(series, prepare) if kind == "forward_value" else []
    name = _free("y", profile.frame)
    return Proposal(
        name,
        features,
        series.entity,
        series.horizon,
        classify,
        label,
        prepare,
        market,
        baselines,
        series.floor,
    )


def _series(request: Request, columns: Columns) -> Series:
    assert request.target
    profile, horizon = columns.profile, request.horizon
    horizon = Span(horizon.count(profile.times.nunique())) if horizon.unit == "share" else horizon
    if horizon.is_duration and profile.frequency.gap is None:
        raise InputError(
            f"The times are plain numbers, so --horizon must count rows, which {horizon} does not."
        )
    if is_stacked(request, columns):
        if profile.entity or any(profile.frame[name].dtype.kind not in "iuf" for name in columns.usable):
            raise InputError("--target all needs a table of numbers with one column for each series.")
        source, entity = (
            _free(name, profile.frame) for name in ("price" if request.price else "value", "series")
        )
        return Series(profile, source, (entity,), horizon, tuple(columns.usable))
    column = profile.frame[request.target]
    classes = (
        () if pd.api.types.is_numeric_dtype(column) else tuple(sorted(column.dropna().astype(str).unique()))
    )
    ties = request.label == "event"
    return Series(profile, request.target, profile.entity, horizon, classes=classes, keeps_ties=ties)


def _explained(
    request: Request, series: Series, kind: str, known: list[str], others: list[str], columns: Columns
) -> list[str]:
    span = series.profile.frequency.describe(series.horizon)
    subject = f"each of the {len(series.stacked)} columns" if series.stacked else repr(series.source)
    what = {
        "forward_value": f"the value of {subject} {span} ahead",
        "forward_return": f"the return of {subject} over the next {span}",
        "direction": f"whether {subject} is higher {span} ahead",
        "event": f"whether {subject} is above 0 within the next {span}",
        "triple_barrier": f"which barrier {subject} touches first within the next {span}",
    }
    reasons = [f"The study predicts {what[kind]}. --label gives other kinds of label."]
    if series.classes:
        reasons.append(f"Its classes are numbered from 0 in this order: {quoted_names(series.classes)}.")
    if series.drops_repeats:
        reasons.append(
            f"{series.profile.repeats:,} rows repeat an earlier row's time. One row of each time is kept."
        )
    if request.price:
        often = f"every {request.rebalance}" if request.rebalance else "at every step"
        costs = " Set `cost_bps` to your own costs." * (request.cost_bps is None)
        reasons.append(
            f"The predictions are traded {often}. A long position gains as the price rises.{costs}"
        )
    elif not request.label and not series.stacked and columns.like_a_price(series.source):
        reasons.append("Nothing is traded. If it is a price that you would trade, give --price.")
    if known:
        reasons.append(
            f"Known in advance, and so read at the time that is forecast: {quoted_names(known)}. For "
            f"`predict`, add rows that hold these for {span} more, and leave {subject} empty in them."
        )
    if rest := [name for name in others if name not in known]:
        reasons.append(f"Used only as they stood when the forecast was made: {quoted_names(rest)}.")
    return reasons


def _naive_forecasts(series: Series, prepare: PrepareText) -> list[Any]:
    frequency = series.profile.frequency
    # Last year's day is a poor guide, which `auto` still tries.
    seasons = [one for one in frequency.seasons if one <= 7 * DAY or one == frequency.seasons[0]]
    names = ["1Y" if frequency.months else written(one) for one in seasons if frequency.exact]
    return ["last_value", *({"seasonal": name} for name in names), *prepare.baselines]


def _free(name: str, frame: pd.DataFrame) -> str:
    taken = {column.casefold() for column in frame}
    while name in taken:
        name += "_"
    return name


def _holds_classes(column: pd.Series, most: int) -> bool:
    if not pd.api.types.is_numeric_dtype(column) or column.dtype.kind == "b":
        return True
    values = column.dropna().unique()
    return len(values) <= most and not (values % 1).any()
