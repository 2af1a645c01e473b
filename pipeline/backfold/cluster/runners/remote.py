"""Workers that share no disk and no installation with the driver: at an address, or launched."""

import asyncio
import logging
import pickle
import time
import uuid
from contextlib import suppress
from typing import Any

import distributed

from backfold.cluster import worker_state
from backfold.cluster.host import Host
from backfold.cluster.payloads import versions
from backfold.cluster.payloads.remote_payload import RemotePayload, Staged, StagingUnreadable
from backfold.cluster.runners import launching
from backfold.cluster.runners.dask_runner import DaskRunner, new_key
from backfold.errors import BackfoldError, ClusterLost, InputError
from backfold.study.secrets import hide_in_text
from backfold.study.spec import StudySpec
from backfold.usercode.modules import import_object

STAGED_BYTES = 8 * 2**20
_WARN_AFTER_SECONDS = 15
_log = logging.getLogger(__name__)


class RemoteRunner(DaskRunner):
    _staged: Staged | None = None
    _remote_payload: Any = None

    def slots(self) -> int:
        # An adaptive cluster grows only as far as it sees work.
        adapt = self._study.cluster.adapt
        return max(super().slots(), adapt.maximum * self._threads_each if adapt else 1)

    def _connect(self) -> None:
        section, head = self._study.cluster, self._payload.head
        self._run = uuid.uuid4().hex
        self._versions = versions.needed_by(head.packages)
        try:
            if section.launcher:
                host = self._launch()
            else:
                self._open_address()
            self._client.sync(self._compare_versions)
            if section.launcher:
                self._limit_idling(section.idle_timeout)
                host.call(launching.scale, section)
            self._wait_for_a_worker()
            self._client.sync(self._compare_versions)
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

    def _supply(self) -> None:
        study, arrays = self._study, self._payload.arrays
        store = study.store if "://" in str(study.store) else None
        if (location := study.cluster.staging or store) and sum(one.nbytes for one in arrays) > STAGED_BYTES:
            try:
                self._staged = Staged.write(study.locate(location), arrays)
                self._exits.callback(_remove, self._staged)
            except Exception as error:
                self._do_without_staging(f"{type(error).__name__}: {error}")

    def _do_without_staging(self, cause: str) -> None:
        _log.warning("Staging the data failed, so it goes through the scheduler. %s", hide_in_text(cause))
        self._staged = self._remote_payload = None

    def _payload_task(self) -> Any:
        """A task and not scattered data, which would die with its worker."""
        if self._remote_payload is None or self._remote_payload.status == "error":
            arrays = self._staged or [array.tobytes() for array in self._payload.arrays]
            content = pickle.dumps(RemotePayload(self._versions, self._payload.head.content, arrays))
            self._remote_payload = self._client_submit(bytes, content, key=new_key("payload"))
        return self._remote_payload

    async def _call(self, call: bytes) -> Any:
        args = ("call_remotely", self._run, call, self._study.cluster.fit_timeout)
        try:
            # Not a dependency of every call: Dask drops idle copies of one, and would send it again.
            answer = await self._task(*args)
            while isinstance(answer, worker_state.PayloadMissing):
                self._require_cluster()
                staged = self._staged
                try:
                    answer = await self._task(
                        *args, self._payload_task(), workers=[answer.worker], allow_other_workers=True
                    )
                except StagingUnreadable as error:
                    if staged is self._staged:
                        self._do_without_staging(str(error))
        except (BackfoldError, OSError):
            raise
        except Exception as error:
            # A late joiner with other software fails in ways that say less than this does.
            await self._compare_versions()
            if isinstance(error, ImportError):
                raise InputError(f"A worker cannot import backfold ({error}). Install it there.") from error
            raise
        return answer

    def _release_workers(self) -> None:
        async def tell_workers() -> None:
            await asyncio.wait_for(self._client.run(worker_state.forget, self._run, on_error="ignore"), 5)

        if self._client.status == "running":
            with suppress(OSError):
                self._client.sync(tell_workers)


def _remove(staged: Staged) -> None:
    try:
        staged.remove()
    except Exception as error:
        _log.warning("Cannot delete the staged data %s: %s", staged.name, type(error).__name__)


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
    if isinstance(error, distributed.comm.core.FatalCommClosedError):
        return InputError(
            f"The Dask scheduler and this client do not trust each other: {cause}. Check `cluster.tls`."
        )
    return ClusterLost(f"Cannot reach the Dask scheduler: {cause}. Check its address, and `cluster.tls`.")
