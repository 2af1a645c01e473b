"""Reads a file, a folder, a glob or a URL into one frame."""

import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import fsspec
import pandas as pd
import pyarrow as pa
from fsspec.utils import infer_compression

from backfold.errors import InputError, suggest
from backfold.io.columns import all_matches, as_frame, find_column, months_as_rows, to_read
from backfold.io.delimited import as_utf8, read_delimited
from backfold.io.fixes import OptionNeeded, spelled
from backfold.io.json_text import json_cells
from backfold.io.memory import release_freed_memory, to_pandas
from backfold.io.times import with_date
from backfold.io.values import check_identifier, check_values, is_text, tidy
from backfold.study.reading import ReadOptions
from backfold.study.secrets import hide_in_text

__all__ = ["as_frame", "check_values", "find_column", "given_table", "new_table", "read_table"]

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".tab", ".dat"], "csv"),
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".feather", ".arrow", ".ipc"], "feather"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    ".json": "json",
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
}
_LAYOUT = {"encoding", "separator", "sheet", "records", "skip_rows", "header_rows", "names", "skip_footer"}
_IDLE_OPTIONS = {
    "csv": {"sheet", "records"},
    "excel": {"encoding", "separator", "records"},
    "json": _LAYOUT - {"encoding", "records"},
    "jsonl": _LAYOUT - {"encoding"},
    "parquet": _LAYOUT,
    "feather": _LAYOUT,
}
_COLUMNAR = ("parquet", "feather")
_NUMBER_OPTIONS = {"decimal", "thousands", "strip", "multipliers", "missing"}
_QUERY = re.compile(r"\?[^/]*=.*")


def read_table(
    location: str,
    options: ReadOptions,
    columns: Sequence[str] | None = None,
    identifiers: Sequence[str] = (),
    found: dict[str, Any] | None = None,
) -> pd.DataFrame:
    """The rows in file order, the files in order of name.

    `columns` is a hint to read only those. `identifiers` are columns of names, which reading must not change.
    `found` receives the options that the files' text settles.
    """
    shown, found = hide_in_text(location), {} if found is None else found
    try:
        system, root = fsspec.core.url_to_fs(location, **_uncached(location, options.storage_options))
        read, frames = partial(_read_part, system, root, columns, identifiers, found), {}
        unsettled = []
        for path in _files(system, root, options):
            shown = hide_in_text(location) if path == root else _name(path)
            frames[path] = read(path, options)
            if "known_value_column" not in found:
                unsettled.append(path)
        # The first files may lack the lines that the options skip, and so have lost rows.
        for path in unsettled if "known_value_column" in found else ():
            shown = _name(path)
            frames[path] = read(path, options)
        # One file may hold nothing but 007 or "none" in a column that the others show to be text.
        text, others = (_columns_by_type(frames.values(), wanted) for wanted in (True, False))
        mixed = sorted(text & others)
        as_text = options.model_copy(update={"known_text": (*(options.known_text or ()), *text)})
        for path, frame in frames.items():
            if not all(is_text(frame[name]) for name in mixed if name in frame):
                shown = _name(path)
                frames[path] = read(path, as_text)
    except OptionNeeded as error:
        raise OptionNeeded(f"{shown} {error.cause}", error.options, error.rival) from None
    except InputError as error:
        raise InputError(f"{shown} {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        # Each file system and format has errors of its own, and any of them may quote a secret.
        cause = hide_in_text(str(error) or type(error).__name__, location, options.storage_options)
        raise InputError(f"Cannot read {shown}: {cause.splitlines()[0][:300]}") from None
    frame = _joined(frames, root, options)
    if mixed:
        frame = frame.assign(**tidy(frame[mixed], options))
    frames.clear()
    release_freed_memory()
    if frame.empty:
        raise InputError(f"{hide_in_text(location)} has no rows.")
    if options.month_columns:
        frame = months_as_rows(frame, options.month_columns)
    if options.date_parts:
        frame = with_date(frame, options.date_parts, options.week_start)
    if columns is None:
        for name in options.text:
            find_column(frame, name, "data.read.text")
    return frame


def new_table(source: Any, options: ReadOptions) -> pd.DataFrame:
    """From a location, or from a table in memory."""
    return (
        read_table(str(source), options) if isinstance(source, str | Path) else given_table(source, options)
    )


def given_table(table: Any, options: ReadOptions) -> pd.DataFrame:
    """A table in memory, as its file would be read. It may have its `date` or monthly rows already."""
    frame = _typed_table(table, options)
    if options.month_columns and all_matches(options.month_columns, frame.columns):
        frame = months_as_rows(frame, options.month_columns)
    if options.date_parts and "date" not in frame and all_matches(options.date_parts, frame.columns):
        frame = with_date(frame, options.date_parts, options.week_start)
    return frame


def _typed_table(table: Any, options: ReadOptions) -> pd.DataFrame:
    """A table that has types already, under the options for numbers and missing values. Codes stay text."""
    frame = as_frame(table)
    if not options.changed() & _NUMBER_OPTIONS:
        return frame
    texts = (name for name in frame if is_text(frame[name]))
    codes = [name for name in texts if frame[name].astype("str").str.fullmatch(r"0\d+").any()]
    return tidy(frame, options.model_copy(update={"text": (*options.text, *codes)}))


def _uncached(location: str, storage_options: dict[str, Any]) -> dict[str, Any]:
    """fsspec shares file systems within a process, and with them their old listings and copies of files."""
    fresh = {"skip_instance_cache": True}
    links = {link.partition("://")[0] for link in location.split("::")[1:]}
    chained = links.intersection(fsspec.available_protocols())
    return storage_options | fresh | {name: storage_options.get(name, {}) | fresh for name in chained}


def _name(path: str) -> str:
    return PurePosixPath(_QUERY.sub("", path)).name


def _unpacked(path: str) -> PurePosixPath:
    """The file's name without the suffix of its compression."""
    name = PurePosixPath(_name(path))
    return PurePosixPath(name.stem) if infer_compression(name.name) else name


def _format(path: str) -> str | None:
    return _FORMATS.get(_unpacked(path).suffix.lower())


def _format_of(path: str, options: ReadOptions) -> str:
    return options.format or _format(path) or "csv"


def _below(path: str, root: str) -> list[str]:
    """The parts of a path from where the location stops being literal."""
    literal = re.split(r"[*?\[]", root + "/")[0].rpartition("/")[0]
    return [] if path == root else path.removeprefix(literal).strip("/").split("/")


def _files(system: Any, root: str, options: ReadOptions) -> list[str]:
    if system.isfile(root):
        return [root]
    if system.isdir(root):
        found = [path for path in system.find(root) if options.format or _format(path) or _is_archive(path)]
    elif re.search(r"[*?\[]", _QUERY.sub("", root)):
        found = [path for path, info in system.glob(root, detail=True).items() if info["type"] != "directory"]
    else:
        try:
            system.info(root)
        except FileNotFoundError:
            raise InputError("does not exist, or cannot be reached. Check the path.") from None
        return [root]
    # Writers leave markers such as _SUCCESS, and editors leave lock files.
    paths = [
        path for path in found if not any(part.startswith((".", "_", "~$")) for part in _below(path, root))
    ]
    if not options.format and system.isdir(root):
        # Beside other tables, JSON files are descriptions of them.
        paths = [path for path in paths if _format(path) not in ("json", "jsonl")] or paths
    if not paths:
        raise InputError("holds no CSV, Parquet, Feather, JSON or Excel file. Check the path.")
    return sorted(paths)


def _is_archive(path: str) -> bool:
    return infer_compression(_name(path)) == "zip"


def _path_columns(path: str, root: str, options: ReadOptions) -> dict[str, str | None]:
    """Partition folders such as year=2020, and the file's own name if it is asked for."""
    pairs = [unquote(part).split("=", 1) for part in _below(path, root)[:-1] if "=" in part]
    added = {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}
    return added | ({options.file_column: _unpacked(path).stem} if options.file_column else {})


def _read_part(
    system: Any,
    root: str,
    columns: Sequence[str] | None,
    identifiers: Sequence[str],
    found: dict[str, Any],
    path: str,
    options: ReadOptions,
) -> pd.DataFrame:
    """One file, with the columns that its path adds. What one file settles holds for the next."""
    added = _path_columns(path, root, options)
    for name in all_matches(identifiers, added) - all_matches(options.text, added):
        if name != options.file_column:
            check_identifier(name, [added[name] or ""], options)
    wanted = None if options.month_columns else columns and [one for one in columns if one not in added]
    settled = {key: value for key, value in found.items() if getattr(options, key) is None}
    frame = _read_file(system, path, options.model_copy(update=settled), wanted, identifiers)
    if _format_of(path, options) not in _COLUMNAR:
        found.update(frame.attrs)
        frame.attrs = {}
    return frame.assign(**{key: value for key, value in added.items() if key not in frame})


def _columns_by_type(frames: Iterable[pd.DataFrame], text: bool) -> set[str]:
    return {str(name) for frame in frames for name, column in frame.items() if is_text(column) == text}


def _read_file(
    system: Any, path: str, options: ReadOptions, columns: Sequence[str] | None, identifiers: Sequence[str]
) -> pd.DataFrame:
    kind = _format_of(path, options)
    if idle := sorted(options.changed() & _IDLE_OPTIONS[kind]):
        if options.known_text is None:
            raise InputError(f"is read as {kind}, where `data.read.{idle[0]}` has no effect. Remove it.")
        # A saved model's options are those for the study's file, and a later one may be of another format.
        options = options.model_copy(update={key: ReadOptions.model_fields[key].default for key in idle})
    opened = partial(_open, system, path)
    if kind == "csv":
        return read_delimited(opened, options, columns, identifiers)
    layout: dict[str, Any] = {"separator": ",", "encoding": "utf-8"}
    with opened() as file:
        if kind in _COLUMNAR:
            return _typed_table(to_pandas(_columnar(file, kind, columns), owned=True), options)
        if kind == "excel":
            text = _as_csv(_sheet(file, options), options, header=False, index=False)
        else:
            content = as_utf8(file.read(), options.encoding).decode()
            cells = json_cells(content, kind == "jsonl", options.records)
            text = _as_csv(cells, options, header=True, index=not isinstance(cells.index, pd.RangeIndex))
            layout["skip_rows"] = 0
    return read_delimited(partial(io.BytesIO, text), options.model_copy(update=layout), columns, identifiers)


def _as_csv(cells: pd.DataFrame, options: ReadOptions, header: bool, index: bool) -> bytes:
    """So that titles, footers and missing values are handled as they are in text."""
    if options.decimal == ",":
        cells = cells.map(
            lambda cell: str(cell).replace(".", ",") if isinstance(cell, float) else cell, na_action="ignore"
        )
    return cells.to_csv(header=header, index=index).encode()


def _open(system: Any, path: str) -> Any:
    if not _is_archive(path):
        return system.open(path, compression=infer_compression(_name(path)))
    with system.open(path) as file, zipfile.ZipFile(file) as archive:
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"]
        if len(members) != 1:
            raise InputError(f"holds {len(members)} files. Unpack it, or write zip://*.csv::PATH.")
        return io.BytesIO(archive.read(members[0]))


def _columnar(file: Any, kind: str, columns: Sequence[str] | None) -> pa.Table:
    from pyarrow import feather, parquet

    if kind == "feather":
        table = feather.read_table(file)
        chosen = to_read(columns, table.column_names)
        return table.select(chosen) if chosen else table
    source = parquet.ParquetFile(file, pre_buffer=False)
    return source.read(to_read(columns, source.schema_arrow.names), use_pandas_metadata=True)


def _sheet(file: Any, options: ReadOptions) -> pd.DataFrame:
    with pd.ExcelFile(io.BytesIO(file.read()), engine="calamine") as book:
        if options.sheet and options.sheet not in book.sheet_names:
            raise InputError(f"has no sheet {options.sheet!r}. {suggest(options.sheet, book.sheet_names)}")
        names = [options.sheet] if options.sheet else book.sheet_names
        sheets = pd.read_excel(book, names, header=None, dtype=object, na_filter=False)
    filled = {name: cells for name, cells in sheets.items() if not cells.empty}
    if len(filled) > 1:
        raise InputError(
            f"has the sheets {', '.join(map(repr, filled))}. Choose one under `data.read`, "
            f"such as {spelled(sheet=next(iter(filled)))}."
        )
    return next(iter(filled.values()), pd.DataFrame())


def _joined(frames: dict[str, pd.DataFrame], root: str, options: ReadOptions) -> pd.DataFrame:
    (first_path, first), *others = frames.items()
    for path, frame in others:
        if odd := sorted(set(first.columns) ^ set(frame.columns)):
            raise InputError(
                f"Of {_name(first_path)} and {_name(path)}, only one has the column {odd[0]!r}. "
                "Give the files the same columns, or pick some with a glob such as data/*.csv."
            )
    filled = [frame for frame in frames.values() if len(frame)] or [first]
    whole = pd.concat(filled, ignore_index=True) if len(filled) > 1 else filled[0]
    partitions = [key for key in _path_columns(first_path, root, options) if key != options.file_column]
    return whole.assign(**tidy(whole[partitions], options)) if partitions else whole
