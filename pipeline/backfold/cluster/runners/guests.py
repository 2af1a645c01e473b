"""Runners of a second context, on workers that another runner has started and will stop."""

import tempfile
from pathlib import Path

from backfold.cluster.runners.base import Runner
from backfold.cluster.runners.borrowed import ClientRunner
from backfold.cluster.runners.dask_runner import DaskRunner
from backfold.cluster.runners.local import LocalRunner
from backfold.fitting.jobs import Context


def guest_of(owner: Runner, context: Context) -> Runner:
    assert isinstance(owner, DaskRunner)
    return (_LocalGuest if isinstance(owner, LocalRunner) else _RemoteGuest)(owner, context)


class _Guest(DaskRunner):
    def __init__(self, owner: DaskRunner, context: Context) -> None:
        super().__init__(owner._study, context)
        # A call that runs alone keeps out those of both runners, and a cluster scales with both.
        self._owner, self._running = owner, owner._running

    def is_lost(self) -> bool:
        if self._owner.is_lost():
            self._loss = self._owner._loss
        return super().is_lost()

    def slots(self) -> int:
        return self._owner.slots()


class _LocalGuest(_Guest, LocalRunner):
    _owner: LocalRunner

    def _connect(self) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=self._owner._folder))
        self._use_client(self._owner._client)


class _RemoteGuest(_Guest, ClientRunner):
    def __init__(self, owner: DaskRunner, context: Context) -> None:
        super().__init__(owner, context)
        launched_already = self._study.cluster.model_copy(update={"launcher": None})
        self._study = self._study.model_copy(update={"cluster": launched_already})

    def _open_address(self) -> None:
        self._use_client(self._owner._client)
