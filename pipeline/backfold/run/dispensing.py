"""Parts of a run that its main result can stand without."""

from collections.abc import Iterator
from contextlib import contextmanager

from backfold.errors import BackfoldError, ClusterLost


@contextmanager
def dispensable(outcome: str, notes: list[str]) -> Iterator[None]:
    """A failure becomes a note, after `outcome`. A lost cluster still ends the run, to be tried again."""
    try:
        yield
    except ClusterLost:
        raise
    except BackfoldError as error:
        notes.append(f"{outcome} {error}")
