"""The errors that backfold raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class BackfoldError(Exception):
    """A run could not finish, for a reason that its message gives. It is the base of backfold's errors.

    Examples
    --------
    >>> import backfold as bf
    >>> issubclass(bf.InputError, bf.BackfoldError)
    True
    """

    def __reduce__(self) -> tuple[Any, ...]:
        # Python would call the constructor with `args`, which a subclass's need not take.
        return _restored, super().__reduce__()[:2], vars(self)


def _restored(kind: type[BackfoldError], args: tuple[Any, ...]) -> BackfoldError:
    error = kind.__new__(kind, *args)
    error.args = error.args or args
    return error


class InputError(BackfoldError, ValueError):
    """The study or the data is at fault. The message names the cause and the fix.

    Examples
    --------
    >>> import backfold as bf
    >>> try:
    ...     bf.make_classification(classes=1)
    ... except bf.InputError as error:
    ...     print(error)
    `classes` must be 2 or more.
    """


class ClusterLost(BackfoldError):
    """The scheduler or every worker is gone. Another try may succeed, and resumes from the store."""


def suggest(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them."""
    names = [str(choice) for choice in choices]
    folded = {name.casefold(): name for name in names}
    if close := get_close_matches(str(word).casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    more = ", ..." if len(names) > 20 else "."
    return f"Choose from: {', '.join(names[:20])}{more}"
