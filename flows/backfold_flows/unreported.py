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
from prefect.client.schemas.responses import SetStateStatus
from prefect.exceptions import ObjectNotFound

from backfold_flows.events import emit, emit_failure

FOLDER = ".flow-runs"
_FORMAT = 1
_KILLED = {
    "state": "CRASHED",
    "message": "The run's process was killed, or its machine restarted. Its finished fits stay in the store.",
}
_START_TIME = timedelta(minutes=10)
"""A process that has not reached the flow in this time never will."""
_held: list[Any] = []


def mark_alive(out: Path, run: UUID) -> None:
    """For as long as this process lives."""
    lock = _lock(out, run)
    lock.acquire()
    _held.append(lock)
    _write(out, run, _KILLED)


def keep_ending(out: Path, run: UUID, error: BaseException | None, events: list[dict[str, Any]]) -> None:
    if error is None:
        state, message = "COMPLETED", "The run was saved while the Prefect server was away."
    elif isinstance(error, Exception):
        state, message = "FAILED", str(error)
    else:
        state, message = "CRASHED", "The run was interrupted while the Prefect server was away."
    _write(out, run, {"state": state, "message": message, "events": events})


def report_ended(client: SyncPrefectClient, out: Path, deployment: UUID | None) -> None:
    """Reports each run that has a record in `out` but no process, and the deployment's that never began."""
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
                    _report(client, run, record)
                file.unlink(missing_ok=True)
            Path(lock.lock_file).unlink(missing_ok=True)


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


def _report(client: SyncPrefectClient, run: UUID, record: dict[str, Any]) -> None:
    found, ended = client.read_flow_run(run), StateType(record["state"])
    if found.state_type == StateType.CANCELLING:
        ended = StateType.CANCELLED
    state: State = State(type=ended, message=record["message"])
    is_news = "events" in record
    if not (found.state and found.state.is_final()):
        is_news |= client.set_flow_run_state(run, state).status == SetStateStatus.ACCEPT
    for event in record.get("events", ()):
        emit(**event)
    if is_news and (state.is_failed() or state.is_crashed()):
        emit_failure(None, found, state)


def _file(out: Path, run: UUID) -> Path:
    return out / FOLDER / f"{run}.json"


def _lock(out: Path, run: UUID) -> Any:
    return FileLock(_file(out, run).with_suffix(".lock"), timeout=0, mode=0o666)


def _write(out: Path, run: UUID, record: dict[str, Any]) -> None:
    (out / FOLDER).mkdir(parents=True, exist_ok=True)
    _file(out, run).write_text(json.dumps({"format": _FORMAT, **record}, default=str), encoding="utf-8")
