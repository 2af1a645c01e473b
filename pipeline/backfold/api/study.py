"""Runs a study from its file, or from a mapping with the file's keys."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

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
        return preview(self.spec, self._data, estimate)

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
        """Runs it, and with `out` writes the run's folder. `workers=0` fits in this process.

        `client` is a running Dask client, which stays open.
        `refit` discards the stored fits: use it after a change in something that `fit` reads by itself.
        """
        folder = None if out is None else Path(out).absolute()
        study = self._on(workers, scheduler, client)
        shown = visible_progress() if progress else None
        run = Run(study, folder, self._data, open_sealed=open_sealed, refit=refit, progress=shown)
        saved = complete(run)
        deferred = DeferredModel(run) if folder is None and study.deploy else None
        return Result(saved.summary, saved.tables, folder, own=True, deferred=deferred)

    def compare(
        self, *, workers: int | None = None, scheduler: str | None = None, client: "Client | None" = None
    ) -> pd.DataFrame:
        """The study's best candidate under every scheme, beside shuffled k-fold."""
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
