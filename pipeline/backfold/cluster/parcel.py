"""Carries a run's context to the workers, once each."""

import mmap
import pickle
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from backfold.fitting.batch import Context
from backfold.study.usercode import is_user_module

_ALIGNMENT = 64
_opening = threading.Lock()


@dataclass(eq=False)
class Parcel:
    """A pickled context. Its arrays travel with it, or lie in a file that workers map and so share."""

    head: bytes
    buffers: list[Any]
    """The arrays' bytes; with `file`, each one's offset and size."""
    file: Path | None = None
    _context: Context | None = None

    @classmethod
    def pack(cls, context: Context, file: Path | None = None) -> "Parcel":
        arrays: list[pickle.PickleBuffer] = []
        head = dumps_with_user_code(context, arrays.append)
        if file is None:
            return cls(head, [array.raw().tobytes() for array in arrays])
        places = []
        with file.open("wb") as sink:
            for array in arrays:
                sink.write(bytes(_ALIGNMENT - sink.tell() % _ALIGNMENT))
                places.append((sink.tell(), sink.write(array.raw())))
        return cls(head, places, file)

    def open(self) -> Context:
        with _opening:
            if self._context is None:
                buffers = self.buffers
                if self.file:
                    with self.file.open("rb") as source:
                        whole = memoryview(mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ))
                    buffers = [whole[offset : offset + size] for offset, size in self.buffers]
                self._context = pickle.loads(self.head, buffers=buffers)
            return self._context

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.head, self.buffers, self.file)


def dumps_with_user_code(
    value: Any, take_buffer: Callable[[pickle.PickleBuffer], None] | None = None
) -> bytes:
    """The user's classes and functions go by value, so that workers need none of the user's files."""
    registered = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in list(sys.modules.items())
        if name not in registered and is_user_module(module) and module.__name__ == name
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value, protocol=5, buffer_callback=take_buffer)
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
