"""All that a remote worker needs for a run, given that it shares no disk with the driver."""

import errno
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from backfold.cluster.payloads import versions
from backfold.cluster.payloads.payload import ARRAYS, Payload, offsets, write_arrays, write_head
from backfold.store.storage_path import StoragePath, unique_name

_GROUP_BYTES = 8 * 2**20
_ABANDONED_SECONDS = 7 * 86_400
# Measured: how many copies a worker holds at once of what comes through Dask, and of a staged row group.
_SENT_COPIES, _GROUP_COPIES = 3, 8


@dataclass(frozen=True)
class Footprint:
    """What a payload takes on a worker."""

    data: int
    """The bytes on its disk."""
    memory: int
    """The most bytes in its process, while it loads them."""
    staged: bool

    @classmethod
    def of(cls, payload: Payload, staged: bool) -> "Footprint":
        head, arrays = len(payload.head.content), sum(array.nbytes for array in payload.arrays)
        held = _GROUP_COPIES * min(arrays, _GROUP_BYTES) if staged else _SENT_COPIES * arrays
        return cls(head + arrays, _SENT_COPIES * head + held, staged)


@dataclass(frozen=True)
class Staged:
    """The sorted table as a Parquet file in object storage, which each worker reads for itself."""

    location: str
    name: str
    shapes: list[tuple[int, int]]
    """For each array, its columns and its bytes."""
    checksums: list[int]

    @classmethod
    def write(cls, location: str, views: Sequence[memoryview]) -> "Staged":
        remote, name = _folder(location), f"{unique_name()}.parquet"
        oldest = f"{time.time_ns() - _ABANDONED_SECONDS * 10**9:020d}"
        for earlier in remote.sizes():
            if earlier.endswith(".parquet") and earlier[:20].isdigit() and earlier < oldest:
                remote.remove(earlier)
        arrays = [np.asarray(view).reshape(len(view), -1) for view in views]
        step = max(1, _GROUP_BYTES // sum(array[0].nbytes for array in arrays))
        with remote.writing(name) as sink:
            schema = _group(arrays, 0, 0).schema
            with pq.ParquetWriter(sink, schema, use_dictionary=False, write_statistics=False) as writer:
                for start in range(0, len(arrays[0]), step):
                    writer.write_table(_group(arrays, start, start + step))
        shapes = [(array.shape[1], array.nbytes) for array in arrays]
        return cls(location, name, shapes, [zlib.crc32(array.data) for array in arrays])

    def fetch(self, folder: Path) -> None:
        """Writes a payload's arrays, a row group at a time, and checks them against the driver's."""
        remote = _folder(self.location)
        positions, checksums = offsets([size for _, size in self.shapes]), [0] * len(self.shapes)
        with remote.files.open((remote / self.name).root) as source, (folder / ARRAYS).open("wb") as sink:
            file = pq.ParquetFile(source)
            for group in range(file.num_row_groups):
                columns = iter(file.read_row_group(group, use_threads=False).columns)
                for number, (width, _) in enumerate(self.shapes):
                    rows = np.column_stack([next(columns).to_numpy() for _ in range(width)])
                    sink.seek(positions[number])
                    positions[number] += sink.write(rows.data)
                    checksums[number] = zlib.crc32(rows.data, checksums[number])
        if checksums != self.checksums:
            raise ValueError("the file differs from the driver's table")

    def remove(self) -> None:
        _folder(self.location).remove(self.name)


class StagingUnreadable(Exception):
    """A worker cannot read the staged table."""


@dataclass(frozen=True)
class RemotePayload:
    versions: versions.Versions
    head: bytes
    arrays: list[bytes] | Staged

    def unpack(self, folder: Path) -> None:
        """Leaves the folder as `Payload.write` would."""
        versions.require_same(self.versions, versions.installed(self.versions), "A worker")
        if isinstance(self.arrays, list):
            write_head(folder, self.head, [len(array) for array in self.arrays])
            write_arrays(folder, self.arrays)
            return
        write_head(folder, self.head, [size for _, size in self.arrays.shapes])
        try:
            self.arrays.fetch(folder)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise StagingUnreadable(f"{type(error).__name__}: {error}") from None


def _folder(location: str) -> StoragePath:
    return StoragePath.at(location) / "backfold-snapshots"


def _group(arrays: list[np.ndarray], start: int, stop: int) -> pa.Table:
    columns = [column for array in arrays for column in array[start:stop].T]
    return pa.table({str(number): column for number, column in enumerate(columns)})
