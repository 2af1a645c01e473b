"""Temporary folders that a later run deletes if their owner was killed before it could."""

import os
import platform
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = "backfold-"
_LOCK = "owner.lock"
# By machine, since one machine may not see another's locks on a shared disk.
_CLAIM = f"owner-on-{platform.node()}"


@contextmanager
def claimed(folder: Path, companion: str = "") -> Iterator[None]:
    """Marks a folder as in use, and deletes abandoned ones beside it. A `companion` folder goes with it."""
    from filelock import FileLock

    with ExitStack() as stack:
        # Where there are no locks, the folder stays unclaimed, and so no other run deletes it.
        with suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(folder / _LOCK))
            (folder / "owner.partial").write_bytes(os.fsencode(companion))
            (folder / "owner.partial").replace(folder / _CLAIM)
            owner = folder.stat().st_uid
            for other in set(folder.parent.glob(f"{_PREFIX}*")) - {folder}:
                with suppress(OSError):
                    if belongs_to(other, owner) and (other / _CLAIM).exists():
                        # Its owner has ended if the lock is free. Otherwise this raises.
                        FileLock(other / _LOCK).acquire(blocking=False).lock.release()
                        remove(other, owner)
        yield


def new_folder(parent: str | None = None) -> Path:
    return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))


def belongs_to(folder: Path, owner: int) -> bool:
    """Once a folder is deleted, another account may make one of the same name."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == owner


def remove(folder: Path, owner: int) -> None:
    """With its companion."""
    if not belongs_to(folder, owner):
        return
    with suppress(OSError):
        if companion := (folder / _CLAIM).read_bytes():
            shutil.rmtree(os.fsdecode(companion), ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_folder() -> Iterator[str]:
    # Once the lock is free, another run may be deleting the folder too.
    temporary = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
    with temporary as folder, claimed(Path(folder)):
        yield folder
