"""A run's folder: written whole or not at all, and never over files that are not a run's own."""

import json
import math
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backfold.errors import BackfoldError, InputError

FORMAT = 1
SUMMARY, REPORT, MODEL = "summary.json", "report.html", "model.pkl"
_MANIFEST = ".backfold-files.json"
MAIN_TABLES = ("candidates", "scores", "predictions", "returns", "nested")
_DETAILS = "details"
_RUN_FILES = (SUMMARY, REPORT, MODEL, *(f"{name}.parquet" for name in MAIN_TABLES))


@dataclass(frozen=True)
class Run:
    """All that a finished run found. docs/outputs.md lists the keys and columns."""

    summary: dict[str, Any]
    tables: Mapping[str, pd.DataFrame]


def table_file(name: str) -> str:
    return f"{name}.parquet" if name in MAIN_TABLES else f"{_DETAILS}/{name}.parquet"


def check_writable(folder: Path, names: Iterable[str] | None = None) -> None:
    """Refuses a folder in which writing `names`, or else any run, would replace someone else's file."""
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(
            f"Cannot write to {folder}: {existing} is not a writable folder. Choose another --out."
        )
    if names is None:
        details = [f"{_DETAILS}/{path.name}" for path in (folder / _DETAILS).glob("*.parquet")]
        names = [*_RUN_FILES, *details]
    own = _own_files(folder)
    foreign = [name for name in names if os.path.lexists(folder / name) and name not in own]
    if foreign := foreign + [_DETAILS] * (folder / _DETAILS).is_file():
        raise InputError(
            f"{folder / foreign[0]} exists, and no backfold run wrote it. Move it, or choose another --out."
        )


def write_run(run: Run, folder: Path, extras: Mapping[str, bytes]) -> None:
    """Replaces the folder's earlier run. summary.json goes first and comes last, to mark a whole run."""
    files: dict[str, bytes | pd.DataFrame] = {table_file(name): table for name, table in run.tables.items()}
    summary = json.dumps(plain(run.summary), indent=2, allow_nan=False, ensure_ascii=False) + "\n"
    write_files(folder, {**files, **extras, SUMMARY: summary.encode()}, replace_run=True)


def write_files(folder: Path, files: Mapping[str, bytes | pd.DataFrame], replace_run: bool = False) -> None:
    check_writable(folder, files)
    earlier = _own_files(folder)
    of_a_run = {name for name in earlier if name in _RUN_FILES or name.startswith(f"{_DETAILS}/")}
    stale = of_a_run - set(files) if replace_run else set()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as name:
            staging = Path(name)
            for number, content in enumerate(files.values()):
                if isinstance(content, bytes):
                    (staging / str(number)).write_bytes(content)
                else:
                    content.to_parquet(staging / str(number), index=False)
            # The manifest claims old and new files until the swap is over, so that a crash orphans none.
            for manifest, claimed in {
                "during": earlier | set(files),
                "after": (earlier - stale) | set(files),
            }.items():
                (staging / manifest).write_text(json.dumps({"format": FORMAT, "files": sorted(claimed)}))
            (staging / "during").replace(folder / _MANIFEST)
            for file in [SUMMARY, *stale] if replace_run else []:
                (folder / file).unlink(missing_ok=True)
            for number, file in enumerate(files):
                (folder / file).parent.mkdir(exist_ok=True)
                (staging / str(number)).replace(folder / file)
            (staging / "after").replace(folder / _MANIFEST)
    except OSError as error:
        raise BackfoldError(f"Cannot write the run to {folder}: {error.strerror or error}.") from error


def read_run(folder: Path, tables: bool = True) -> Run:
    """Reads JSON and Parquet only, so no code from the folder runs."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        if summary["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {summary['format']}, from a newer backfold. Upgrade to read it."
            )
        return Run(
            summary, {name: pd.read_parquet(folder / table_file(name)) for name in summary["tables"] * tables}
        )
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} holds no whole backfold run ({type(error).__name__}: {error}). "
            "Give the folder that `backfold run --out` wrote."
        ) from None


def plain(value: Any) -> Any:
    """The value in JSON's types. What is not a finite number becomes null."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist())
    if isinstance(value, date):
        return value.isoformat()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _own_files(folder: Path) -> set[str]:
    try:
        names = json.loads((folder / _MANIFEST).read_bytes())["files"]
        return {name for name in names if Path(name).parent in (Path(), Path(_DETAILS)) and ".." not in name}
    except (OSError, ValueError, KeyError, TypeError):
        return set()
