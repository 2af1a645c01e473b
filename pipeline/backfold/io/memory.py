"""Keeps down the memory that reading and analysing a table leave behind."""

import ctypes
import sys

import pandas as pd
import pyarrow as pa

# Past 100 blocks, pandas warns whoever adds a column.
_MOST_BLOCKS = 50
MANY_ROWS = 1_500_000


def to_pandas(table: pa.Table, *, owned: bool = False) -> pd.DataFrame:
    """Without a copy of the numbers, unless the table is wide. One that is `owned` is used up."""
    split = table.num_columns <= _MOST_BLOCKS
    return table.to_pandas(
        date_as_object=False, split_blocks=split, self_destruct=owned, use_threads=not (owned and split)
    )


def make_room(rows: int) -> None:
    """Before work on so many rows. For few, taking the memory back would cost more than it is worth."""
    if rows > MANY_ROWS:
        release_freed_memory()


def release_freed_memory() -> None:
    """Arrow's allocator and the system's each keep what they have freed, and neither can use the other's."""
    pa.default_memory_pool().release_unused()
    # Only glibc has it, and only glibc needs it.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
