"""Runs a study that is given as Python objects."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from backfold.api.base_splitter import SHARED_KEYS, Splitter, agreed, same_values
from backfold.api.calling import public_call
from backfold.api.keywords import Length, StudyKeys, show_keywords
from backfold.api.result import Result
from backfold.api.splitters import CPCV
from backfold.api.study import Study
from backfold.data.intervals import names_columns
from backfold.errors import InputError
from backfold.io.reading import as_frame
from backfold.study.spec import Data, StudySpec

if TYPE_CHECKING:
    from distributed import Client


@show_keywords(Data, StudySpec)
@public_call()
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
    """Backtests one or more models on a table, and says whether they have skill.

    Keywords that are also keys of the study file take the same values as there.

    Parameters
    ----------
    data : DataFrame, Polars or Arrow table, str or Path
        The table, or the path or URL of its file. The rows may come in any order.
    models : estimator, callable or mapping
        One scikit-learn-compatible estimator, or names mapped to estimators, to (estimator, grid) pairs or
        to ``{"estimator": ..., "random": ...}``. A function of the table may stand for an estimator, and
        ``{"column": NAME}`` takes predictions that were made elsewhere.
    cv : splitter, default=CPCV(6, 2)
        One of backfold's splitters. It may hold `time`, `horizon`, `label_end`, `entity` and `seed` in
        place of this call.
    time : str or tuple of (str, str)
        The time column, or a date column and a time-of-day column.
    target : str
        The column to predict. With `label`, it names the column that is made.
    horizon : int or str, optional
        How far past its row's time a label looks, such as 5 or "3D". This or `label_end` is needed.
    grid : mapping or list of mappings, optional
        For a single model, each parameter's name with the values to try.
    random : mapping, optional
        For a single model, a random search: ``{"samples": 30, "params": {...}}``.
    prepare : callable, optional
        A function from DataFrame to DataFrame that makes features. It gets the rows in time order.
    store : str or Path, optional
        The folder or URL that keeps finished fits and the ledger. Without it, nothing is kept.
    out : str or Path, optional
        The folder to write the run to. Without it, no folder is written.
    workers : int, optional
        The number of local workers. With 0, the fits are made in this process.
    scheduler : str, optional
        The address of a Dask scheduler to fit on.
    client : distributed.Client, optional
        A running Dask client, in place of `workers` and `scheduler`. It stays open.
    open_sealed : bool, default=False
        Whether to score the sealed period.
    refit : bool, default=False
        Whether to discard the stored fits, as you must after a change in a file that `fit` reads.
    progress : bool, default=False
        Whether to show progress.

    Returns
    -------
    Result
        The verdict, the scores, the predictions and the selected model.

    Other Parameters
    ----------------
    entity : str or list of str, optional
        The column or columns that say whose a row is, in a panel.
    label : mapping, optional
        Makes the target from a column's future, as in ``{"kind": "forward_return", "column": "close"}``.
    label_end : str, optional
        The column with the time at which each label is known.
    features : list of str, optional
        The columns to predict from. The default is every column that has no other role.
    floor : float, optional
        The least value that the target can take, such as 0 for counts. Lower forecasts are raised to it.
    weight : str, optional
        A column of row weights for the fit and the score, or "uniqueness".
    half_life : int or str, optional
        The span over which a training row's weight halves as it gets older.
    universe : str, optional
        A column that marks the rows which may be trained on, scored and traded.
    cleared : list of str, default=()
        Features that are truly known at their row's time, and that the audit must not call a leak.
    read : mapping, optional
        Options for reading the file.
    name : str, optional
        The study's name in the report and the ledger.
    split : mapping, optional
        The scheme as a study file gives it, in place of `cv`.
    search : {"grid", "race"}, default="grid"
        A race stops fitting the candidates that cannot win.
    baselines : str or list, default="auto"
        What skill has to beat: built-in baselines, such as ``{"seasonal": 7}``, and names of models.
    metrics : str, callable, mapping or list of these, optional
        Names such as "mae", functions of (y_true, y_pred), `make_scorer` objects, or mappings such as
        ``{"pinball": 0.9}`` and ``{"function": cost, "columns": ["amount"]}``. The first one selects.
        The default is "r2" for values, "roc_auc" for two classes and "accuracy" for more.
    segments : str or list of str, default=()
        Columns, or calendar parts such as "weekday", whose values are scored apart in `result.segments`.
    trading : mapping, optional
        How to trade the predictions, as in ``{"price": "close", "cost_bps": 5}``.
    checks : str or list of str, default=("shuffled", "walk_forward")
        The further tests to run.
    permutations : int, default=99
        The number of reruns in the `permutation` check.
    sharing : bool, default=True
        Whether candidates may share work. If False, each is cloned and fitted by itself.
    deploy : bool, default=True
        Whether to refit the winner on the latest rows, for `Result.predict`.
    schedule : mapping, optional
        What scheduled runs predict and keep.
    cluster : mapping, optional
        The settings of the workers.
    store_limit : int or str, default="2GB"
        The size that the stored fits are pruned to.
    seed : int, default=0
        The seed of every estimator that has none, and of backfold's own random choices.

    Raises
    ------
    InputError
        If the arguments or the data are at fault.

    Examples
    --------
    >>> import backfold as bf
    >>> from sklearn.linear_model import Ridge
    >>> table = bf.make_regression(400, signal=0.5)
    >>> result = bf.backtest(
    ...     table, Ridge(), grid={"alpha": [1, 1e4]}, time="time", target="y", horizon=1, workers=0
    ... )
    >>> result.verdict
    'skill'
    >>> result.summary["winner"]["params"]
    '{"alpha": 1}'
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
