"""Keeps a study's secrets out of reports, logs and artifacts."""

import re
from inspect import signature
from typing import Any

from pydantic import BaseModel

from backfold.study.base import Section
from backfold.study.spans import Span

HIDDEN = "***"
_SECRET_KEY = re.compile(
    r"secret|passw|pwd|(^|_)token$|credential|(^|_|api|access)key$|auth|connection_string|signature",
    re.IGNORECASE,
)
# These are handed to other libraries, whose names for secrets cannot all be known.
_OPAQUE = {("data", "read", "storage_options"), ("cluster", "params")}


def hide_in_text(text: str) -> str:
    """The text without the user, password and query of any URL in it."""
    text = re.sub(r"(://)[^\s/@:]*(:\S*)?@", rf"\1{HIDDEN}@", text)
    return re.sub(r"(://[^\s?]*\?)[^\s'\"]*=[^\s'\"]*", rf"\1{HIDDEN}", text)


def public_study(study: Section) -> dict[str, Any]:
    """The study as plain data that is safe to show."""
    return _public(study, ())


def _public(value: Any, path: tuple[str, ...]) -> Any:
    if isinstance(value, BaseModel):
        fields = {name: field for name, field in type(value).model_fields.items() if not field.exclude}
        given = value.model_fields_set | ({"scheme", "split"} & set(fields))
        value = {field.alias or name: getattr(value, name) for name, field in fields.items() if name in given}
        value = {key: item for key, item in value.items() if item is not None}
    if isinstance(value, dict):
        return {
            str(key): HIDDEN
            if path in _OPAQUE or _SECRET_KEY.search(str(key))
            else _public(item, (*path, key))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | range) or getattr(value, "ndim", 0):
        return [_public(item, path) for item in value]
    if isinstance(value, Span):
        return int(value.amount) if value.unit == "steps" else str(value)
    if value is None or isinstance(value, bool | int | float) or hasattr(value, "dtype"):
        return value
    if hasattr(value, "get_params") and not isinstance(value, type):
        defaults = {key: str(one.default) for key, one in signature(type(value)).parameters.items()}
        shown = {
            key: item
            for key, item in value.get_params(deep=False).items()
            if str(item) != defaults.get(key, "None")
        }
        return {"class": type(value).__name__, "params": _public(shown, path)}
    return hide_in_text(getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+", "", str(value)))
