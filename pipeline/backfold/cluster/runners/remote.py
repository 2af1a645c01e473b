"""Workers that share no disk and no installation with the driver: at an address, or launched."""

import asyncio
import logging
import re
import time
from contextlib import suppress
from typing import Any

import distributed

from backfold.cluster import worker_state
from backfold.cluster.host import Host
from backfold.cluster.payloads import versions
from backfold.cluster.runners import launching
from backfold.cluster.runners.dask_runner import new_key
from backfold.cluster.runners.loading import LoadingRunner
from backfold.errors import BackfoldError, ClusterLost, InputError
from backfold.study.spec import StudySpec
from backfold.usercode.modules import import_object

_WARN_AFTER_SECONDS = 15
_log = logging.getLogger(__name__)


class RemoteRunner(LoadingRunner):
    def slots(self) -> int:
        # An adaptive cluster grows only as far as it sees work.
        adapt = self._study.cluster.adapt
        return max(super().slots(), adapt.maximum * self._threads_each if adapt else 1)

    def _connect(self) -> None:
        section, head = self._study.cluster, self._payload.head
        self._versions = versions.needed_by(head.packages)
        try:
            if section.launcher:
                host = self._launch()
            else:
                self._open_address()
            self._ask(self._compare_versions)
            if section.launcher:
                self._limit_idling(section.idle_timeout)
                host.call(launching.scale, section)
            self._wait_for_a_worker()
            self._ask(self._compare_versions)
        except OSError as error:
            raise _unreachable(error) from error
        self._exits.callback(self._release_workers)

    def _launch(self) -> Host:
        section, folder = self._study.cluster, self._study.folder
        # The host cannot import a class of the running script, which therefore goes by value.
        name = str(section.launcher)
        maker = import_object(name, folder) if name.startswith("__main__") else None
        self._exits.callback(self._close_host, host := Host(fits=False))
        address, security = host.call(launching.launch, launching.dask_config(), section, folder, maker)
        self._open_client(address, security=security)
        return host

    def _close_host(self, host: Host) -> None:
        if self._loss:
            with suppress(BackfoldError):
                host.call(launching.stop_waiting)
        host.close()

    def _open_address(self) -> None:
        section, security = self._study.cluster, _security(self._study)
        address = str(section.address)
        if security and "://" not in address:
            address = f"tls://{address}"
        try:
            self._open_client(address, security=security)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Cannot use the scheduler address {address!r}: {error}. Give it as tcp://HOST:PORT, or as "
                "tls://HOST:PORT with `cluster.tls`."
            ) from error

    def _limit_idling(self, seconds: float) -> None:
        # Nested, so that it goes by value. Not every launcher hands our configuration on to its scheduler.
        def limit(dask_scheduler: Any) -> None:
            dask_scheduler.idle_timeout = seconds

        self._client.run_on_scheduler(limit)

    def _wait_for_a_worker(self) -> None:
        # A task, because it wakes an adaptive cluster and holds off the idle timeout.
        probe, began, said = self._client_submit(int, key=new_key("probe")), time.monotonic(), False
        while not probe.done():
            time.sleep(0.02)
            self._heard = time.monotonic()
            self._require_cluster()
            if not said and self._heard - began > _WARN_AFTER_SECONDS:
                said = True
                _log.warning(
                    "Waiting for a free Dask worker, for up to %g s.", self._study.cluster.worker_timeout
                )

    async def _compare_versions(self) -> None:
        """Asks through Dask alone, since a worker may lack backfold."""
        found = await self._client.get_versions(
            packages=[name for name in self._versions if name not in ("python", versions.SOURCE)]
        )
        scheduler = found["scheduler"]["packages"]
        needed = {name: scheduler.get(name) for name in ("python", "dask", "distributed")}
        versions.require_same(self._versions, needed, "The scheduler")
        for address, worker in found["workers"].items():
            versions.require_same(self._versions, worker["packages"], f"The worker {address}")

    async def _call(self, call: bytes) -> Any:
        try:
            return await super()._call(call)
        except (BackfoldError, OSError):
            raise
        except Exception as error:
            # A late joiner with other software fails in ways that say less than this does.
            self._require_cluster()
            await self._compare_versions()
            if isinstance(error, ImportError):
                raise InputError(f"A worker cannot import backfold ({error}). Install it there.") from error
            raise

    def _release_workers(self) -> None:
        async def tell_workers() -> None:
            await asyncio.wait_for(self._client.run(worker_state.forget, self._run, on_error="ignore"), 5)

        if self._client.status == "running":
            with suppress(OSError):
                self._client.sync(tell_workers)


def _security(study: StudySpec) -> Any:
    """Without `tls`, Dask's own configuration applies."""
    if (tls := study.cluster.tls) is None:
        return None
    security = distributed.Security(
        require_encryption=True,
        tls_ca_file=study.locate(tls.ca_file),
        tls_client_cert=study.locate(tls.cert),
        tls_client_key=tls.key and study.locate(tls.key),
    )
    try:
        security.get_connection_args("client")
    except OSError as error:
        raise InputError(
            f"cluster.tls: cannot load the certificates ({error.strerror}). Give PEM files, by paths "
            "relative to the study file."
        ) from error
    return security


def _unreachable(error: OSError) -> BackfoldError:
    cause = f"{error} ({error.__cause__})" if error.__cause__ else str(error)
    cause = re.sub(r"in <[^<>]* at 0x\w+>: ", "", cause)
    if isinstance(error, distributed.comm.core.FatalCommClosedError):
        return InputError(
            f"The Dask scheduler and this client do not trust each other: {cause}. Check `cluster.tls`."
        )
    return ClusterLost(f"Cannot reach the Dask scheduler: {cause}. Check its address, and `cluster.tls`.")
