"""The model of a run that writes no folder, which is fitted only if it is asked for."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from backfold.errors import BackfoldError
from backfold.run.deploying import begin_deploying
from backfold.run.history.recording import LedgerEntry
from backfold.run.planning import make_plan
from backfold.run.state import Run
from backfold.run.tracking.baselines import tracked_baselines
from backfold.study.cluster import Cluster
from backfold.sweep.executor import Executor
from backfold.sweep.plan import Plan
from backfold.usercode.modules import import_function

_log = logging.getLogger(__name__)


class DeferredModel:
    """Holds the run's table until the first call. It fits in this process, and touches no store."""

    def __init__(self, run: Run) -> None:
        plan, study = run.plan, run.plan.study
        # Imported now, since its file may be edited before the call.
        prepare = study.data.prepare and import_function(study.data.prepare, study.folder)
        data = study.data.model_copy(update={"prepare": prepare})
        study = study.model_copy(update={"cluster": Cluster(workers=0), "store": None, "data": data})
        # Copies, which lack what the sweeps have cached.
        context = replace(plan.context, scorer=replace(plan.context.scorer))
        self._plan: Plan | None = replace(plan, inputs=replace(plan.inputs, study=study), context=context)
        self._candidate, self._opened = run.selection.selected, run.open_sealed
        self._baselines = tracked_baselines(run)
        self._lock = threading.Lock()

    def __call__(self) -> tuple[dict[str, Any], bytes]:
        """What a run with a folder has as its summary's `model`, and as the model's file."""
        with self._lock:
            if self._plan is not None:
                plan = make_plan(self._plan.inputs, opening=True) if self._opened else self._plan
                with Executor(plan) as executor:
                    entry = LedgerEntry(plan, 0)
                    self._made = begin_deploying(executor, entry, self._candidate, self._baselines, _warned)()
                self._plan = None
        return self._made

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled result holds neither the table nor the user's code."""
        return type(None), ()


@contextmanager
def _warned(consequence: str) -> Iterator[None]:
    """The run has ended, so a failure can no longer become one of its notes."""
    try:
        yield
    except BackfoldError as error:
        _log.warning("%s %s", consequence, error)
