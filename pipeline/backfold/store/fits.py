"""Finished fits, by content key.

Marks lie in Arrow files that carry their own checksum in their name. Forecasts lie beside them as raw
float64, in files whose name says what they cost per byte, so that pruning can drop the cheapest first.
"""

import json
import logging
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from backfold.store.digest import digest
from backfold.store.storage_path import StoragePath, unique_name

FORMAT = 2
FLUSH_SECONDS = 2.0
# Small, because the allocator keeps several times this. Without a store, the disk is a last resort.
_FLUSH_BYTES, _SPILL_BYTES = 8 * 2**20, 64 * 2**20
_KEY_BYTES = 16
_log = logging.getLogger(__name__)


class Note(NamedTuple):
    """What a run that reuses a result must still say of it."""

    kind: Literal["fit warning", "score warning", "fallback"]
    text: str
    """The warning, or the cause of the fallback to clone-and-fit."""


Notes = Sequence[Note]


@dataclass(frozen=True)
class Entry:
    """Some candidates' results on one exam."""

    forecast_key: bytes
    scores_key: bytes
    candidates: bytes
    """Their keys, joined."""
    marks: bytes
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
        return keys, np.frombuffer(self.marks, "<f8").reshape(len(keys), -1)


class FitStore:
    """Safe across threads, and beside other runs. A fault of the storage costs refits, never the run."""

    def __init__(self, place: StoragePath, lineage: str, limit: int, durable: bool = True) -> None:
        self._root, self._limit, self._durable = place, limit, durable
        self._generations = place / f"fits/v{FORMAT}/{lineage}"
        # Apart from the fits, so that pruning cannot bring an earlier generation back.
        self._refits = place / f"refits/v1/{lineage}"
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        self._contents: dict[str, set[bytes]] | None = None
        self._forecasts: dict[bytes, list[Entry]] = {}
        self._pending: list[tuple[Entry, bytes, float]] = []
        self._pending_bytes = self._written = 0
        self._timer: threading.Timer | None = None
        self.fault: str | None = None
        """Why something could not be stored, if so."""

    @cached_property
    def generation(self) -> str:
        """The name of the lineage's latest refit. Fits from before it are never read."""
        return max((name for name in self._refits.sizes() if name.endswith(".refit")), default="0")

    @property
    def _place(self) -> StoragePath:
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

    def find(self, forecast_keys: set[bytes]) -> Iterator[Entry]:
        """What earlier runs stored under any of these keys."""
        if self._contents is None:
            self._contents = {name: set() for name in self._place.sizes() if name.endswith(".arrow")}
        for name, keys in list(self._contents.items()):
            if keys and keys.isdisjoint(forecast_keys):
                continue
            if (table := self._read_scores(name)) is None:
                self._contents.pop(name, None)
                continue
            stored = table["forecast_key"].to_pylist()
            keys.update(stored)
            for record in table.filter([key in forecast_keys for key in stored]).to_pylist():
                entry = Entry(**record)
                self._index(entry)
                yield entry

    def forecast(self, forecast_key: bytes, candidate: bytes, fields: int) -> tuple[np.ndarray, Notes] | None:
        """A kept forecast and its fit's notes, if this run made it or `find` has met it."""
        with self._flushing, self._lock:
            waiting = [(entry, raw) for entry, raw, _ in self._pending if entry.forecast_key == forecast_key]
            written = [(entry, None) for entry in self._forecasts.get(forecast_key, [])]
        for entry, raw in (*waiting, *written):
            if candidate not in (keys := _split_keys(entry.kept)):
                continue
            start = entry.offset + keys.index(candidate) * entry.size
            try:
                content = (
                    raw[start : start + entry.size]
                    if raw
                    else self._place.read(entry.file, start, start + entry.size)
                )
            except Exception:
                # The faults of remote file systems have no common base.
                continue
            if zlib.crc32(content) == entry.checksums[keys.index(candidate)]:
                notes = [note for note in entry.notes_of([candidate])[0] if note.kind != "score warning"]
                return np.frombuffer(content, "<f8").reshape(fields, -1), notes
        return None

    def put(
        self,
        keys: tuple[bytes, bytes],
        candidates: Sequence[bytes],
        marks: np.ndarray,
        kept: Sequence[bytes] = (),
        forecasts: np.ndarray | None = None,
        seconds: float = 0,
        notes: Sequence[Notes] = (),
    ) -> None:
        """Stores marks under (forecast key, marks key), and the forecasts of `kept`, which took `seconds`."""
        entry, raw = Entry(*keys, b"".join(candidates), marks.astype("<f8").tobytes()), b""
        if any(notes):
            noted = {key.hex(): own for key, own in zip(candidates, notes, strict=True) if own}
            entry = replace(entry, notes=json.dumps(noted))
        if forecasts is not None and len(kept):
            forecasts = np.ascontiguousarray(forecasts, "<f8")
            checksums = [zlib.crc32(forecast) for forecast in forecasts]
            entry = replace(entry, kept=b"".join(kept), checksums=checksums, size=forecasts[0].nbytes)
            raw = forecasts.tobytes()
        elif not self._durable:
            return
        with self._lock:
            self._pending.append((entry, raw, seconds))
            self._pending_bytes += len(raw) + len(entry.marks)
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
        with self._flushing:
            with self._lock:
                pending, self._pending, self._pending_bytes = self._pending, [], 0
                if self._timer:
                    self._timer.cancel()
                self._timer = None
            try:
                if pending:
                    self._write(pending)
                if self._written > self._limit // 10:
                    self._prune()
            except Exception as error:
                self._note_fault(error)

    def close(self) -> None:
        self.settle()
        try:
            if self._durable and self._written:
                self._prune()
        except Exception as error:
            self._note_fault(error)

    def _prune(self) -> None:
        self._written = 0
        prune(self._root, self._limit)

    def _note_fault(self, error: Exception) -> None:
        if self.fault is None:
            cause = getattr(error, "strerror", None) or type(error).__name__
            self.fault = f"Some fits could not be stored ({cause}), so the next run will fit them again."
            _log.warning(self.fault)

    def _write(self, pending: list[tuple[Entry, bytes, float]]) -> None:
        name, raw = unique_name(), b"".join(raw for _, raw, _ in pending)
        cost = sum(seconds for *_, seconds in pending) / max(len(raw), 1)
        file, entries, offset = f"{name}_{cost:.2e}.forecasts", [], 0
        for entry, own, _ in pending:
            entries.append(replace(entry, file=file, offset=offset))
            offset += len(own)
        # Marks first: they are small, and all that a resumed run needs.
        table = pa.Table.from_pylist([asdict(entry) for entry in entries], metadata={"format": str(FORMAT)})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        content = sink.getvalue().to_pybytes()
        self._place.write(f"{name}_{digest(content).hex()}.arrow", content)
        if raw:
            self._place.write(file, raw)
        self._written += len(content) + len(raw)
        for entry in entries:
            self._index(entry)

    def _index(self, entry: Entry) -> None:
        if entry.kept:
            with self._lock:
                self._forecasts.setdefault(entry.forecast_key, []).append(
                    replace(entry, candidates=b"", marks=b"")
                )

    def _read_scores(self, name: str) -> pa.Table | None:
        try:
            content = self._place.read(name)
            if name.endswith(f"_{digest(content).hex()}.arrow"):
                return pa.ipc.open_file(content).read_all()
            self._place.remove(name)
        except Exception:
            _log.debug("Cannot read %s; its fits will be made again.", name)
        return None


def prune(store: StoragePath, limit: int) -> tuple[int, int]:
    """Deletes other formats, then cheap forecasts, then old marks. Returns the bytes freed and left."""
    place = store / "fits"
    sizes = {
        name: size
        for name, size in place.sizes().items()
        if name.endswith((".arrow", ".forecasts", ".partial"))
    }
    before = left = sum(sizes.values())
    for name in sorted(sizes, key=_worth):
        if left <= limit:
            break
        place.remove(name)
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
