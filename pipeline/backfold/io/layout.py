"""Finds the separator and the header of delimited text from its first lines."""

import csv
import io
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, takewhile

from backfold.errors import InputError
from backfold.io.cells import TIME_NAME, is_row, is_value
from backfold.io.fixes import quoted
from backfold.study.reading import ReadOptions

_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 300


@dataclass(frozen=True)
class TextLayout:
    separator: str
    names: list[str]
    """One for each field of a row; empty where the header gives none."""
    lines_above: int
    """Lines before the first row of values."""
    sample: list[list[str]]
    """The first rows of values."""
    header: tuple[tuple[str, ...], ...]
    """Its rows, as they are written."""
    passed_over: list[list[str]]
    """The header's rows or, where `names` stands in for it, the lines above the values."""


def find_layout(head: str, options: ReadOptions) -> TextLayout:
    lines, skipped = io.StringIO(head, newline="").readlines(), options.skip_rows or 0
    known = _known_header(lines[skipped:], options)
    if skipped and not known and (known := _known_header(lines, options)):
        skipped = 0
    separator = known[0] if known else options.separator or _separator(lines[skipped:] or lines)
    titles = []
    if options.names:
        titles = _before_rows((cells_of(line, separator) for line in lines[:skipped]), options)
        skipped = len(titles)
    rows, line_ends = _split(lines[skipped:], separator)
    if not rows:
        raise InputError("holds no table.")
    width = _usual_width(rows)[0]
    if options.names:
        top, count, names = 0, 0, list(options.names)
        if not (filled := _filled_width(rows, width)) <= len(names) <= width:
            raise InputError(f"has {filled} columns, but `data.read.names` gives {len(names)} names.")
        names += [""] * (width - len(names))
    else:
        if known:
            top, count = known[1:]
        elif options.skip_rows is not None:
            top, count = 0, 1
        else:
            top, count = _header(rows, width, options.header_rows or 1)
        if options.header_rows:
            count = 1 + len(_before_rows(rows[top + 1 : top + options.header_rows], options))
        if top + count >= len(rows):
            raise InputError("has a header but no rows.")
        names = _names(rows[top : top + count], rows[top + count :])
    below = top + count
    above, header = skipped + (line_ends[below - 1] if below else 0), tuple(map(tuple, rows[top:below]))
    return TextLayout(separator, names, above, rows[below:], header, titles + rows[top:below])


def cells_of(line: str, separator: str) -> list[str]:
    return next(iter(_split([line.strip("\r\n")], separator)[0]), [])


def _before_rows(lines: Iterable[list[str]], options: ReadOptions) -> list[list[str]]:
    return list(takewhile(lambda cells: not is_row(cells, options), lines))


def _known_header(lines: list[str], options: ReadOptions) -> tuple[str, int, int] | None:
    """The separator, the header's first row and how many it takes, if the text has the known header."""
    if not options.known_header or options.separator not in (None, options.known_header[0]):
        return None
    separator, header = options.known_header
    rows, count = tuple(map(tuple, _split(lines, separator)[0])), len(header)
    return next(
        ((separator, top, count) for top in range(len(rows)) if rows[top : top + count] == header), None
    )


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows that are not blank, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    filled = (([cell.strip() for cell in row], reader.line_num) for row in reader if "".join(row).strip())
    try:
        sample = list(islice(filled, _SAMPLE_ROWS))
    except csv.Error as error:
        raise InputError(
            f"line {reader.line_num} is not delimited text ({error}). Check its quotes."
        ) from None
    return [row for row, _ in sample], [line for _, line in sample]


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of fields, and the rows that have it."""
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))


def _filled_width(rows: list[list[str]], width: int) -> int:
    """Without the empty fields that separators at the end of every line make."""
    while width and not any(row[width - 1] for row in rows if len(row) >= width):
        width -= 1
    return width


def _separator(lines: list[str]) -> str:
    """The first separator that splits most lines alike. Commas come last, since numbers hold them too."""
    for separator in _SEPARATORS + " ":
        rows = _split(lines, separator)[0] if any(separator in line for line in lines[:_SAMPLE_ROWS]) else []
        width, count = _usual_width(rows)
        fewest = max(min(width - 1, _filled_width(rows, width)), 2)
        # A separator that only the values hold, as in "a|b", leaves the header in one piece.
        has_header = any(len(row) >= fewest and not is_value(row[0]) for row in rows)
        if width > 1 and 2 * count >= len(rows) and (has_header or "," not in lines[0]):
            return separator
    return ","


def _header(rows: list[list[str]], width: int, stated_rows: int) -> tuple[int, int]:
    """The header's first row, and how many rows it takes."""
    body = [row for row in rows[len(rows) // 2 :] if len(row) == width]
    valued = (j for j in range(width) if 2 * sum(is_value(row[j]) for row in body) > len(body))
    anchor = next(valued, None)
    fewest = max(min(width - 1, _filled_width(body, width)), min(width, 2))
    wide = [i for i, row in enumerate(rows) if len(row) >= fewest] or [0]
    if anchor is None:
        return wide[0], 1
    # A title may be a date, so the values begin with a row that holds more than one thing.
    starts = (i for i in wide if len(rows[i]) == width and is_value(rows[i][anchor]))
    start = next((i for i in starts if i > wide[0] or sum(map(bool, rows[i])) >= min(width, 2)), len(rows))
    above = [i for i in wide if i < start]
    if not above:
        raise InputError(
            f"has no header that fits its first row of values, {quoted(', '.join(rows[start]))}. Under "
            f"`data.read`, give `names: [...]` for its {_filled_width(rows, width)} columns, or "
            "`skip_rows: 0` if that row is the header."
        )
    last = rows[above[-1]]
    if width > 1 and last[0] and not any(last[1:]):
        # pandas writes several header rows, then the name of the index on a row of its own.
        full = [i for i in above if all(rows[i][1:]) and len(rows[i]) == width]
        if len(full) > 1:
            return full[0], above[-1] - full[0] + 1

    def likeness(i: int) -> tuple[int, bool, int]:
        words = {cell for cell in rows[i] if cell and not is_value(cell)}
        timed = any(TIME_NAME.search(word) for word in words)
        return len(set(rows[i]) - {""}) if timed else len(words), timed, i

    # A header of several rows has to end above the values.
    return max([i for i in above if i + stated_rows <= start] or above, key=likeness), 1


def _names(header: list[list[str]], body: list[list[str]]) -> list[str]:
    width = _usual_width(body)[0]
    names, *lower = [list(row) for row in header]
    if lower and not any(lower[-1][1:]):
        names[0] = lower.pop()[0]
        lower = [["", *row[1:]] for row in lower]
    for row in lower:
        counts = Counter(names)
        for j, part in enumerate(row[: len(names)]):
            if part and (counts[names[j]] > 1 or not names[j]):
                names[j] = f"{names[j]}_{part}".lstrip("_")
    if len(names) >= _filled_width(body, width):
        names += [""] * (width - len(names))
    elif len(names) == width - 1:
        # Each row begins with a row name, as R writes them.
        names = ["", *names]
    while len(names) > width and not names[-1]:
        names.pop()
    return names
