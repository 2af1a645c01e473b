"""Keeps down the memory that reading a table leaves behind."""

import ctypes
import sys

import pandas as pd
import pyarrow as pa

# Past 100 blocks, pandas warns whoever adds a column.
_MOST_BLOCKS = 50


def to_pandas(table: pa.Table, *, owned: bool = False) -> pd.DataFrame:
    """Without a copy of the numbers, unless the table is wide. One that is `owned` is used up."""
    split = table.num_columns <= _MOST_BLOCKS
    return table.to_pandas(
        date_as_object=False, split_blocks=split, self_destruct=owned, use_threads=not (owned and split)
    )


def release_freed_memory() -> None:
    """Arrow's allocator and the system's each keep what they have freed, and neither can use the other's."""
    pa.default_memory_pool().release_unused()
    # Only glibc has it, and only glibc needs it.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
