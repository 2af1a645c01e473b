"""Writes and reads model.pkl."""

import hashlib
import pickle
from pathlib import Path
from typing import Any

from backfold.cluster.shipping import pickled
from backfold.errors import BackfoldError, InputError
from backfold.stages.describing import versions
from backfold.stages.recording import Entry
from backfold.store.runs import MODEL


def dump_model(model: Any) -> bytes:
    try:
        return pickled(model).content
    except Exception as error:
        raise BackfoldError(f"It cannot be pickled: {error}") from error


def load_model(summary: dict[str, Any], content: bytes) -> Any:
    """Unpickles a run's model, which runs whatever code it holds."""
    if hashlib.sha256(content).hexdigest() != summary["model"]["sha256"]:
        raise InputError(f"{MODEL} is not the file that this run wrote. Run the study again.")
    for name in ("python", "scikit-learn"):
        then, now = (found[name].split(".")[:2] for found in (summary["versions"], versions()))
        if then != now:
            raise InputError(
                f"The model was saved with {name} {'.'.join(then)}, and this is {'.'.join(now)}. "
                "Use that version, or run the study again."
            )
    return pickle.loads(content)


def earlier_file(entry: Entry, key: str) -> bytes | None:
    for run in reversed(entry.earlier):
        if (run.get("model") or {}).get("key") == key and run.get("folder"):
            file = Path(run["folder"]) / MODEL
            if (
                file.is_file()
                and hashlib.sha256(content := file.read_bytes()).hexdigest() == run["model"]["sha256"]
            ):
                return content
    return None
