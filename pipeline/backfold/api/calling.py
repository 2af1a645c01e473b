"""What surrounds each call of the Python API that reads a table or runs the user's code."""

from collections.abc import Iterator
from contextlib import contextmanager

from backfold.cluster.exhaustion import explain_exhaustion
from backfold.errors import BackfoldError
from backfold.study.secrets import hide_in_text
from backfold.usercode.pools import pools_restored_after


class OutOfMemory(MemoryError, BackfoldError):
    """Code that catches either still catches it."""


@contextmanager
def public_call() -> Iterator[None]:
    """It names a resource that ran out, as the command line does."""
    try:
        with pools_restored_after():
            yield
    except BackfoldError:
        raise
    except Exception as error:
        if cause := explain_exhaustion(error):
            kind = OutOfMemory if isinstance(error, MemoryError) else BackfoldError
            raise kind(hide_in_text(cause)) from error
        raise
