"""Runs a study that is given as Python objects."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from backfold.api.keywords import Length, StudyKeys, show_keywords
from backfold.api.result import Result
from backfold.api.splitters import CPCV, SHARED_KEYS, Splitter, agreed, same_values
from backfold.api.study import Study
from backfold.data.intervals import names_columns
from backfold.errors import InputError
from backfold.io.reading import as_frame
from backfold.study.spec import Data, StudySpec

if TYPE_CHECKING:
    from distributed import Client


@show_keywords(Data, StudySpec)
def backtest(
    data: Any,
    models: Any,
    cv: Splitter | None = None,
    *,
    time: str | tuple[str, str] | None = None,
    target: str,
    horizon: Length | None = None,
    grid: Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]] | None = None,
    random: Mapping[str, Any] | None = None,
    prepare: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
    store: str | Path | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,
    open_sealed: bool = False,
    refit: bool = False,
    progress: bool = False,
    **keys: Unpack[StudyKeys],
) -> Result:
    """Backtests estimators on a table or file.

    Parameters
    ----------
    data : pandas, Polars or Arrow table, or path
    models : estimator or mapping
        One estimator, with `grid` or `random`; or names mapped to estimators, (estimator, grid) pairs or
        {"estimator": ..., "random": ...}. A function of the table may stand for an estimator, and
        {"column": NAME} takes predictions that were made elsewhere.
    cv : splitter, default=CPCV(6, 2)
        It may hold `time`, `horizon`, `label_end`, `entity` and `seed` in place of this call.
    time, target, entity, label_end, weight, features : str, or for `features` and a compound `entity` a list
        The columns' roles. `features` defaults to every column that has no other.
    horizon : int or str
        How far past its row's time a label looks, such as 5 or "3D". This or `label_end` is needed.
    baselines : list, default=["auto"]
        What skill has to beat: built-in baselines, such as {"seasonal": 7}, and names of models.
    metrics : list
        Names such as "mae", functions of (y_true, y_pred), `make_scorer` objects, or mappings such as
        {"pinball": 0.9} and {"function": cost, "columns": ["amount"]}. The first one selects.
    segments : list of str
        Columns, or calendar parts such as "weekday", for `result.segments`: the lead in each of their values.
    store, out : path
        Where to keep finished fits, and where to write the run. Without them nothing is written.
    workers, scheduler : int, str
        The number of local workers (0 fits in this process), or the address of a Dask scheduler.
    client : distributed.Client
        A running Dask client, in place of those two. It stays open.
    open_sealed, refit, progress : bool
        Whether to score the sealed period, to discard the stored fits, and to show progress.
    prepare, label, trading, checks, ...
        The other keys of the study file and of its `data` section, as they are there.
    """
    if cv is not None and "split" in keys:
        raise InputError("`cv` and `split` both give the scheme. Give it once.")
    cv = CPCV() if cv is None else cv
    if not isinstance(cv, Splitter):
        raise InputError(
            f"`cv` must be one of backfold's splitters, such as CPCV(6, 2), not {type(cv).__name__}: "
            "others cannot be purged. `audit_splitter` checks a splitter of your own."
        )
    if not isinstance(models, Mapping):
        last = models.steps[-1][1] if hasattr(models, "steps") else models
        name = getattr(last, "__name__", type(last).__name__)
        models = {name: _model(models) | {"grid": grid or {}, "random": random}}
    elif grid or random:
        raise InputError("With several models, give each its own grid: {name: (estimator, grid)}.")
    is_file = isinstance(data, str | Path)
    given: dict[str, Any] = {**keys, "time": time, "horizon": horizon}
    for key in SHARED_KEYS:
        called, own = given.pop(key, None), getattr(cv, key)
        if np.ndim(own) and not (key == "time" and isinstance(own, tuple) and len(own) == 2):
            own = _column_holding(own, key, called, None if is_file else as_frame(data))
        if (value := agreed(key, own, called, "the splitter and the call")) is not None:
            given[key] = value
    columns = {key: given.pop(key) for key in list(given) if key in Data.model_fields}
    study = {
        "data": {"path": str(data) if is_file else None, "target": target, "prepare": prepare, **columns},
        "split": cv.scheme,
        "models": {name: _model(model) for name, model in models.items()},
        "store": store and str(store),
        **given,
    }
    return Study(study, None if is_file else data).run(
        out,
        workers=workers,
        scheduler=scheduler,
        client=client,
        open_sealed=open_sealed,
        refit=refit,
        progress=progress,
    )


def _column_holding(values: Any, key: str, called: Any, frame: pd.DataFrame | None) -> Any:
    """A study takes its roles from columns, so values on a splitter must be those of one."""
    if key == "entity" and isinstance(values, pd.DataFrame):
        return [_column_holding(column, key, name, frame) for name, column in values.items()]
    if (
        key == "entity"
        and isinstance(values, list | tuple)
        and (frame is None or names_columns(values, frame.columns, len(frame)))
    ):
        return values
    if frame is not None:
        for name in frame if called is None else [called]:
            if isinstance(name, str) and name in frame and same_values(frame[name], values):
                return name
    column = "a column" if called is None else f"the column {called!r}"
    raise InputError(
        f"The splitter's `{key}` has values that cannot be matched with {column} of the table. "
        f"Put them in the table, and give `{key}` once, as that column's name."
    )


def _model(given: Any) -> Any:
    if isinstance(given, tuple) and len(given) == 2:
        return {**_model(given[0]), "grid": given[1]}
    if isinstance(given, Mapping):
        return given
    return {"function" if callable(given) and not hasattr(given, "fit") else "estimator": given}
