"""Writes and reads model.pkl: a pickle, followed by a signature of the user who wrote it."""

import hashlib
import hmac
import io
import os
import pickle
import secrets
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from backfold.cluster.payloads.environment import DiscreetPickler, Exposed
from backfold.errors import BackfoldError, InputError
from backfold.run.describing import versions
from backfold.run.history.recording import LedgerEntry
from backfold.store.run_folder import MODEL
from backfold.usercode.pickling import pickled
from backfold.usercode.restoring import FORMAT, unpickle

_SIGNATURE_BYTES = 32
# The modules that files of format 1 name, and where their contents are now. Public names go by `backfold`.
_MOVED = {
    "backfold.analysis.advice": "backfold.scaffold.advice",
    "backfold.analysis.overfitting": "backfold",
    "backfold.analysis.sharpe": "backfold",
    "backfold.api.study": "backfold",
    "backfold.data.labelling": "backfold",
    "backfold.fitting.inner": "backfold.fitting.inner_cv.folds",
    "backfold.fitting.relabelling": "backfold.fitting.inner_cv.relabelling",
    "backfold.stages.deploying": "backfold.run.deploying",
}


class MigratingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("cloudpickle.cloudpickle", "subimport"):
            return _import_moved
        return super().find_class(_MOVED.get(module, module), name)


def _import_moved(module: str) -> ModuleType:
    try:
        return import_module(_MOVED.get(module, module))
    except ModuleNotFoundError:
        # cloudpickle also imports any submodule that a function merely spells, as in `self.data.values`.
        if module.startswith("backfold."):
            return import_module("backfold")
        raise


@dataclass(frozen=True)
class _Numbered:
    content: bytes

    def __reduce__(self) -> Any:
        return unpickle, (FORMAT, self.content)


def dump_model(model: Any) -> bytes:
    try:
        content = pickle.dumps(_Numbered(pickled(model, by=DiscreetPickler).content))
    except Exposed:
        raise
    except Exception as error:
        raise BackfoldError(f"It cannot be pickled: {error}") from error
    return content + _signature(content)


def is_model_of(summary: dict[str, Any], content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == summary.get("model", {}).get("sha256")


def load_model(summary: dict[str, Any], content: bytes) -> Any:
    """Unpickles a run's model, which runs whatever code it holds."""
    if not is_model_of(summary, content):
        raise InputError(f"{MODEL} is not the file that this run wrote. Run the study again.")
    for name in ("python", "scikit-learn"):
        then, now = (found[name].split(".")[:2] for found in (summary["versions"], versions()))
        if then != now:
            raise InputError(
                f"The model was saved with {name} {'.'.join(then)}, and this is {'.'.join(now)}. "
                "Use that version, or run the study again."
            )
    return unpickle_model(content)


def unpickle_model(content: bytes) -> Any:
    """For a file that is trusted, or a baseline inside one."""
    try:
        return MigratingUnpickler(io.BytesIO(content)).load()
    except (BackfoldError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"The model cannot be loaded ({type(error).__name__}: {error}). "
            "Install the libraries and versions that it was saved with, or run the study again."
        ) from error


def earlier_file(entry: LedgerEntry, key: str) -> bytes | None:
    """Others may write to the ledger and to the folders that it names, so only this user's file counts."""
    for run in reversed(entry.earlier):
        if (run.get("model") or {}).get("key") == key and run.get("folder"):
            file = Path(run["folder"]) / MODEL
            with suppress(OSError):
                if file.is_file() and is_model_of(run, content := file.read_bytes()) and is_signed(content):
                    return content
    return None


def is_signed(content: bytes) -> bool:
    """Whether this user wrote the model's file."""
    return hmac.compare_digest(content[-_SIGNATURE_BYTES:], _signature(content[:-_SIGNATURE_BYTES]))


def _signature(content: bytes) -> bytes:
    return hmac.digest(_signing_key(), content, "sha256")


def _signing_key() -> bytes:
    """Where none can be kept privately it is new each time, so that the model is always refitted."""
    fresh = secrets.token_bytes(_SIGNATURE_BYTES)
    with suppress(OSError, RuntimeError):
        file = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "backfold" / "signing-key"
        file.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), open(file, "xb", opener=partial(os.open, mode=0o600)) as sink:
            sink.write(fresh)
        status, key = file.stat(), file.read_bytes()
        private = sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o077)
        if private and len(key) == len(fresh):
            return key
        if private:
            # A power cut or a full disk left it short.
            file.write_bytes(fresh)
    return fresh
