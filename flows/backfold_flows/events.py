"""What a run tells Prefect: its summary, and events that automations can act on."""

import logging
import re
import zlib
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_URL, UUID, uuid5

from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.objects import FlowRun, State
from prefect.events import emit_event
from pydantic import BaseModel

from backfold.errors import InputError
from backfold.store.run_folder import SavedRun
from backfold.study.loading import load_study
from backfold.study.secrets import hide_in_text

_LONGEST_MESSAGE = 2000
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


class StudyEvent(BaseModel):
    id: UUID
    kind: str
    payload: dict[str, Any]

    def emit(self) -> None:
        study = self.payload["study"]
        resource = {"prefect.resource.id": f"backfold.study.{slug(study)}", "prefect.resource.name": study}
        emit_event(f"backfold.study.{self.kind}", resource, payload=self.payload, id=self.id)


def study_event(study: str, kind: str, message: str, occasion: str, **facts: Any) -> StudyEvent:
    """The same message on the same `occasion` has the same id, by which a repeat is recognised."""
    payload = {"study": study, "message": hide_in_text(message)[:_LONGEST_MESSAGE], **facts}
    identifier = uuid5(NAMESPACE_URL, ascii(["backfold", occasion, kind, payload["message"]]))
    return StudyEvent(id=identifier, kind=kind, payload=payload)


def failure_event(run: FlowRun, state: State) -> StudyEvent:
    file = Path(run.parameters.get("study", ""))
    try:
        name = load_study(file).name
    except InputError:
        name = file.stem
    # By the state, since a run that is retried may fail again.
    return study_event(name, "failed", state.message or str(state.name), str(state.id), flow_run=str(run.id))
