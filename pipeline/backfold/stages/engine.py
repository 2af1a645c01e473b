"""The cluster and the store of one run."""

import tempfile
import threading
import time
from contextlib import ExitStack
from typing import Self

from backfold.cluster.batching import Costs
from backfold.cluster.progress import Progress
from backfold.cluster.runner import Runner, make_runner
from backfold.stages.planning import Plan
from backfold.store.fits import FitStore
from backfold.store.place import Place
from backfold.study.secrets import hide_in_text

_MOST_WARNINGS = 5


class Engine:
    """A context manager. The cluster starts when the first fit needs it, and stops on every exit."""

    def __init__(self, plan: Plan, progress: Progress | None = None) -> None:
        self.plan, self.progress, self.costs = plan, progress or Progress(), Costs()
        self.warnings: set[str] = set()
        """What fits have warned of."""
        self.waited = 0.0
        """Seconds that fits have waited for the cluster to start."""
        self._runner: Runner | None = None
        self._starting, self._exits = threading.Lock(), ExitStack()

    def __enter__(self) -> Self:
        study = self.plan.study
        # Without a store of its own, a run still needs somewhere to keep forecasts until it has a winner.
        location = (
            study.locate(study.store)
            if study.store
            else self._exits.enter_context(tempfile.TemporaryDirectory())
        )
        self.store = FitStore(
            Place.at(location), self.plan.keys.lineage, study.store_limit, durable=bool(study.store)
        )
        self._exits.callback(self.store.close)
        self._exits.callback(self.progress.end)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def notes(self) -> list[str]:
        """What the report should say about the fitting and the storing."""
        warned = [f"A fit warned: {hide_in_text(text)}" for text in sorted(self.warnings)[:_MOST_WARNINGS]]
        return [*warned, self.store.fault] if self.store.fault else warned

    def runner(self) -> Runner:
        """The running cluster."""
        with self._starting:
            if self._runner is None:
                began = time.perf_counter()
                runner = make_runner(self.plan.study, self.plan.context)
                self._exits.callback(runner.close)
                runner.start()
                self._runner, self.waited = runner, time.perf_counter() - began
            return self._runner
