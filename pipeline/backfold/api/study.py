"""Runs a study, from a file or from Python objects."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backfold.api.result import Result
from backfold.api.splitters import CPCV, SHARED_KEYS, Splitter, agreed, same_values
from backfold.cluster.forkserver import warm_up
from backfold.cluster.progress import visible_progress
from backfold.data.reading import as_frame
from backfold.errors import InputError
from backfold.stages.comparing import compare_schemes
from backfold.stages.loading import load
from backfold.stages.previewing import Preview, preview
from backfold.stages.running import run_study
from backfold.study.cluster import Unspecified
from backfold.study.loading import load_study, with_cluster
from backfold.study.spec import Data, StudySpec


class Study:
    """A validated study: from its file, or from a mapping with the file's keys.

    `data` is a pandas, Polars or Arrow table that stands in for `data.path`.
    """

    def __init__(self, source: str | Path | Mapping[str, Any], data: Any = None) -> None:
        self.spec = StudySpec.checked(dict(source)) if isinstance(source, Mapping) else load_study(source)
        self._data = data

    def plan(self, estimate: int | None = None) -> Preview:
        """The folds, the paths, and the fits that are needed and reusable. Fits nothing.

        With `estimate`, a number of workers, it makes a few sample fits to foretell time and memory.
        """
        return preview(load(self.spec, self._data), estimate)

    def run(
        self,
        out: str | Path | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        open_sealed: bool = False,
        refit: bool = False,
        progress: bool = False,
    ) -> Result:
        """Runs it, and with `out` writes the run's folder. `workers=0` fits in this process.

        `refit` discards the stored fits: use it after a change in something that `fit` reads by itself.
        """
        folder = None if out is None else Path(out).absolute()
        study = self._on(workers, scheduler)
        shown = visible_progress() if progress else None
        run = run_study(study, folder, self._data, open_sealed, shown, refit).run
        return Result(run.summary, run.tables, folder, own=True)

    def compare(self, *, workers: int | None = None, scheduler: str | None = None) -> pd.DataFrame:
        """The study's best candidate under every scheme, beside shuffled k-fold."""
        return compare_schemes(load(self._on(workers, scheduler), self._data))

    def _on(self, workers: int | None, scheduler: str | None) -> StudySpec:
        study = with_cluster(self.spec, workers, scheduler)
        if not study.cluster.changed():
            return study.model_copy(update={"cluster": Unspecified()})
        if study.cluster.is_local:
            warm_up()
        return study


def backtest(
    data: Any,
    models: Any,
    cv: Splitter | None = None,
    *,
    time: str | tuple[str, str] | None = None,
    target: str,
    horizon: Any = None,
    grid: Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]] | None = None,
    random: Mapping[str, Any] | None = None,
    prepare: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
    store: str | Path | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    open_sealed: bool = False,
    refit: bool = False,
    progress: bool = False,
    **keys: Any,
) -> Result:
    """Backtests estimators on a table or file.

    `models` is one estimator, with `grid` or `random`; or a mapping from names to estimators,
    (estimator, grid) pairs or {"estimator": ..., "random": ...}. `cv` defaults to `CPCV(6, 2)`.
    `keys` are any other keys of the study file or of its `data` section, such as `entity`, `label_end`,
    `features`, `weight`, `metrics`, `trading`, `checks` and `seed`. Nothing is stored without `store`.
    `time`, `horizon`, `label_end`, `entity` and `seed` may be given to `cv` instead.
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
        models = {type(last).__name__: {"estimator": models, "grid": grid or {}, "random": random}}
    elif grid or random:
        raise InputError("With several models, give each its own grid: {name: (estimator, grid)}.")
    is_file = isinstance(data, str | Path)
    keys |= {"time": time, "horizon": horizon}
    for key in SHARED_KEYS:
        called, own = keys.pop(key, None), getattr(cv, key)
        if np.ndim(own) and not (key == "time" and isinstance(own, tuple) and len(own) == 2):
            own = _column_holding(own, key, called, None if is_file else as_frame(data))
        if (value := agreed(key, own, called, "the splitter and the call")) is not None:
            keys[key] = value
    columns = {key: keys.pop(key) for key in list(keys) if key in Data.model_fields}
    section = {"path": str(data) if is_file else None, "target": target}
    study = {
        "data": section | {"prepare": prepare} | columns,
        "split": cv.scheme,
        "models": {name: _model(model) for name, model in models.items()},
        "store": store and str(store),
        **keys,
    }
    return Study(study, None if is_file else data).run(
        out, workers=workers, scheduler=scheduler, open_sealed=open_sealed, refit=refit, progress=progress
    )


def _column_holding(values: Any, key: str, called: Any, frame: pd.DataFrame | None) -> str:
    """A study takes its roles from columns, so values on a splitter must be those of one."""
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
        return {"estimator": given[0], "grid": given[1]}
    return given if isinstance(given, Mapping) else {"estimator": given}
