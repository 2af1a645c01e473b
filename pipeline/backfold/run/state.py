"""A run in progress: what was asked for, and what its steps have made so far."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from backfold.audit.findings import Finding
from backfold.checks.base import Check, CheckResult
from backfold.cluster.progress import Progress
from backfold.errors import BackfoldError, ClusterLost
from backfold.run.deploying import Deployment
from backfold.run.history.recording import LedgerEntry
from backfold.store.run_folder import SavedRun
from backfold.study.spec import StudySpec
from backfold.sweep.executor import Executor
from backfold.sweep.plan import Inputs, Plan
from backfold.sweep.scoring import ScoreSweep
from backfold.sweep.selection import Selection

Notify = Callable[[str, str], None]
"""Takes an alert's kind and its message. Once it has returned, a crash must not lose the alert."""


class Run(ExitStack):
    """A context manager. On every exit it stops the cluster, and tells the ledger of a failure."""

    # Set by the steps, in this order.
    inputs: Inputs
    plan: Plan
    checks: list[Check]
    findings: list[Finding]
    entry: LedgerEntry
    executor: Executor
    sweep: ScoreSweep
    selection: Selection
    deployment: Deployment | None = None
    results: dict[str, CheckResult]
    saved: SavedRun
    model: bytes | None = None

    def __init__(
        self,
        study: StudySpec,
        out: Path | None = None,
        data: Any = None,
        *,
        open_sealed: bool = False,
        refit: bool = False,
        progress: Progress | None = None,
        notify: Notify | None = None,
    ) -> None:
        """`data` stands in for the study's file. Only a flow run has `notify`."""
        super().__init__()
        self.study, self.out, self.data, self.progress = study, out, data, progress
        self.open_sealed, self.refit, self.notify = open_sealed, refit, notify
        self.began = time.perf_counter()
        self.seconds: dict[str, float] = {}
        self.notes: list[str] = []

    @property
    def deploys(self) -> bool:
        return bool(self.out and self.study.deploy)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - began

    @contextmanager
    def optional(self, consequence: str, check: Check | None = None) -> Iterator[None]:
        """A failure becomes a note, and drops the `check`. A lost cluster still ends the run."""
        try:
            yield
        except BackfoldError as error:
            if isinstance(error, ClusterLost) or (check and check.required):
                raise
            self.notes.append(f"{consequence} {error}")
            self.checks = [other for other in self.checks if other is not check]
