"""Keeps down the memory that reading a table leaves behind."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa

# Past 100 blocks, pandas warns whoever adds a column.
_MOST_BLOCKS = 50


def to_pandas(table: pa.Table, date_as_object: bool = True) -> pd.DataFrame:
    """Without a copy of the numbers, unless the table is wide."""
    return table.to_pandas(date_as_object=date_as_object, split_blocks=table.num_columns <= _MOST_BLOCKS)


@contextmanager
def reading_memory() -> Iterator[None]:
    """Arrow takes the system's allocator meanwhile, since its own never gives all back. Then it gives back."""
    usual = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        pa.set_memory_pool(usual)
        release_freed_memory()


def release_freed_memory() -> None:
    """Arrow's allocator and the system's each keep what they have freed, and neither can use the other's."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
