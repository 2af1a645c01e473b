"""Pickles a value for the workers."""

import io
from dataclasses import dataclass
from typing import Any

from backfold.usercode.pickling import CodePickler, TakeBuffer


@dataclass(frozen=True)
class Pickled:
    content: bytes
    packages: set[str]
    """The top-level packages of its classes and functions, and those that the user's functions import."""


def pickled(
    value: Any, take_buffer: TakeBuffer | None = None, by: type[CodePickler] = CodePickler
) -> Pickled:
    """The user's classes and functions go by value, so that workers need none of the user's files."""
    sink = io.BytesIO()
    pickler = by(sink, take_buffer)
    pickler.dump(value)
    return Pickled(sink.getvalue(), pickler.packages)
