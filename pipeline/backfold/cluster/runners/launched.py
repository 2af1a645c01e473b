"""The workers of a cluster that the run launches, and keeps at the size that its work calls for."""

import logging
import math
import threading
import time

from backfold.cluster.host import Host
from backfold.cluster.runners import launching
from backfold.cluster.runners.remote import RemoteRunner
from backfold.errors import BackfoldError

_POLL_SECONDS = 0.5
# A run pauses between its sweeps, and a worker that was given back must queue again.
_KEEP_SECONDS = 10
_log = logging.getLogger(__name__)


class LaunchedRunner(RemoteRunner):
    _starting = True

    def _launch(self) -> Host:
        self._launcher = super()._launch()
        return self._launcher

    def _limit_idling(self, seconds: float) -> None:
        if not self._launcher.call(launching.restarts_its_scheduler):
            super()._limit_idling(seconds)

    def _wait_for_a_worker(self) -> None:
        stop = threading.Event()
        (thread := threading.Thread(target=self._keep_scaled, args=(stop,), daemon=True)).start()
        self._exits.callback(thread.join)
        self._exits.callback(stop.set)
        super()._wait_for_a_worker()
        self._starting = False

    def _keep_scaled(self, stop: threading.Event) -> None:
        """Batches are cut for the largest cluster, so each one under way is work for one more thread."""
        wanted, since, warned = 0, 0.0, False
        while not self.is_lost():
            needed = 1 if self._starting else math.ceil(self._running.holders / self._threads_each)
            if needed >= wanted or time.monotonic() - since > _KEEP_SECONDS:
                wanted, since = needed, time.monotonic()
            try:
                trouble = self._launcher.call(launching.resize, wanted)
            except BackfoldError as error:
                self._loss = self._loss or str(error)
                return
            if trouble and not warned:
                warned = True
                _log.warning("The run goes on with the workers that it has, and keeps asking. %s", trouble)
            if stop.wait(_POLL_SECONDS):
                return
