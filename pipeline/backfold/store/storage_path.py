"""A folder on any fsspec file system, written atomically."""

import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from backfold.errors import BackfoldError, InputError
from backfold.study.secrets import hide_in_text

_ABANDONED_SECONDS = 3600
_PARTS = ("fits", "ledger", "rows")
# These show a file while it is written, and can rename one over another.
_RENAMING = {"file", "ftp", "sftp"}
_REMOTE_PARTIAL = re.compile(r"\.(\d{20})-[0-9a-f]{12}\.partial$")
_OF_ONE_FILE = (FileNotFoundError, PermissionError, IsADirectoryError)


class StoreError(BackfoldError, OSError):
    """Any fault of a file system, since theirs have no common base. `strerror` is the cause alone."""

    def __str__(self) -> str:
        return f"Cannot use the store: {self.strerror}. Check that it can be reached, read and written."


@dataclass(frozen=True)
class StoragePath:
    """Safe across threads. A missing file raises `FileNotFoundError`, and any other fault `StoreError`."""

    location: str
    below: str = ""

    @classmethod
    def at(cls, location: str) -> "StoragePath":
        """It connects to nothing yet."""
        try:
            for link in location.split("::"):
                fsspec.get_filesystem_class(fsspec.core.split_protocol(link)[0] or "file")
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open the store: {error}") from None
        return cls(location)

    def __truediv__(self, name: str) -> "StoragePath":
        return StoragePath(self.location, f"{self.below}/{name}")

    @property
    def files(self) -> Any:
        return self._locate()[0]

    @property
    def root(self) -> str:
        return self._locate()[1]

    def _locate(self) -> tuple[Any, str]:
        # Anew for each use. fsspec shares what may be shared, but an FTP connection serves one thread, and
        # its server drops it during a long fit.
        files, top = fsspec.core.url_to_fs(self.location)
        return files, top.rstrip("/") + self.below

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, str]]:
        try:
            yield self._locate()
        except FileNotFoundError:
            raise
        except Exception as error:
            text = "the connection was closed" if isinstance(error, EOFError) else str(error).rstrip(".")
            cause = getattr(error, "strerror", None) or text or type(error).__name__
            raise StoreError(getattr(error, "errno", None), hide_in_text(cause, self.location)) from None

    def sizes(self) -> dict[str, int]:
        """Every file below, by its path from here."""
        with suppress(FileNotFoundError), self._opened() as (files, root):
            files.invalidate_cache()
            whole = files.async_impl or isinstance(files, LocalFileSystem)
            found = files.find(root, detail=True) if whole else dict(_walk(files, root))
            return {path[len(root) :].lstrip("/"): info["size"] for path, info in sorted(found.items())}
        return {}

    def read(self, name: str, start: int | None = None, stop: int | None = None) -> bytes:
        with self._opened() as (files, root):
            return files.cat_file(f"{root}/{name}", start=start, end=stop)

    def read_many(self, names: list[str]) -> list[bytes | None]:
        """Each file's bytes, or None if that file is at fault. Remote files are fetched together."""
        if not names:
            return []
        with self._opened() as (files, root):
            paths = [f"{root}/{name}" for name in names]
            if not files.async_impl:
                # One by one, so that a silent server costs one timeout.
                return [_read_one(files, path) for path in paths]
            return [_content(one) for one in files.cat_ranges(paths, None, None, on_error="return")]

    def write(self, name: str, content: bytes) -> None:
        with self._opened() as (files, root):
            _make_folder(files, (path := f"{root}/{name}").rpartition("/")[0])
            if not _renames(files):
                files.pipe_file(path, content)
                return
            local = isinstance(files, LocalFileSystem)
            # Two runs may write the same file at once. Servers tell a file's age each in their own way.
            partial = f"{path}.{uuid.uuid4().hex[:12] if local else unique_name()}.partial"
            try:
                files.pipe_file(partial, content)
                # On Windows, fsspec's `mv` copies over a file that exists.
                (os.replace if local else files.mv)(partial, path)
            except BaseException:
                with suppress(Exception):
                    files.rm_file(partial)
                raise

    def remove_abandoned(self) -> None:
        """Removes what killed runs left half written in a store. A recent file may be a live run's."""
        oldest = time.time() - _ABANDONED_SECONDS
        with suppress(OSError), self._opened() as (files, root):
            for part in _PARTS:
                if isinstance(files, LocalFileSystem):
                    for file in Path(root, part).rglob(f"*.{'[0-9a-f]' * 12}.partial"):
                        with suppress(OSError):
                            if file.stat().st_mtime < oldest:
                                file.unlink()
                elif _renames(files):
                    for path, _ in _walk(files, f"{root}/{part}"):
                        if (began := _REMOTE_PARTIAL.search(path)) and int(began[1]) / 1e9 < oldest:
                            files.rm_file(path)

    @contextmanager
    def writing(self, name: str) -> Iterator[Any]:
        """An open file, for content too large to hold twice. Readers must wait until it is closed."""
        with self._opened() as (files, root):
            _make_folder(files, root)
            try:
                with files.open(f"{root}/{name}", "wb") as sink:
                    yield sink
            except BaseException:
                with suppress(OSError):
                    self.remove(name)
                raise

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), self._opened() as (files, root):
            try:
                files.rm_file(f"{root}/{name}")
            except Exception:
                # FTP has one error for a file that is missing and one that is protected. This tells which.
                files.info(f"{root}/{name}")
                raise


def unique_name() -> str:
    """Sorts by time, and never collides with another run's."""
    return f"{time.time_ns():020d}-{uuid.uuid4().hex[:12]}"


def _renames(files: Any) -> bool:
    return not _RENAMING.isdisjoint([files.protocol] if isinstance(files.protocol, str) else files.protocol)


def _make_folder(files: Any, folder: str, tries: int = 8) -> None:
    # Object stores, which are the asynchronous ones, have no folders, and would make a misspelt bucket.
    if files.async_impl and not _renames(files):
        return
    try:
        files.makedirs(folder, exist_ok=True)
    except Exception as error:
        # A server refuses each level that another run has just made.
        if tries == 1 or isinstance(error, TimeoutError):
            raise
        files.invalidate_cache()
        _make_folder(files, folder, tries - 1)


def _walk(files: Any, folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """fsspec's own walk takes a lost connection for an empty folder, which would hide earlier trials."""
    with suppress(FileNotFoundError):
        for info in files.ls(folder, detail=True):
            if info["type"] != "directory":
                yield info["name"], info
            elif info["name"].rstrip("/") != folder:
                yield from _walk(files, info["name"].rstrip("/"))


def _read_one(files: Any, path: str) -> bytes | None:
    with suppress(*_OF_ONE_FILE):
        return files.cat_file(path)
    return None


def _content(found: bytes | Exception) -> bytes | None:
    if isinstance(found, _OF_ONE_FILE):
        return None
    if isinstance(found, Exception):
        raise found
    return found
