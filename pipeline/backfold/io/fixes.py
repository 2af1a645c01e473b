"""Faults in a file that one reading option mends."""

import json
from typing import Any

from backfold.errors import InputError


class OptionNeeded(InputError):
    """`options` of `data.read` mend the fault. Between them and a `rival`, only the user can choose."""

    def __init__(self, cause: str, options: dict[str, Any], rival: dict[str, Any] | None = None) -> None:
        super().__init__(cause, options, rival)
        self.cause, self.options, self.rival = cause, options, rival

    def __str__(self) -> str:
        choices = " or ".join(spelled(**choice) for choice in (self.options, self.rival) if choice)
        return f"{self.cause} Set {choices} under `data.read`."


def spelled(**options: Any) -> str:
    """Options as a study file writes them."""
    return " and ".join(f"`{key}: {json.dumps(value, ensure_ascii=False)}`" for key, value in options.items())


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
