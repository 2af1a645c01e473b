"""Gives the rows' times to each `predict` or `transform` that asks for them, at any depth of a model."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Any

import pandas as pd

from backfold.data.timeline import Timeline
from backfold.fitting.traits import asks_for_times, has_timed_function, timed_methods
from backfold.study.estimators import estimators_in

# Threads may share a saved model, whose methods are replaced for the length of a call.
_replacing = threading.RLock()


def row_times(timeline: Timeline, features: Any) -> pd.DataFrame:
    """Each row's `time` and, if there is one, `entity`. A label's end lies in the row's future.

    It has the index of the features, by which pandas would align the two.
    """
    frame = pd.DataFrame({"time": timeline.clock.times(timeline.time)})
    if timeline.entity is not None:
        frame["entity"] = pd.Index(timeline.entities)[timeline.entity]
    if isinstance(features, pd.DataFrame | pd.Series):
        frame.index = features.index.set_names([None] * features.index.nlevels)
    return frame


def times_given(model: Any, timeline: Timeline, nested: bool = True) -> AbstractContextManager[None]:
    """Inside it, a method that asks gets the times whenever it is called on as many rows.

    Meta-estimators pass no keyword on to their parts, so the parts' own methods are replaced.
    """
    if not asks_for_times(model):
        return nullcontext()
    return _replaced(_fitted_parts(model, {}).values() if nested else [model], timeline)


def _fitted_parts(model: Any, found: dict[int, Any]) -> dict[int, Any]:
    found[id(model)] = model
    for part in estimators_in(getattr(model, "__dict__", {}).values()):
        if id(part) not in found:
            _fitted_parts(part, found)
    return found


@contextmanager
def _replaced(parts: Iterable[Any], timeline: Timeline) -> Iterator[None]:
    asking = [(part, name) for part in parts for name in timed_methods(part)]
    with _replacing if asking else nullcontext():
        for part, name in asking:
            method = _passing_on(part) if has_timed_function(part) else getattr(part, name)
            vars(part)[name] = _with_times(method, timeline)
        try:
            yield
        finally:
            for part, name in asking:
                vars(part).pop(name, None)


def _passing_on(transformer: Any) -> Callable[..., Any]:
    """A FunctionTransformer's `transform`, which hands its keywords to the function."""
    transform, own = transformer.transform, transformer.kw_args

    def passing(X: Any, **params: Any) -> Any:
        transformer.kw_args = (own or {}) | params
        try:
            return transform(X)
        finally:
            transformer.kw_args = own

    return passing


def _with_times(method: Callable[..., Any], timeline: Timeline) -> Callable[..., Any]:
    @wraps(method)
    def timed(X: Any, *args: Any, **params: Any) -> Any:
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        if rows == len(timeline) and not args and params.get("intervals") is None:
            params["intervals"] = row_times(timeline, X)
        return method(X, *args, **params)

    return timed
