"""A run's folder: written whole or not at all, and never over files that are not a run's own."""

import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from filelock import FileLock
from pydantic import BaseModel, ValidationError

from backfold.errors import BackfoldError, InputError
from backfold.store.lazy_tables import LazyTable, as_they_are
from backfold.store.parquet import write_parquet
from backfold.store.summary import Summary

FORMAT = 1
SUMMARY, REPORT, MODEL = "summary.json", "report.html", "model.pkl"
_MANIFEST, _LOCK, _STAGING = ".backfold-files.json", ".backfold.lock", ".writing-"
DIFF_FILES = ("diff.html", "diff.parquet", "diff.json")
TRACK_FILES = ("track.parquet", "track_returns.parquet", "track.json")
_COMPARISON = ("compare.html", "compare.parquet", *DIFF_FILES, *TRACK_FILES)
_MAIN_TABLES = ("candidates", "scores", "predictions", "returns", "nested")
_DETAILS = "details"
_WRITERS = 2
_RUN_FILES = (SUMMARY, REPORT, MODEL, *(f"{name}.parquet" for name in _MAIN_TABLES))
Content: TypeAlias = bytes | pd.DataFrame | LazyTable


@dataclass(frozen=True)
class SavedRun:
    """All that a finished run found. docs/outputs.md lists the keys and columns."""

    summary: dict[str, Any]
    tables: Mapping[str, pd.DataFrame]

    @cached_property
    def facts(self) -> Summary:
        try:
            return Summary.model_validate(self.summary)
        except ValidationError as error:
            key = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(f"The run's {SUMMARY} is damaged at `{key}`. Run the study again.") from None


class _Manifest(BaseModel, defer_build=True):
    files: list[str]


class _Contents(BaseModel, defer_build=True):
    """What a summary says of its run's files."""

    format: int
    tables: list[str]
    model: dict[str, Any] | None = None


@contextmanager
def locked(folder: Path, create: bool = False) -> Iterator[bool]:
    """Keeps other threads and processes from reading or writing the folder's run. It may be nested.

    Yields False if there is no lock to be had, as in a read-only folder or on a file system without locks.
    """
    with ExitStack() as stack:
        held = False
        with suppress(OSError):
            if create or (folder / _LOCK).exists():
                # Writable by all, since several accounts may share a folder.
                stack.enter_context(FileLock(folder.resolve() / _LOCK, mode=0o666, is_singleton=True))
                held = True
        yield held


def table_file(name: str) -> str:
    return f"{name}.parquet" if name in _MAIN_TABLES else f"{_DETAILS}/{name}.parquet"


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
    # Before the manifest is read, since another run claims its files before it moves them in.
    present = [name for name in names if os.path.lexists(folder / name)]
    own = _own_files(folder)
    foreign = [name for name in present if name not in own and os.path.lexists(folder / name)]
    if foreign := foreign + [_DETAILS] * (folder / _DETAILS).is_file():
        raise InputError(
            f"{folder / foreign[0]} exists, and no backfold run wrote it. Move it, or choose another --out."
        )


def write_run(run: SavedRun, folder: Path, extras: Mapping[str, bytes]) -> None:
    """Replaces the folder's earlier run. summary.json goes first and comes last, to mark a whole run."""
    files: dict[str, Content] = {table_file(name): table for name, table in as_they_are(run.tables).items()}
    files |= extras
    write_files(folder, {**files, SUMMARY: as_json(run.summary)}, replace_run=True)


def write_files(folder: Path, files: Mapping[str, Content], replace_run: bool = False) -> None:
    with locked(folder):
        check_writable(folder, files)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder, create=True) as alone:
            if alone:
                _remove_abandoned(folder)
            with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder) as staging:
                _swap_in(folder, Path(staging), files, replace_run)
    except OSError as error:
        raise BackfoldError(f"Cannot write the run to {folder}: {error.strerror or error}.") from error


def _swap_in(folder: Path, staging: Path, files: Mapping[str, Content], replace_run: bool) -> None:
    earlier = _own_files(folder)
    of_a_run = {name for name in earlier if name in _RUN_FILES or name.startswith(f"{_DETAILS}/")}
    stale = of_a_run - set(files) if replace_run else set()
    _write_all(list(files.values()), staging)
    # The manifest claims old and new files until the swap is over, so that a crash orphans none.
    for manifest, kept in {"during": earlier, "after": earlier - stale}.items():
        (staging / manifest).write_text(json.dumps({"format": FORMAT, "files": sorted(kept | set(files))}))
    (staging / "during").replace(folder / _MANIFEST)
    for file in [SUMMARY, *stale] if replace_run else []:
        (folder / file).unlink(missing_ok=True)
    for number, file in enumerate(files):
        (folder / file).parent.mkdir(exist_ok=True)
        (staging / str(number)).replace(folder / file)
    (staging / "after").replace(folder / _MANIFEST)


def _write_all(contents: list[Content], staging: Path) -> None:
    """Each under its number. One that comes twice is encoded once."""
    first: dict[int, int] = {}
    copies = [(first.setdefault(id(content), number), number) for number, content in enumerate(contents)]
    lazy = [number for number in first.values() if isinstance(contents[number], LazyTable)]
    # Arrow encodes without the interpreter's lock, so tables are written side by side.
    with ThreadPoolExecutor(_WRITERS) as pool:
        held = [number for number in first.values() if number not in lazy]
        others = pool.map(lambda number: _write(contents[number], staging / str(number)), held)
        # One at a time, since each gathers whole paths.
        for number in lazy:
            _write(contents[number], staging / str(number))
        list(others)
    for original, number in copies:
        if original != number:
            shutil.copyfile(staging / str(original), staging / str(number))


def _write(content: Content, file: Path) -> None:
    if isinstance(content, bytes):
        file.write_bytes(content)
    else:
        write_parquet(content.pieces() if isinstance(content, LazyTable) else [content], file)


def _remove_abandoned(folder: Path) -> None:
    """Removes the staging folders of killed runs, but not a user's folder with such a name."""
    for staging in folder.glob(f"{_STAGING}*"):
        with suppress(OSError):
            if all(re.fullmatch(r"\d+|during|after", file.name) for file in staging.iterdir()):
                shutil.rmtree(staging)


def remove_run(folder: Path) -> None:
    """Removes the files that backfold wrote, and the folder if that empties it."""
    try:
        with locked(folder):
            # The summary goes last, so that a removal that was cut short is taken up again.
            for name in sorted(_own_files(folder), key=SUMMARY.__eq__):
                if not (folder / name).parent.is_symlink():
                    (folder / name).unlink(missing_ok=True)
        for name in (_MANIFEST, _LOCK):
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise BackfoldError(f"Cannot remove the old run {folder}: {error.strerror or error}.") from error
    for emptied in (folder / _DETAILS, folder):
        with suppress(OSError):
            emptied.rmdir()


def read_run(folder: Path, tables: bool = True, predictions: bool = True) -> SavedRun:
    """Reads JSON and Parquet only, so no code from the folder runs."""
    try:
        with locked(folder):
            while True:
                summary = json.loads(content := (folder / SUMMARY).read_bytes())
                if summary["format"] > FORMAT:
                    raise InputError(
                        f"{folder} has format {summary['format']}, from a newer backfold. Upgrade to read it."
                    )
                names = [
                    one
                    for one in summary["tables"] * tables
                    if predictions or not one.endswith("predictions")
                ]
                found = {name: pd.read_parquet(folder / table_file(name)) for name in names}
                # A reader who cannot take the lock must still never mix two runs.
                if (folder / SUMMARY).read_bytes() == content:
                    return SavedRun(summary, found)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise _no_run(folder, error) from None


def read_columns(
    folder: Path, summary: Mapping[str, Any], table: str, columns: Iterable[str], path: int | None = None
) -> pd.DataFrame:
    """Those of the columns that a table has, on one path or all. The folder must still hold that run."""
    try:
        with locked(folder):
            names = pq.read_schema(file := folder / table_file(table)).names
            only = None if path is None else [("path", "==", path)]
            found = pd.read_parquet(file, columns=[name for name in columns if name in names], filters=only)
            replaced = read_run(folder, tables=False).summary != summary
    except (OSError, ValueError) as error:
        raise _no_run(folder, error) from None
    if replaced:
        raise InputError(f"Another run has replaced the one in {folder} since it was loaded. Load it again.")
    return found


def _no_run(folder: Path, error: Exception) -> InputError:
    return InputError(
        f"{folder} holds no whole backfold run ({type(error).__name__}: {error}). "
        "Give the folder that `backfold run --out` wrote."
    )


def as_json(summary: Mapping[str, Any]) -> bytes:
    return (json.dumps(plain(summary), indent=2, allow_nan=False, ensure_ascii=False) + "\n").encode()


def plain(value: Any) -> Any:
    """The value in JSON's types. What is not a finite number becomes null."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.floating):
        return plain(float(value))
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist())
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | int | float) and type(value) not in (str, int, float, bool):
        # A subclass, such as a size or an enumeration, becomes what its file would hold.
        return plain(json.loads(json.dumps(value)))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _own_files(folder: Path) -> set[str]:
    """Those in the manifest and, since that may be damaged, those that the summary names."""
    try:
        names = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes()).files
    except OSError:
        return set()
    except ValueError:
        names = [name for name in _COMPARISON if (folder / name).exists()]
    with suppress(OSError, ValueError):
        run = _Contents.model_validate_json((folder / SUMMARY).read_bytes())
        names += [SUMMARY, REPORT, *[MODEL] * bool(run.model), *map(table_file, run.tables)]
    inside = (Path(), Path(_DETAILS))
    return {name for name in names if Path(name).parent in inside and ".." not in name and name.isprintable()}
