"""What is stored beside a fit's result: its warnings, and why a fast path left it to clone-and-fit."""

import warnings
from collections.abc import Sequence
from typing import Literal, NamedTuple

NoteKind = Literal["fit warning", "score warning", "fallback"]


class Note(NamedTuple):
    """What a run that reuses a result must still say of it."""

    kind: NoteKind
    text: str
    """The warning, or the cause of the fallback to clone-and-fit."""


Notes = Sequence[Note]


def warning_notes(kind: NoteKind, caught: list[warnings.WarningMessage]) -> Notes:
    texts = {f"{one.category.__name__}: {str(one.message).strip()}".splitlines()[0] for one in caught}
    return [Note(kind, text) for text in sorted(texts)]
