"""Large arrays that are read now and then, kept on disk in between."""

import mmap
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import IO, NamedTuple, TypeVar

import numpy as np

Key = TypeVar("Key")
HELD_BYTES = 8 * 2**20


class _Extent(NamedTuple):
    offset: int
    size: int
    shape: tuple[int, ...]
    dtype: np.dtype


class SpilledArrays(Mapping[Key, np.ndarray]):
    """The first `HELD_BYTES` stay in memory. The rest go to a file with no name, which ends with this object.

    An array that is read from the file is read-only, and takes memory only while the caller holds it.
    """

    def __init__(self, share: float = 1) -> None:
        """Only that share of `HELD_BYTES` stays in memory."""
        self._most = share * HELD_BYTES
        self._arrays: dict[Key, np.ndarray | _Extent] = {}
        self._held, self._lock = 0, threading.Lock()
        self._file: IO[bytes] | None = None

    def __setitem__(self, key: Key, array: np.ndarray) -> None:
        with self._lock:
            if array.nbytes and self._held + array.nbytes > self._most:
                # A full disk costs memory, never the run.
                with suppress(OSError):
                    self._arrays[key] = self._written(array)
                    return
            self._arrays[key] = array
            self._held += array.nbytes

    def _written(self, array: np.ndarray) -> _Extent:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset = self._file.seek(-self._file.tell() % mmap.ALLOCATIONGRANULARITY, 1)
        content = np.ascontiguousarray(array).data.cast("B")
        while content:
            content = content[self._file.write(content) :]
        return _Extent(offset, array.nbytes, array.shape, array.dtype)

    def __getitem__(self, key: Key) -> np.ndarray:
        if not isinstance(extent := self._arrays[key], _Extent):
            return extent
        assert self._file is not None
        mapped = mmap.mmap(self._file.fileno(), extent.size, access=mmap.ACCESS_READ, offset=extent.offset)
        return np.frombuffer(mapped, extent.dtype).reshape(extent.shape)

    def keep(self, key: Key, make: Callable[[], np.ndarray]) -> np.ndarray:
        """What `make` returns, made once."""
        if key not in self._arrays:
            self[key] = make()
        return self[key]

    def __contains__(self, key: object) -> bool:
        return key in self._arrays

    def __iter__(self) -> Iterator[Key]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)
