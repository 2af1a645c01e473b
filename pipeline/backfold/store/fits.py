"""Finished fits, by content key.

Scores lie in Arrow files that carry their own checksum in their name. Forecasts lie beside them as raw
float64, in files whose name says what they cost per byte, so that pruning can drop the cheapest first.
"""

import json
import logging
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from backfold.store.digest import digest
from backfold.store.notes import Note, Notes
from backfold.store.storage_path import StoragePath, unique_name

FORMAT = 2
FLUSH_SECONDS = 2.0
# Small, because the allocator keeps several times this. Without a store, the disk is a last resort.
_FLUSH_BYTES, _SPILL_BYTES = 8 * 2**20, 16 * 2**20
_KEY_BYTES = 16
# Small forecasts are read with their neighbours, since each read has a cost of its own.
_LEAST_READ = 2**18
# After a slow fault the store is left alone for so many times as long, so that timeouts cost the run little.
_SLOW_FAULT_SECONDS, _PAUSE_FACTOR = 3.0, 20
_NOT_STORED = "Some fits could not be stored ({}), so the next run will fit them again."
_NOT_READ = "The store could not be read ({}), so some fits are made again, and may not be stored."
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredResult:
    """Some candidates' results on one test set."""

    forecast_key: bytes
    scores_key: bytes
    candidates: bytes
    """Their keys, joined."""
    scores: bytes
    kept: bytes = b""
    """The keys of those whose forecasts were stored."""
    checksums: list[int] = field(default_factory=list)
    file: str = ""
    offset: int = 0
    size: int = 0
    """Bytes of one forecast."""
    notes: str = ""
    """JSON: the notes of each candidate that has any, by its key in hexadecimal."""

    def notes_of(self, candidates: Sequence[bytes]) -> list[Notes]:
        if not self.notes:
            return [()] * len(candidates)
        found = json.loads(self.notes)
        return [[Note(*note) for note in found.get(key.hex(), ())] for key in candidates]

    def scores_by_candidate(self) -> tuple[list[bytes], np.ndarray]:
        keys = _split_keys(self.candidates)
        return keys, np.frombuffer(self.scores, "<f8").reshape(len(keys), -1)


class FitStore:
    """Safe across threads, and beside other runs. A fault of the storage costs refits, never the run."""

    def __init__(self, root: StoragePath, lineage: str, limit: int, durable: bool = True) -> None:
        self._root, self._limit, self._durable = root, limit, durable
        self._generations = root / f"fits/v{FORMAT}/{lineage}"
        # Apart from the fits, so that pruning cannot bring an earlier generation back.
        self._refits = root / f"refits/v1/{lineage}"
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        self._contents: dict[str, set[bytes]] | None = None
        self._forecasts: dict[bytes, list[StoredResult]] = {}
        self._pending: dict[bytes, list[tuple[StoredResult, bytes, float]]] = {}
        """By forecast key."""
        self._last_read = ("", 0, b"")
        self._pending_bytes = self._written = 0
        self._timer: threading.Timer | None = None
        self._paused_until = 0.0
        self.fault: str | None = None
        """Why something could not be stored, if so."""

    @cached_property
    def generation(self) -> str:
        """The name of the lineage's latest refit. Fits from before it are never read."""
        return max((name for name in self._refits.sizes() if name.endswith(".refit")), default="0")

    @property
    def _folder(self) -> StoragePath:
        return self._generations / self.generation

    def start_afresh(self) -> None:
        """Discards the lineage's fits, and any that runs under way will add. Call it before all else."""
        # Counted, because the clocks of machines that share a store may differ.
        name = f"{int(self.generation.partition('-')[0]) + 1:08d}-{unique_name()}.refit"
        discarded = self._generations.sizes()
        self._refits.write(name, b"")
        self.generation = name
        # Only space is at stake.
        with suppress(OSError):
            for file in discarded:
                self._generations.remove(file)

    def find(self, forecast_keys: set[bytes]) -> Iterator[StoredResult]:
        """What earlier runs stored under any of these keys."""
        if self._contents is None:
            self._contents = {}
            with self._faults_noted(_NOT_READ):
                self._contents = {name: set() for name in self._folder.sizes() if name.endswith(".arrow")}
        for name, keys in list(self._contents.items()):
            if keys and keys.isdisjoint(forecast_keys):
                continue
            if (table := self._read_scores(name)) is None:
                self._contents.pop(name, None)
                continue
            stored = table["forecast_key"].to_pylist()
            keys.update(stored)
            for record in table.filter([key in forecast_keys for key in stored]).to_pylist():
                result = StoredResult(**record)
                self._index(result)
                yield result

    def forecast(self, forecast_key: bytes, candidate: bytes, fields: int) -> tuple[np.ndarray, Notes] | None:
        """A kept forecast and its fit's notes, if this run made it or `find` has met it."""
        with self._flushing, self._lock:
            waiting = [(result, raw) for result, raw, _ in self._pending.get(forecast_key, [])]
            written = [(result, None) for result in self._forecasts.get(forecast_key, [])]
        for result, raw in (*waiting, *written):
            if candidate not in (keys := _split_keys(result.kept)):
                continue
            start = result.offset + keys.index(candidate) * result.size
            stop = start + result.size
            content = raw[start:stop] if raw else self._read_forecast(result.file, start, stop)
            if len(content) == result.size and zlib.crc32(content) == result.checksums[keys.index(candidate)]:
                notes = [note for note in result.notes_of([candidate])[0] if note.kind != "score warning"]
                return np.frombuffer(content, "<f8").reshape(fields, -1), notes
        return None

    def put(
        self,
        keys: tuple[bytes, bytes],
        candidates: Sequence[bytes],
        scores: np.ndarray,
        kept: Sequence[bytes] = (),
        forecasts: np.ndarray | None = None,
        seconds: float = 0,
        notes: Sequence[Notes] = (),
    ) -> None:
        """Stores scores by (forecast key, scores key), and the forecasts of `kept`, which took `seconds`."""
        result, raw = StoredResult(*keys, b"".join(candidates), scores.astype("<f8").tobytes()), b""
        if any(notes):
            noted = {key.hex(): own for key, own in zip(candidates, notes, strict=True) if own}
            result = replace(result, notes=json.dumps(noted))
        if forecasts is not None and len(kept):
            forecasts = np.ascontiguousarray(forecasts, "<f8")
            checksums = [zlib.crc32(forecast) for forecast in forecasts]
            result = replace(result, kept=b"".join(kept), checksums=checksums, size=forecasts[0].nbytes)
            raw = forecasts.tobytes()
        elif not self._durable:
            return
        with self._lock:
            self._pending.setdefault(result.forecast_key, []).append((result, raw, seconds))
            self._pending_bytes += len(raw) + len(result.scores)
            if self._durable and self._timer is None:
                self._timer = threading.Timer(FLUSH_SECONDS, self.flush)
                self._timer.daemon = True
                self._timer.start()
        if self._pending_bytes > (_FLUSH_BYTES if self._durable else _SPILL_BYTES):
            self.flush()

    def settle(self) -> None:
        """Makes all that was put durable, if this store is."""
        if self._durable:
            self.flush()

    def flush(self) -> None:
        with self._flushing, self._faults_noted():
            with self._lock:
                pending, self._pending, self._pending_bytes = self._pending, {}, 0
                if self._timer:
                    self._timer.cancel()
                self._timer = None
            if self._is_paused():
                return
            if pending:
                self._write([one for own in pending.values() for one in own])
            if self._written > self._limit // 10:
                self._prune()

    def close(self) -> None:
        self.settle()
        if self._durable and self._written and not self._is_paused():
            with self._faults_noted():
                self._prune()

    def _prune(self) -> None:
        self._written = 0
        prune(self._root, self._limit)

    def _is_paused(self) -> bool:
        return time.monotonic() < self._paused_until

    @contextmanager
    def _faults_noted(self, message: str = _NOT_STORED) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except Exception as error:
            if (took := time.monotonic() - began) > _SLOW_FAULT_SECONDS:
                self._paused_until = began + _PAUSE_FACTOR * took
            if self.fault is None:
                self.fault = message.format(getattr(error, "strerror", None) or type(error).__name__)
                _log.warning(self.fault)

    def _read(self, name: str, start: int | None = None, stop: int | None = None) -> bytes | None:
        """None if it cannot be read. A file that another run has pruned is no fault."""
        if not self._is_paused():
            with self._faults_noted(_NOT_READ), suppress(FileNotFoundError):
                return self._folder.read(name, start, stop)
        return None

    def _write(self, pending: list[tuple[StoredResult, bytes, float]]) -> None:
        name, raw = unique_name(), b"".join(raw for _, raw, _ in pending)
        cost = sum(seconds for *_, seconds in pending) / max(len(raw), 1)
        file, results, offset = f"{name}_{cost:.2e}.forecasts", [], 0
        for result, own, _ in pending:
            results.append(replace(result, file=file, offset=offset))
            offset += len(own)
        # Scores first: they are small, and all that a resumed run needs.
        table = pa.Table.from_pylist([vars(result) for result in results], metadata={"format": str(FORMAT)})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        content = sink.getvalue().to_pybytes()
        self._folder.write(f"{name}_{digest(content).hex()}.arrow", content)
        if raw:
            self._folder.write(file, raw)
        self._written += len(content) + len(raw)
        for result in results:
            self._index(result)

    def _index(self, result: StoredResult) -> None:
        if result.kept:
            slim = replace(result, candidates=b"", scores=b"")
            with self._lock:
                self._forecasts.setdefault(result.forecast_key, []).append(slim)

    def _read_forecast(self, file: str, start: int, stop: int) -> bytes:
        if stop - start >= _LEAST_READ:
            return self._read(file, start, stop) or b""
        name, first, content = self._last_read
        if name != file or start < first or stop > first + len(content):
            first = start - start % _LEAST_READ
            content = self._read(file, first, max(stop, first + _LEAST_READ)) or b""
            self._last_read = file, first, content
        return content[start - first : stop - first]

    def _read_scores(self, name: str) -> pa.Table | None:
        if (content := self._read(name)) is None:
            return None
        with suppress(OSError, pa.ArrowException):
            if name.endswith(f"_{digest(content).hex()}.arrow"):
                return pa.ipc.open_file(content).read_all()
            self._folder.remove(name)
        return None


def prune(store: StoragePath, limit: int) -> tuple[int, int]:
    """Deletes other formats, then cheap forecasts, then old scores. Returns the bytes freed and left."""
    folder, suffixes = store / "fits", (".arrow", ".forecasts", ".partial")
    sizes = {name: size for name, size in folder.sizes().items() if name.endswith(suffixes)}
    before = left = sum(sizes.values())
    for name in sorted(sizes, key=_worth):
        if left <= limit:
            break
        folder.remove(name)
        left -= sizes[name]
    return before - left, left


def _worth(path: str) -> tuple[int, float, str]:
    name = path.rpartition("/")[2]
    if not path.startswith(f"v{FORMAT}/"):
        return -1, 0, name
    try:
        return 0, float(name.removesuffix(".forecasts").rpartition("_")[2]), name
    except ValueError:
        return 1, 0, name


def _split_keys(joined: bytes) -> list[bytes]:
    return [joined[start : start + _KEY_BYTES] for start in range(0, len(joined), _KEY_BYTES)]
