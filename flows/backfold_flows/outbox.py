"""Keeps each event in a file until the server has stored it, so that no crash or outage loses it.

Prefect only queues an event in memory, first in this process and then in the server's.
"""

import json
import logging
import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.events.filters import EventFilter, EventIDFilter

from backfold.errors import BackfoldError
from backfold_flows.events import StudyEvent

FOLDER = ".flow-runs"
_FORMAT, _SUFFIX = 1, ".event.json"
_STORING_SECONDS, _POLL_SECONDS = 20, 0.5
"""The server writes its events every 5 s."""
_PAGE = 50
"""The most events that the server lists at once."""
_log = logging.getLogger(__name__)


def keep(out: Path, event: StudyEvent) -> None:
    file = _file(out, event.id)
    partial = file.with_suffix(f".{os.getpid()}.partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w", encoding="utf-8") as sink:
            json.dump({"format": _FORMAT, **event.model_dump(mode="json")}, sink)
            sink.flush()
            # The record that stops the alert from being raised again must not outlast it in a power cut.
            os.fsync(sink.fileno())
        partial.replace(file)
    except OSError as error:
        raise BackfoldError(f"Cannot keep an alert in {file.parent}: {error.strerror}.") from None


def send(client: SyncPrefectClient, out: Path, wait: bool = False) -> None:
    """Emits the kept events that the server lacks, and removes those that it has.

    Without `wait`, those just emitted stay for the next call.
    """
    events = _kept(out)
    if missing := unstored(client, [event.id for event in events]):
        for event in events:
            if event.id in missing:
                event.emit()
        missing = unstored(client, missing, wait=True) if wait else missing
    for event in events:
        if event.id not in missing:
            _file(out, event.id).unlink(missing_ok=True)


def unstored(client: SyncPrefectClient, ids: Collection[UUID], wait: bool = False) -> set[UUID]:
    missing, deadline = set(ids), time.monotonic() + _STORING_SECONDS * wait
    while missing:
        page = client.read_events(EventFilter(id=EventIDFilter(id=list(missing))), limit=_PAGE)
        missing -= {event.id for event in page.events}
        if missing and len(page.events) < _PAGE:
            if time.monotonic() >= deadline:
                break
            time.sleep(_POLL_SECONDS)
    return missing


def _kept(out: Path) -> list[StudyEvent]:
    """Oldest first."""
    found = []
    for file in (out / FOLDER).glob(f"*{_SUFFIX}"):
        # Another process may have sent it.
        with suppress(FileNotFoundError):
            try:
                found.append(
                    (file.stat().st_mtime_ns, StudyEvent.model_validate(json.loads(file.read_bytes())))
                )
            except ValueError:
                _log.warning("The alert in %s is damaged, and cannot be sent.", file)
                file.replace(file.with_suffix(".damaged"))
    return [event for _, event in sorted(found, key=lambda one: one[0])]


def _file(out: Path, event: UUID) -> Path:
    return out / FOLDER / f"{event}{_SUFFIX}"
