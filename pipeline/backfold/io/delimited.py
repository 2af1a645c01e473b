"""Delimited text to a frame."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from backfold.errors import InputError
from backfold.io import pieces
from backfold.io.cells import TIME_NAME, is_row, value_column
from backfold.io.columns import all_matches, matches, to_read
from backfold.io.fixes import OptionNeeded, quoted
from backfold.io.layout import TextLayout, cells_of, find_layout
from backfold.io.memory import to_pandas
from backfold.io.time_columns import holds_times, holds_years
from backfold.io.values import MISSING, check_identifier, tidy
from backfold.study.reading import ReadOptions

_HEAD_BYTES = 2**18
_LONGEST_FOOTER = 30
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UTC_OFFSET = re.compile(r".*:\d\d(\.\d+)?[+-]\d\d(:?\d\d)?")
_JSON = re.compile(rb'\s*\[?\s*\{\s*"[^"]*"\s*:')
_SAVED_INDEX = re.compile(r"(Unnamed: \d+(\.\d+)?)?")
# Larger whole numbers in an unnamed column are dates or epoch times, not row numbers.
_LARGEST_ROW_NUMBER = 19_000_000


def read_delimited(
    opened: Callable[[], IO[bytes]],
    options: ReadOptions,
    columns: Sequence[str] | None,
    identifiers: Sequence[str],
) -> pd.DataFrame:
    """The frame's `attrs` are the options that the text settles. Messages follow the file's name."""

    def in_pieces() -> Iterator[bytes]:
        with opened() as file:
            yield from (as_utf8(piece, options.encoding) for piece in pieces.pieces_of(file))

    with opened() as file:
        whole = options.encoding != "utf-8" or options.skip_footer
        raw = file.read() if whole else file.read(pieces.PIECE_BYTES)
        large = file.read(1)
    if large:
        # Only the whole text can say on which line a fault lies.
        with suppress(InputError, pieces.TypesDiffer):
            head = as_utf8(raw[: raw.rfind(b"\n") + 1], options.encoding)
            return _read(head, in_pieces, options, columns, identifiers)
        with opened() as file:
            raw = file.read()
    raw = as_utf8(raw, options.encoding)
    return _read(raw, None, options, columns, identifiers)


def _read(
    raw: bytes,
    in_pieces: Callable[[], Iterable[bytes]] | None,
    options: ReadOptions,
    columns: Sequence[str] | None,
    identifiers: Sequence[str],
) -> pd.DataFrame:
    """With `in_pieces`, `raw` is only the text's beginning."""
    head = raw if len(raw) <= _HEAD_BYTES else raw[: raw.find(b"\n", _HEAD_BYTES) + 1 or _HEAD_BYTES]
    if _JSON.match(head):
        raise OptionNeeded("holds JSON.", {"format": "json"})
    layout = find_layout(head.decode(errors="ignore"), options)
    unnamed = {j for j, name in enumerate(layout.names) if _SAVED_INDEX.fullmatch(name)}
    names = [
        name if j not in unnamed else "index" if j == 0 and "index" not in layout.names else f"column_{j + 1}"
        for j, name in enumerate(layout.names)
    ]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"has {count} columns named {name!r}. Rename them, or set `header_rows` under `data.read` "
            "if the next line tells them apart."
        )
    points = layout.separator == ";" and not options.decimal and _has_decimal_points(layout.sample)
    raw, footer = _without_footer(raw, layout.separator, options)
    verbatim = all_matches(options.text, names)
    checked = all_matches(identifiers, names) - verbatim
    codes = {
        name
        for name, cell in zip(names, layout.sample[0], strict=False)
        if name in checked and cell.isdigit()
    }

    def parse(chosen: list[str] | None) -> pd.DataFrame:
        tables = [
            _parse(
                text,
                replace(layout, lines_above=0) if number else layout,
                names,
                chosen,
                options,
                verbatim | codes | all_matches(options.known_text or (), names),
            )
            for number, text in enumerate(in_pieces() if in_pieces else [raw])
        ]
        table = _usual_types(pieces.joined(tables))
        tables.clear()
        for at, field in enumerate(table.schema):
            if field.name in checked and field.type == pa.string():
                check_identifier(field.name, table[at].unique().to_pandas(), options)
            if field.name in codes:
                with suppress(pa.ArrowInvalid):
                    table = table.set_column(at, field.name, table[at].cast(pa.int64()))
        return tidy(to_pandas(table, owned=True), options)

    frame = parse(chosen := to_read(columns, names))
    if not frame.iloc[:, 0].notna().all():
        # Only the whole row tells a blank line from a row that lacks the chosen values.
        whole = parse(None) if chosen else frame
        frame = frame[whole.notna().any(axis="columns")].reset_index(drop=True)
    idle = [names[j] for j in unnamed if names[j] in frame and not matches(names[j], columns or ())]
    if names[0] in idle and _is_index_of_years(frame, options):
        idle.remove(names[0])
    frame = frame.drop(columns=[name for name in idle if _holds_nothing(frame[name], name == names[0])])
    frame.attrs = {"decimal": "."} if points else {}
    if layout.header:
        frame.attrs["known_header"] = layout.separator, layout.header
    if options.skips_lines:
        column = value_column(layout.names, layout.sample[0], layout.passed_over + footer, options)
        frame.attrs |= {} if column is None else {"known_value_column": column}
    return frame


def as_utf8(raw: bytes, encoding: str) -> bytes:
    if encoding == "utf-8" and raw.isascii() and b"\0" not in raw[:100]:
        return raw
    try:
        text = raw.decode(encoding)
    except (UnicodeError, LookupError) as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
    else:
        if "\0" not in text[:100]:
            return text.removeprefix("\ufeff").encode()
        line = 1
    raise InputError(
        f"line {line} is not {encoding} text. Under `data.read`, set `encoding` (Windows programs write "
        "cp1252 or utf-16), or `format` if this is no text file."
    )


def _has_decimal_points(sample: list[list[str]]) -> bool:
    """Raises if that is in doubt, since semicolons come from countries where 1.234 is over a thousand."""
    dotted = [cell for row in sample for cell in row if re.fullmatch(r"-?\d+\.\d+", cell)]
    if dotted and all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell) for cell in dotted):
        cause = f"has numbers such as {dotted[0]}, whose point may group digits."
        commas = any(re.fullmatch(r"-?[\d.]+,\d+", cell) for row in sample for cell in row)
        raise OptionNeeded(cause, {"decimal": ",", "thousands": "."}, None if commas else {"decimal": "."})
    return bool(dotted)


def _without_footer(raw: bytes, separator: str, options: ReadOptions) -> tuple[bytes, list[list[str]]]:
    """The text, and the cells of the lines that were taken off it."""
    end = len(raw)
    footer: list[list[str]] = []
    while len(footer) < options.skip_footer and end:
        start = max(raw.rfind(b"\n", 0, end), raw.rfind(b"\r", max(end - _HEAD_BYTES, 0), end), 0)
        if not _is_blank(line := raw[start:end].decode(), separator):
            if is_row(cells := cells_of(line, separator), options):
                break
            footer.append(cells)
        end = start
    return raw[:end], footer


def _is_blank(line: str, separator: str) -> bool:
    return not line.strip(separator + ' \t\r\n"\x1a')


def _parse(
    raw: bytes,
    layout: TextLayout,
    names: list[str],
    chosen: list[str] | None,
    options: ReadOptions,
    as_text: set[str],
) -> pa.Table:
    uneven: list[csv.InvalidRow] = []

    def on_uneven_row(row: csv.InvalidRow) -> str:
        if not _is_blank(row.text, layout.separator):
            uneven.append(row)
        return "skip" if len(uneven) <= _LONGEST_FOOTER else "error"

    # Arrow would turn offsets into UTC, and take every such date for year-month-day.
    formatted = options.date_format and options.known_text is None
    dates = {
        name
        for name, cell in zip(names, layout.sample[0], strict=False)
        if _ISO_DATE.match(cell) and (formatted or _UTC_OFFSET.fullmatch(cell))
    }
    try:
        table = csv.read_csv(
            pa.BufferReader(raw),
            csv.ReadOptions(
                column_names=names, skip_rows=layout.lines_above, block_size=2**22, use_threads=False
            ),
            csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=b'"' in raw, invalid_row_handler=on_uneven_row
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(as_text | dates, pa.string()),
                null_values=[*MISSING, *options.missing],
                true_values=["True", "TRUE", "true"],
                false_values=["False", "FALSE", "false"],
                decimal_point=options.decimal or ".",
                include_columns=chosen,
            ),
        )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise InputError(f"is not delimited text: {str(error)[:200]}") from None
    if uneven:
        raise _uneven_rows(raw, uneven, layout.separator, options.skip_footer)
    _check_quotes(raw, table)
    return table


def _uneven_rows(raw: bytes, rows: list[csv.InvalidRow], separator: str, skipped: int) -> InputError:
    first = rows[0]
    found = re.search(rb"[\r\n]" + re.escape(first.text.encode()) + rb"(?![^\r\n])", raw)
    start = found.start() + 1 if found else 0
    line = raw.count(b"\n", 0, start) + 1
    cause = (
        f"line {line}, {quoted(first.text)}, has {first.actual_columns} field(s) where the header has "
        f"{first.expected_columns}."
    )
    if len(rows) <= _LONGEST_FOOTER and len(raw) - start < _HEAD_BYTES:
        rest = [text for text in raw[start:].decode().splitlines() if not _is_blank(text, separator)]
        if len(rest) <= _LONGEST_FOOTER and not any(text.lstrip('" ')[:1].isdigit() for text in rest):
            return OptionNeeded(f"{cause} It looks like a footer.", {"skip_footer": skipped + len(rest)})
    return InputError(
        f"{cause} Mend the line, or set `separator`, `skip_rows` or `skip_footer` under `data.read`."
    )


def _check_quotes(raw: bytes, table: pa.Table) -> None:
    """A quote that never closes takes the rest of the file into the last cell."""
    last = table.columns[-1][-1].as_py() if table.num_rows else None
    if isinstance(last, str) and "\n" in last.strip() and raw.count(b'"') % 2:
        raise InputError(f"has a quote that never closes, before {quoted(last)}. Close it.")


def _usual_types(table: pa.Table) -> pa.Table:
    def usual(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.unit == "s"):
            return pa.timestamp("us", getattr(kind, "tz", None))
        return pa.float64() if pa.types.is_null(kind) else pa.string() if pa.types.is_time(kind) else kind

    return table.cast(pa.schema([(field.name, usual(field.type)) for field in table.schema]))


def _is_index_of_years(frame: pd.DataFrame, options: ReadOptions) -> bool:
    """Row numbers may run from 1950 to 2020 too, but then another column is the time."""
    timed = (TIME_NAME.fullmatch(name) or holds_times(frame[name]) for name in frame.columns[1:])
    return holds_years(frame.iloc[:, 0]) and (options.date_format == "%Y" or not any(timed))


def _holds_nothing(unnamed: pd.Series, first: bool) -> bool:
    """Whether a column with no name is empty, or is the row numbers of a saved index."""
    known = unnamed.dropna()
    if known.empty:
        return True
    if known.dtype.kind not in "if" or (known % 1).any() or known.max() >= _LARGEST_ROW_NUMBER:
        return False
    if known.between(180_001, 219_912).all() and (known % 100).between(1, 12).all():
        # Months, written as 202401.
        return False
    return first or known.is_unique
