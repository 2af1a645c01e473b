"""Keeps a closed, full or unread standard stream from failing a fit or a run. For our own processes only."""

import io
import os
import sys
from typing import Any

write_errors: dict[int, OSError] = {}
"""The first that each descriptor has met."""


class _Lossy(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            write_errors.setdefault(self.fileno(), error)
            return len(content)


def guard_streams() -> None:
    """From now on, what cannot be written is dropped."""
    # The next file or socket would take a closed stream's number, and so get what libraries print.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    for number, name in enumerate(("stdout", "stderr"), 1):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.TextIOWrapper(_Lossy(number, "w", closefd=False), "utf-8", "replace"))
        # A Windows console is no plain file.
        elif stream is getattr(sys, f"__{name}__") and not (os.name == "nt" and stream.isatty()):
            stream.flush()
            raw = _Lossy(number, "w", closefd=False)
            guarded = io.TextIOWrapper(
                raw if stream.write_through else io.BufferedWriter(raw),
                stream.encoding,
                "backslashreplace" if stream.errors == "strict" else stream.errors,
                line_buffering=stream.line_buffering,
                write_through=stream.write_through,
            )
            setattr(sys, name, guarded)
