"""The cluster and the store of one run."""

import tempfile
import threading
import time
from contextlib import ExitStack
from typing import Any, Self

from backfold.cluster.batching import Costs
from backfold.cluster.progress import Progress
from backfold.cluster.runners.base import Runner
from backfold.cluster.runners.choosing import make_runner
from backfold.cluster.signals import unwinding_on_sigterm
from backfold.errors import BackfoldError
from backfold.run.planning import Plan
from backfold.store.fits import FitStore
from backfold.store.storage_path import StoragePath
from backfold.study.secrets import hide_in_text

_MOST_WARNINGS = 5


class Executor:
    """A context manager. The cluster starts when the first fit needs it, and stops on every exit."""

    def __init__(self, plan: Plan, progress: Progress | None = None, refit: bool = False) -> None:
        """With `refit`, it first discards the stored fits."""
        self._refit = refit
        self.plan, self.progress, self.costs = plan, progress or Progress(), Costs()
        self.warnings: set[str] = set()
        """What fits have warned of."""
        self._runner: Runner | None = None
        self._waited, self._closed = 0.0, False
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
            StoragePath.at(location), self.plan.keys.lineage, study.store_limit, durable=bool(study.store)
        )
        if self._refit and study.store:
            self._discard_fits()
        self._exits.callback(self.store.close)
        self._exits.callback(self.progress.end)
        self._exits.callback(self._close_runner)
        self._exits.enter_context(unwinding_on_sigterm())
        return self

    def _discard_fits(self) -> None:
        try:
            self.store.start_afresh()
        except OSError as error:
            raise BackfoldError(
                f"The stored fits cannot be discarded ({error.strerror or type(error).__name__}), so later "
                "runs would reuse them. Make the store writable, or choose another `store`."
            ) from None

    def __exit__(self, *fault: Any) -> None:
        self._exits.__exit__(*fault)

    @property
    def waited(self) -> float:
        """Seconds that fits have waited for the cluster to start."""
        return self._waited + (self._runner.waited if self._runner else 0)

    def notes(self) -> list[str]:
        """What the report should say about the fitting and the storing."""
        warned = [f"A fit warned: {hide_in_text(text)}" for text in sorted(self.warnings)[:_MOST_WARNINGS]]
        return [*warned, self.store.fault] if self.store.fault else warned

    def runner(self) -> Runner:
        """The running cluster. If the last one was lost, it connects or launches anew."""
        with self._starting:
            if self._runner and not self._runner.is_lost():
                return self._runner
            began = time.perf_counter()
            if self._runner:
                self._runner.close()
            runner = self._runner = make_runner(self.plan.study, self.plan.context)
            try:
                # After the assignment, so that an exit in another thread either sees the runner or is seen.
                if self._closed:
                    raise BackfoldError("The run has ended.")
                runner.start()
            except BaseException:
                self._runner = None
                runner.close()
                raise
            self._waited += time.perf_counter() - began
            return runner

    def _close_runner(self) -> None:
        self._closed = True
        if runner := self._runner:
            runner.close()
