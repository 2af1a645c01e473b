"""The result of a call whose process ended before it answered."""

from dataclasses import dataclass
from typing import Any

from backfold.errors import ClusterLost


class WorkersKeepDying(ClusterLost):
    """One worker after another is lost, whole, before any call is answered."""


@dataclass(frozen=True)
class WorkerFailure:
    """The process that ran a call is gone. It is the call's result, so that the caller can try again."""

    cause: str
    during: Any = None
    """What the call last said that it was beginning. Without it, another call may be the cause."""
    overdue: bool = False


WORKER_LOST = WorkerFailure("WorkerDied: its worker died again and again, also with nothing else running")
