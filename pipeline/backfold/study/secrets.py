"""Keeps a study's secrets out of reports, logs and artifacts."""

import json
import re
from collections.abc import Iterator
from inspect import signature
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel

from backfold.study.base import Section
from backfold.study.spans import Span

HIDDEN = "***"
_SECRET_NAME = (
    r"secret|passw|passphrase|pwd|token\b|credential|(?:\b|_|api|access|account|private)key(?:_?id)?\b"
    r"|auth(?!or(?!i[sz]))|connection_string|signature"
)
_SECRET_KEY = re.compile(_SECRET_NAME, re.IGNORECASE)
_ASSIGNED = re.compile(
    rf"""((?:{_SECRET_NAME})\w{{0,20}}(?:=|['"]: (?=['"])))('[^']*'|"[^"]*"|[^\s,;&)'"]+)""", re.IGNORECASE
)
_URL_USER = re.compile(r"(?<=://)([^\s/@:]*)(?::(\S*))?@")
_URL_QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\"]*=[^\s'\"]*)")
# These are handed to other libraries, whose names for secrets cannot all be known.
_OPAQUE = {("data", "read", "storage_options"), ("cluster", "params")}
# A shorter value is likely to be a plain word too, and hiding it would garble every message.
_SHORTEST_NAMED, _SHORTEST_UNNAMED = 6, 20

# For the whole process, since a library's error can quote a secret far from any study.
_known: set[str] = set()


def remember_secrets(study: Section) -> None:
    """From now on `hide_in_text` hides the study's secrets wherever they stand."""
    _known.update(secret for secret in _secrets(study, ()) if len(secret) >= _SHORTEST_NAMED)


def hide_in_text(text: str) -> str:
    """The text without any known secret, any `password=...`, or the user, password and query of any URL."""
    text = _hide_by_form(text)
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def public_study(study: Section) -> dict[str, Any]:
    """The study as plain data that is safe to show."""
    return _public(study, ())


def public_point(params: str) -> str:
    """A grid point's JSON text, safe to show."""
    return json.dumps(_public(json.loads(params), ()))


def _hide_by_form(text: str) -> str:
    text = _URL_QUERY.sub(rf"\1{HIDDEN}", _URL_USER.sub(f"{HIDDEN}@", text))
    return _ASSIGNED.sub(rf"\1{HIDDEN}", text)


def _names_a_secret(path: tuple[str, ...]) -> bool:
    is_model_or_file = path[:-1] in (("models",), ("cluster", "tls"))
    return not is_model_or_file and bool(_SECRET_KEY.search(path[-1]))


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _secrets(value: Any, path: tuple[str, ...], named: bool = False) -> Iterator[str]:
    if isinstance(value, BaseModel):
        value = dict(value)
    elif _is_estimator(value):
        value = value.get_params(deep=False)
    if isinstance(value, dict):
        for key, item in value.items():
            place = (*path, str(key))
            yield from _secrets(item, place, named or _names_a_secret(place))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item, path, named)
    elif isinstance(value, str):
        opaque = any(path[: len(root)] == root for root in _OPAQUE)
        if named or (opaque and len(value) >= _SHORTEST_UNNAMED):
            yield value
        for user, password in _URL_USER.findall(value):
            yield from (password or user, unquote(password or user))
        for _, query in _URL_QUERY.findall(value):
            for key, _, item in (pair.partition("=") for pair in query.split("&")):
                if _SECRET_KEY.search(key) or len(item) >= _SHORTEST_UNNAMED:
                    yield from (item, unquote(item))


def _public(value: Any, path: tuple[str, ...]) -> Any:
    if isinstance(value, BaseModel):
        fields = {name: field for name, field in type(value).model_fields.items() if not field.exclude}
        given = value.model_fields_set | ({"scheme", "split"} & set(fields))
        value = {field.alias or name: getattr(value, name) for name, field in fields.items() if name in given}
        value = {key: item for key, item in value.items() if item is not None}
    if isinstance(value, dict):
        places = {str(key): (*path, str(key)) for key in value}
        return {
            key: HIDDEN if path in _OPAQUE or _names_a_secret(place) else _public(item, place)
            for (key, place), item in zip(places.items(), value.values(), strict=True)
        }
    if isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0:
        return [_public(item, path) for item in value]
    if isinstance(value, Span):
        return value.as_written()
    if isinstance(value, str):
        return _hide_by_form(value)
    if value is None or isinstance(value, bool | int | float) or hasattr(value, "dtype"):
        return value
    if _is_estimator(value):
        defaults = {key: str(one.default) for key, one in signature(type(value)).parameters.items()}
        shown = {
            key: item
            for key, item in value.get_params(deep=False).items()
            if str(item) != defaults.get(key, "None")
        }
        return {"class": type(value).__name__} | ({"params": _public(shown, path)} if shown else {})
    return _hide_by_form(getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+", "", str(value)))
