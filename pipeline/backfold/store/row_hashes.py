"""A hash of each row that a study's run saw, so that the next run can tell what was revised."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from backfold.data.table import Table
from backfold.store.digest import digest
from backfold.store.keys import hash_rows
from backfold.store.storage_path import StoragePath

FORMAT = 1


@dataclass(frozen=True, eq=False)
class RowHashes:
    """The labelled rows, in time order."""

    time: np.ndarray
    hashes: np.ndarray

    @classmethod
    def of(cls, table: Table) -> "RowHashes":
        """Leaves out what other rows decide: positions, class codes, and label ends cut at the last step."""
        timeline, labels = table.timeline, table.labels(slice(None))
        columns = [timeline.time, labels.astype(float) if labels.dtype.kind in "biuf" else labels]
        if table.prices is not None:
            columns.append(table.prices.at(timeline.step, timeline.entity))
        return cls(timeline.time, hash_rows(table, columns))

    @cached_property
    def name(self) -> str:
        return digest(self.time.tobytes(), self.hashes.tobytes()).hex()

    def absent_from(self, other: "RowHashes") -> np.ndarray:
        """The times of the rows that `other` lacks."""
        return self.time[~pd.Index(self.hashes).isin(other.hashes)]


class RowHashStore:
    def __init__(self, store: StoragePath, study: str) -> None:
        self._folder = store / f"rows/v{FORMAT}/{study}"

    def keep(self, row_hashes: RowHashes) -> None:
        table = pa.table({"time": row_hashes.time, "hashes": row_hashes.hashes})
        sink, options = (
            pa.BufferOutputStream(pa.system_memory_pool()),
            pa.ipc.IpcWriteOptions(compression="zstd"),
        )
        with pa.ipc.new_file(sink, table.schema, options=options) as writer:
            writer.write_table(table, max_chunksize=2**17)
        self._folder.write(f"{row_hashes.name}.arrow", sink.getvalue().to_pybytes())

    def remove_all_but(self, names: Collection[str]) -> None:
        for file in self._folder.sizes():
            if file.endswith(".arrow") and file.removesuffix(".arrow") not in names:
                self._folder.remove(file)

    def find(self, name: str) -> RowHashes | None:
        """None if they are gone or damaged."""
        try:
            table = pa.ipc.open_file(self._folder.read(f"{name}.arrow")).read_all()
            row_hashes = RowHashes(table["time"].to_numpy(), table["hashes"].to_numpy())
        except (OSError, KeyError, pa.ArrowException):
            return None
        return row_hashes if row_hashes.name == name else None
