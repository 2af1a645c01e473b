"""What a run tells Prefect: its summary, and events that automations can act on."""

import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from backfold.errors import InputError
from backfold.store.run_folder import SavedRun
from backfold.study.loading import load_study
from backfold.study.secrets import hide_in_text

_LONGEST_MESSAGE = 2000
_collected: ContextVar[list[dict[str, Any]]] = ContextVar("collected_events")
_log = logging.getLogger(__name__)


def slug(name: str) -> str:
    """As Prefect's keys must be. A checksum stands for the letters that they cannot hold."""
    key = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "study"
    if any(letter.isalnum() and not letter.isascii() for letter in name):
        return f"{key}-{zlib.crc32(name.encode(errors='replace')):08x}"
    return key


def show_summary(run: SavedRun) -> None:
    try:
        from backfold.report.markdown import render_markdown

        text = hide_in_text(render_markdown(run))
        create_markdown_artifact(text, key=f"backfold-{slug(run.summary['name'])}")
    except Exception as error:
        _log.warning("The run is saved, but Prefect did not take its summary (%s).", type(error).__name__)


@contextmanager
def collected(events: list[dict[str, Any]]) -> Iterator[None]:
    """Adds the arguments of each `emit` to `events`, so that it can be repeated."""
    token = _collected.set(events)
    try:
        yield
    finally:
        _collected.reset(token)


def emit(study: str, kind: str, message: str, **facts: Any) -> None:
    resource = {"prefect.resource.id": f"backfold.study.{slug(study)}", "prefect.resource.name": study}
    payload = {"study": study, "message": hide_in_text(message)[:_LONGEST_MESSAGE], **facts}
    _collected.get([]).append({"kind": kind, **payload})
    emit_event(f"backfold.study.{kind}", resource, payload=payload)


def emit_failure(flow: Any, flow_run: Any, state: Any) -> None:
    """A hook. For a process that was killed, the worker calls it in another."""
    file = Path(flow_run.parameters.get("study", ""))
    try:
        name = load_study(file).name
    except InputError:
        name = file.stem
    emit(name, "failed", state.message or state.name, flow_run=str(flow_run.id))
