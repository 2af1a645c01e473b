"""Faults in a file that one reading option mends."""

import json
from typing import Any

from backfold.errors import InputError


class OptionNeeded(InputError):
    """`options` are the keys of `data.read` that mend the fault, where only one reading makes sense."""

    def __init__(self, message: str, options: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.options = options or {}


def needs(cause: str, **options: Any) -> OptionNeeded:
    return OptionNeeded(f"{cause} Set {spelled(**options)} under `data.read`.", options)


def spelled(**options: Any) -> str:
    """Options as a study file writes them."""
    return " and ".join(f"`{key}: {json.dumps(value, ensure_ascii=False)}`" for key, value in options.items())


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
