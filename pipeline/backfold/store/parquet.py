"""Writes a table as Parquet."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa

_AHEAD = 2


def write_parquet(pieces: Iterable[pd.DataFrame], file: Path) -> None:
    """Times and row numbers rise steadily, and floats seldom repeat, so a dictionary suits neither."""
    from pyarrow import parquet

    first = next(pieces := iter(pieces))
    kinds = {name: dtype.kind for name, dtype in first.dtypes.items()}
    deltas = {name: "DELTA_BINARY_PACKED" for name, kind in kinds.items() if kind in "iM"}
    repeating = [name for name, kind in kinds.items() if kind not in "iMf"]
    head = pa.Table.from_pandas(first, preserve_index=False, nthreads=1)
    rest = (pa.Table.from_pandas(piece, head.schema, preserve_index=False, nthreads=1) for piece in pieces)
    options = {"column_encoding": deltas, "use_dictionary": repeating, "memory_pool": pa.system_memory_pool()}
    with parquet.ParquetWriter(file, head.schema, **options) as writer, ThreadPoolExecutor(1) as pool:
        # Arrow encodes without the interpreter's lock, so the next piece is made meanwhile.
        written: deque[Future[None]] = deque()
        for table in chain([head], rest):
            written.append(pool.submit(writer.write_table, table))
            if len(written) > _AHEAD:
                written.popleft().result()
        for one in written:
            one.result()
