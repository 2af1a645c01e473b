"""A run's context as a folder on a worker's own disk, whose arrays all processes there map and so share."""

import mmap
import os
import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backfold.cluster.payloads.environment import DiscreetPickler, Exposed, variables
from backfold.errors import InputError
from backfold.usercode.pickling import CodePickler, Pickled, pickled, prepare_cloudpickle

if TYPE_CHECKING:
    from backfold.fitting.jobs import Context

HEAD, ARRAYS = "head", "arrays"
_ALIGNMENT = 64


@dataclass(frozen=True, eq=False)
class Payload:
    """A pickled context, with the arrays that have a row for each of the table's kept apart, uncopied."""

    head: Pickled
    arrays: list[memoryview]
    context: "Context"

    @classmethod
    def pack(cls, context: "Context", by: type[CodePickler] = CodePickler) -> "Payload":
        arrays: list[memoryview] = []

        def stays_in_head(buffer: pickle.PickleBuffer) -> bool:
            view = memoryview(buffer)
            by_row = view.ndim in (1, 2) and view.shape[:1] == (len(context.table),)  # type: ignore[index]
            if apart := by_row and view.c_contiguous and view.nbytes and len(view.format) == 1:
                arrays.append(view)
            return not apart

        try:
            return cls(pickled(context, stays_in_head, by), arrays, context)
        except Exposed:
            raise
        except Exception as error:
            raise InputError(
                f"{_faulty(context)} cannot be sent to the workers, because it cannot be pickled ({error}). "
                "Make locks, files and connections inside `fit`, or fit in this process with `workers: 0`."
            ) from error

    def write(self, folder: Path) -> None:
        """For workers on this machine. They have our environment, so its values can stay off the disk."""
        payload = self
        if any(os.fsencode(value) in self.head.content for value in variables().values()):
            with suppress(Exposed):
                payload = self.pack(self.context, DiscreetPickler)
        write_head(folder, payload.head.content, [array.nbytes for array in payload.arrays])
        write_arrays(folder, payload.arrays)


def offsets(sizes: Sequence[int]) -> list[int]:
    """Where each array begins in the file."""
    return list(accumulate((size + -size % _ALIGNMENT for size in sizes[:-1]), initial=0))


def write_head(folder: Path, head: bytes, sizes: list[int]) -> None:
    (folder / HEAD).write_bytes(pickle.dumps((head, sizes)))


def write_arrays(folder: Path, arrays: Sequence[Any]) -> None:
    with (folder / ARRAYS).open("wb") as sink:
        for offset, array in zip(offsets([memoryview(one).nbytes for one in arrays]), arrays, strict=True):
            sink.seek(offset)
            sink.write(array)


def open_context(folder: Path) -> "Context":
    prepare_cloudpickle()
    head, sizes = pickle.loads((folder / HEAD).read_bytes())
    with (folder / ARRAYS).open("rb") as source:
        whole = memoryview(mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ))
    spans = zip(offsets(sizes), sizes, strict=True)
    return pickle.loads(head, buffers=[whole[offset : offset + size] for offset, size in spans])


def _faulty(context: "Context") -> str:
    from backfold.study.candidates import final_step

    for number, estimator in enumerate(context.estimators):
        try:
            pickled(estimator)
        except Exception:
            return f"Candidate {number} ({type(final_step(estimator)).__name__})"
    return "A function of the study"
