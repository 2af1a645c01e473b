"""A folder on any fsspec file system, written atomically."""

import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from backfold.errors import InputError

_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class StoragePath:
    files: Any
    root: str

    @classmethod
    def at(cls, location: str) -> "StoragePath":
        try:
            return cls(*fsspec.core.url_to_fs(location))
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open the store: {error}") from None

    def __truediv__(self, name: str) -> "StoragePath":
        return StoragePath(self.files, f"{self.root.rstrip('/')}/{name}")

    def sizes(self) -> dict[str, int]:
        """Every file below, by its path from here."""
        self.files.invalidate_cache()
        try:
            found = self.files.find(self.root, detail=True)
        except FileNotFoundError:
            return {}
        return {path[len(self.root) :].lstrip("/"): info["size"] for path, info in sorted(found.items())}

    def read(self, name: str, start: int | None = None, stop: int | None = None) -> bytes:
        return self.files.cat_file((self / name).root, start=start, end=stop)

    def read_many(self, names: list[str]) -> list[Any]:
        """Each file's bytes, or the error that reading it raised. Remote files are fetched together."""
        paths = [(self / name).root for name in names]
        return self.files.cat_ranges(paths, None, None, on_error="return") if paths else []

    def write(self, name: str, content: bytes) -> None:
        path = (self / name).root
        if not isinstance(self.files, LocalFileSystem):
            # Object stores show an object only once it is whole.
            self.files.pipe_file(path, content)
            return
        self.files.makedirs(path.rpartition("/")[0], exist_ok=True)
        # Two runs may write the same file at once.
        partial = f".{uuid.uuid4().hex[:12]}.partial"
        try:
            self.files.pipe_file(path + partial, content)
            self.files.mv(path + partial, path)
        except BaseException:
            self.remove(name + partial)
            raise

    def remove_abandoned(self) -> None:
        """Removes what killed runs left half written in a store. A recent file may be a live run's."""
        if not isinstance(self.files, LocalFileSystem):
            return
        for part in ("fits", "ledger", "rows"):
            for file in Path(self.root, part).rglob(f"*.{'[0-9a-f]' * 12}.partial"):
                with suppress(OSError):
                    if time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
                        file.unlink()

    def writing(self, name: str) -> Any:
        """An open file, for content too large to hold twice. Readers must wait until it is closed."""
        if isinstance(self.files, LocalFileSystem):
            self.files.makedirs(self.root, exist_ok=True)
        return self.files.open((self / name).root, "wb")

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.files.rm_file((self / name).root)


def unique_name() -> str:
    """Sorts by time, and never collides with another run's."""
    return f"{time.time_ns():020d}-{uuid.uuid4().hex[:12]}"
