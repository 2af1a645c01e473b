"""Cuts delimited text into pieces that can be parsed one at a time, and joins their tables."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa

PIECE_BYTES = 16 * 2**20


class TypesDiffer(Exception):
    """A column's type can be told only from the whole text."""


def pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    """Each ends with a line, outside any quotes."""
    rest = b""
    # Reading as much again keeps the time linear where a stray quote prevents every cut.
    while more := file.read(max(PIECE_BYTES, len(rest))):
        rest += more
        end = rest.rfind(b"\n") + 1
        if b'"' in rest:
            quotes = rest.count(b'"', 0, end)
            while quotes % 2:
                earlier = rest.rfind(b"\n", 0, rest.rfind(b'"', 0, end)) + 1
                quotes, end = quotes - rest.count(b'"', earlier, end), earlier
        if end:
            piece, rest = rest[:end], rest[end:]
            yield piece
    if rest:
        yield rest


def joined(tables: list[pa.Table]) -> pa.Table:
    """In the types that parsing them as one would give."""
    for types in zip(*(table.schema.types for table in tables), strict=True):
        found = set(types) - {pa.null()}
        times = all(map(pa.types.is_timestamp, found)) and len({kind.tz for kind in found}) == 1
        if len(found) > 1 and not times and found != {pa.int64(), pa.float64()}:
            raise TypesDiffer
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowInvalid:
        raise TypesDiffer from None
