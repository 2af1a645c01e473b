"""From a study's entry for a metric to its formula. Sample calls settle what the entry leaves open."""

import re
import warnings
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.metrics.registry import is_built_in
from backfold.metrics.sample_calls import SampleCalls
from backfold.metrics.user_function import UserFunction
from backfold.private_apis import scorer_parts
from backfold.study.metrics import UserMetric
from backfold.usercode.modules import import_function


def user_function(
    entry: UserMetric, table: Table, folder: Path, selects: bool, taken: Collection[str]
) -> tuple[UserFunction, list[str]]:
    """With what the summary should say of it. `taken` are the names of the study's other functions."""
    own, stated = _unwrapped(entry, table, folder)
    with warnings.catch_warnings(action="ignore"):
        calls = SampleCalls(own, table)
        found, notes = calls.greater_is_better(), []
        greater = found if stated is None else stated
        if greater is None:
            raise InputError(
                f"Say whether a greater value of the metric {own.name} is better: write "
                "{function: ..., greater_is_better: true}, or false for a loss."
            )
        better = "higher" if greater else "lower"
        if stated is None:
            notes.append(
                f"A {better} value of {own.name} was taken to be better, since a perfect forecast scores "
                f"{better} than a random one. Set `greater_is_better` to say so yourself."
            )
        elif found is not None and found != greater:
            doubt = (
                f"The metric {own.name} is declared better when {better}, yet a random forecast then beats a "
            )
            if entry.greater_is_better is None:
                raise InputError(
                    f"{doubt}perfect one. Give make_scorer greater_is_better={found}. If it is right, "
                    f'write {{"function": scorer, "greater_is_better": {greater}}}.'
                )
            notes.append(f"{doubt}perfect one. Check `greater_is_better`.")
        total = calls.is_total() if entry.total is None else entry.total
        calls.check_ranks_only()
        if selects:
            calls.check_baseline()
    unit = "step" if own.response_method == "net_returns" else "row"
    name = f"{'neg_' * (not greater)}{own.name}{f'_per_{unit}' * total}"
    name += "_custom" * is_built_in(name)
    if name in taken:
        raise InputError(
            f"Two metrics are named {name}. Give one another, as in {{function: ..., name: NAME}}."
        )
    if total:
        size = (
            "time steps" if unit == "step" else "rows" if calls.weight is None else "rows, by their weights"
        )
        notes.append(
            f"{own.name} is a total, so each score is divided by its number of {size}. "
            "Periods of different lengths then compare."
        )
    return replace(own, name=name, greater_is_better=greater, total=total), notes


def _unwrapped(entry: UserMetric, table: Table, folder: Path) -> tuple[UserFunction, bool | None]:
    """With the direction, if the entry or its `make_scorer` object states one."""
    function, stated, params = import_function(entry.function, folder), entry.greater_is_better, entry.params
    methods: Any = entry.response_method or "predict"
    if parts := scorer_parts(function):
        function, sign, given, own_methods = parts
        if stated not in (None, sign > 0):
            raise InputError(f"metrics: `greater_is_better` contradicts {entry.function}. State it once.")
        stated, params, methods = sign > 0, given | params, entry.response_method or own_methods
    inner = function.func if isinstance(function, partial) else function
    called = getattr(inner, "__name__", type(inner).__name__)
    name = entry.name or (
        "metric" if called == "<lambda>" else re.sub(r"\W+", "_", called).strip("_") or "metric"
    )
    # Of several methods, scikit-learn takes the first that a model has. All have a decision score.
    method: Any = methods if isinstance(methods, str) else methods[0]
    if method not in ("predict", "net_returns") and table.classes is None:
        raise InputError(f"The metric {name} asks for {method}, which only classifiers have. Remove that.")
    if method not in ("predict", "predict_proba", "decision_function", "net_returns"):
        raise InputError(
            f"The metric {name} asks for {method}. Use predict_proba, and take what you need of it."
        )
    accepted = _parameters(function)
    weighted = method != "net_returns" and (table.weight is not None or table.by_uniqueness)
    _check_signature(name, accepted, entry.columns, weighted)
    default = getattr(accepted.get("pos_label"), "default", None)
    label = entry.pos_label if entry.pos_label is not None else params.get("pos_label")
    if label is not None and "pos_label" in accepted:
        params = params | {"pos_label": label}
    elif label is not None and "pos_label" not in params and method == "predict":
        raise InputError(
            f"The metric {name} has no `pos_label` argument and reads no probability. Remove the key."
        )
    label = default if label is None and default is not Parameter.empty else label
    positive, classes = 1, table.classes
    if label is not None and classes is not None and len(classes) == 2:
        if label not in classes.tolist():
            raise InputError(
                f"The metric {name} has the pos_label {label!r}, which is neither of the classes "
                f"{classes.tolist()}. Set `pos_label` to one of them."
            )
        positive = classes.tolist().index(label)
    return UserFunction(name, function, method, entry.columns, params, classes, positive), stated


def _parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    try:
        return dict(signature(function).parameters)
    except (TypeError, ValueError):
        return {"keywords": Parameter("keywords", Parameter.VAR_KEYWORD)}


def _check_signature(
    name: str, accepted: dict[str, Parameter], columns: tuple[str, ...], weighted: bool
) -> None:
    if list(accepted)[1:3] in (["X", "y"], ["X", "y_true"]):
        raise InputError(f"The metric {name} takes a model and its features. It must take (y_true, y_pred).")
    if any(one.kind == one.VAR_KEYWORD for one in accepted.values()):
        return
    if weighted and "sample_weight" not in accepted:
        raise InputError(
            f"The rows have weights, so the metric {name} needs a `sample_weight` argument. Add it."
        )
    if lacking := [column for column in columns if column not in accepted]:
        raise InputError(
            f"The metric {name} gets the column {lacking[0]!r} by its name, and has no such argument. "
            "Add it, or take **columns."
        )
