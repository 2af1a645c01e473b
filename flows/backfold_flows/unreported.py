"""Tells Prefect how a run ended when the run could not: it was killed, or the server was away.

A run keeps a record in its `out` folder, and a lock that the operating system frees when its process ends.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from filelock import FileLock, Timeout
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import State, StateType
from prefect.exceptions import ObjectNotFound

from backfold_flows.connecting import if_possible
from backfold_flows.events import failure_event
from backfold_flows.outbox import FOLDER, keep, send, unstored

_FORMAT = 1
_KILLED = {
    "state": "CRASHED",
    "message": "The run's process was killed, or its machine restarted. Its finished fits stay in the store.",
}
_START_TIME = timedelta(minutes=10)
"""A process that has not reached the flow in this time never will."""
_held: dict[UUID, tuple[Path, Any]] = {}
"""The folder and the lock of each run of this process."""


def mark_alive(out: Path, run: UUID) -> None:
    """For as long as this process lives."""
    lock = _lock(out, run)
    lock.acquire()
    _held[run] = out, lock
    _write(out, run, _KILLED)


def emit_failure(flow: Any, flow_run: Any, state: Any) -> None:
    """A hook. For a process that was killed, the worker calls it in another."""
    (event := failure_event(flow_run, state)).emit()
    if flow_run.id in _held and if_possible(unstored, [event.id], wait=True) == set():
        # By the next run the server may have deleted the event, which would then be sent again.
        with suppress(OSError):
            _write(_held[flow_run.id][0], flow_run.id, _KILLED | {"told": True})


def keep_ending(out: Path, run: UUID, error: BaseException | None) -> None:
    if error is None:
        state, message = "COMPLETED", "The run was saved while the Prefect server was away."
    elif isinstance(error, Exception):
        state, message = "FAILED", str(error)
    else:
        state, message = "CRASHED", "The run was interrupted while the Prefect server was away."
    _write(out, run, {"state": state, "message": message})


def report_ended(client: SyncPrefectClient, out: Path, deployment: UUID | None) -> None:
    """Reports each run that has a record in `out` but no process, and the deployment's that never began.

    It then sends the events that are kept there.
    """
    runs = {UUID(file.stem) for file in (out / FOLDER).glob("????????-????-????-????-????????????.json")}
    for run in runs.union(_long_unfinished(client, out, deployment) if deployment else ()):
        with suppress(Timeout):
            with (lock := _lock(out, run)):
                file = _file(out, run)
                try:
                    record = json.loads(file.read_bytes())
                except (FileNotFoundError, ValueError):
                    # A power cut may leave an empty file.
                    record = _KILLED
                with suppress(ObjectNotFound):
                    _report(client, out, run, record)
                file.unlink(missing_ok=True)
            Path(lock.lock_file).unlink(missing_ok=True)
    send(client, out)


def _long_unfinished(client: SyncPrefectClient, out: Path, deployment: UUID) -> Iterable[UUID]:
    wanted = {
        "deployment_id": {"any_": [deployment]},
        "state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}},
    }
    for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(wanted)):
        # A run with another folder has its lock there.
        here = Path(run.parameters.get("out", "")).expanduser() == out
        if here and run.state and run.state.timestamp < datetime.now(UTC) - _START_TIME:
            yield run.id


def _report(client: SyncPrefectClient, out: Path, run: UUID, record: dict[str, Any]) -> None:
    found = client.read_flow_run(run)
    if not (found.state and found.state.is_final()):
        ended = (
            StateType.CANCELLED if found.state_type == StateType.CANCELLING else StateType(record["state"])
        )
        client.set_flow_run_state(run, State(type=ended, message=record["message"]))
        found = client.read_flow_run(run)
    # Whoever set the state may have been killed before the event was sent.
    if found.state and (found.state.is_failed() or found.state.is_crashed()) and not record.get("told"):
        keep(out, failure_event(found, found.state))


def _file(out: Path, run: UUID) -> Path:
    return out / FOLDER / f"{run}.json"


def _lock(out: Path, run: UUID) -> Any:
    return FileLock(_file(out, run).with_suffix(".lock"), timeout=0, mode=0o666)


def _write(out: Path, run: UUID, record: dict[str, Any]) -> None:
    (out / FOLDER).mkdir(parents=True, exist_ok=True)
    _file(out, run).write_text(json.dumps({"format": _FORMAT, **record}), encoding="utf-8")
