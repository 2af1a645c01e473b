"""Runs a study from its file, or from a mapping with the file's keys."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from backfold.api.calling import public_call
from backfold.api.result import Result
from backfold.cluster.progress import visible_progress
from backfold.errors import InputError
from backfold.run.comparing import compare_schemes
from backfold.run.deferred_model import DeferredModel
from backfold.run.previewing import Preview, preview
from backfold.run.state import Run
from backfold.run.steps import complete
from backfold.study.cluster import OfClient, Unspecified
from backfold.study.loading import load_study, with_cluster
from backfold.study.spec import StudySpec

if TYPE_CHECKING:
    from distributed import Client


class Study:
    """A validated study, which you can plan, run or compare across schemes.

    Parameters
    ----------
    source : str, Path or mapping
        The study file, or a mapping with its keys.
    data : DataFrame, Polars or Arrow table, optional
        A table that stands in for the study's `data.path`.

    Attributes
    ----------
    spec : StudySpec
        The study's keys, with their defaults filled in.

    Examples
    --------
    >>> import backfold as bf
    >>> keys = {
    ...     "data": {"time": "time", "target": "y", "horizon": 1},
    ...     "models": {"ridge": {"steps": [{"class": "sklearn.linear_model.Ridge"}]}},
    ...     "store": None,
    ... }
    >>> plan = bf.Study(keys, bf.make_regression(400)).plan()
    >>> plan.summary["splits"], plan.summary["paths"]
    (15, 5)
    """

    @public_call()
    def __init__(self, source: str | Path | Mapping[str, Any], data: Any = None) -> None:
        self.spec = StudySpec.checked(dict(source)) if isinstance(source, Mapping) else load_study(source)
        self._data = data

    @public_call()
    def plan(self, estimate: int | None = None) -> Preview:
        """Cuts the splits, audits the data and counts the fits, without running the study.

        Parameters
        ----------
        estimate : int, optional
            A number of workers. With it, a few sample fits are made to estimate the time and memory needed.

        Returns
        -------
        Preview
            Its `summary` counts the `splits`, `paths`, `candidates` and `fits`. Its `groups`, `splits` and
            `paths` are DataFrames, and `findings` lists what the audit found.
        """
        return preview(self.spec, self._data, estimate)

    @public_call()
    def run(
        self,
        out: str | Path | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        client: "Client | None" = None,
        open_sealed: bool = False,
        refit: bool = False,
        progress: bool = False,
    ) -> Result:
        """Runs the study.

        Parameters
        ----------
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
        """
        folder = None if out is None else Path(out).absolute()
        study = self._on(workers, scheduler, client)
        shown = visible_progress() if progress else None
        run = Run(study, folder, self._data, open_sealed=open_sealed, refit=refit, progress=shown)
        saved = complete(run)
        deferred = DeferredModel(run) if folder is None and study.deploy else None
        return Result(saved.summary, saved.tables, folder, own=True, deferred=deferred)

    @public_call()
    def compare(
        self, *, workers: int | None = None, scheduler: str | None = None, client: "Client | None" = None
    ) -> pd.DataFrame:
        """Scores the study's best candidate under every scheme, and under shuffled k-fold.

        Parameters
        ----------
        workers : int, optional
            The number of local workers. With 0, the fits are made in this process.
        scheduler : str, optional
            The address of a Dask scheduler to fit on.
        client : distributed.Client, optional
            A running Dask client, in place of `workers` and `scheduler`. It stays open.

        Returns
        -------
        DataFrame
            A row for each `scheme`, with its number of `splits`, the score's `value`, `low` and `high`, the
            `start` and `end` of the rows that it tests, and a `note`.
        """
        return compare_schemes(self._on(workers, scheduler, client), self._data)

    def _on(self, workers: int | None, scheduler: str | None, client: "Client | None") -> StudySpec:
        if client is not None:
            if workers is not None or scheduler is not None:
                raise InputError("`client` says where to fit. Remove `workers` and `scheduler`.")
            return self.spec.model_copy(update={"cluster": OfClient.of(client, self.spec.cluster)})
        study = with_cluster(self.spec, workers, scheduler)
        if not study.cluster.changed():
            return study.model_copy(update={"cluster": Unspecified()})
        return study
