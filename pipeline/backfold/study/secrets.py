"""Keeps a study's secrets out of reports, logs and artifacts."""

import json
import re
from collections.abc import Iterator
from inspect import signature
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel

from backfold.study.base import Section
from backfold.study.baselines import Baseline
from backfold.study.spans import Span

HIDDEN = "***"
_HINT = (
    r"secret|passw|passphrase|pwd|token(?![a-z])|credential|auth(?!or(?!i[sz]))|connection_?string|signature"
    r"|(?:\b|_|api|access|account|private)keys?(?:_?(?:id|value|\d+))?\b"
)
# Matched in snake case. A name that only hints at a secret, as `token_pattern` does, is judged by its value.
_PASSWORD_NAME = re.compile(r"passw|passphrase|pwd")
_SECRET_NAME = re.compile(
    r"credential|connection_?string|(?:secrets?|token|auth|authori[sz]ation|signature"
    r"|(?:[a-z0-9][_-]|api|access|account|private|secret)keys?)(?:_?(?:id|value|\d+))?$"
)
_ORDINARY_NAME = re.compile(
    r"(?:^|_)(?:(?:sort|group|join|merge|partition|index|time|date)_keys?|(?:pad|bos|eos|unk|sep|cls|mask)_token)"
)
_WORD_OR_COUNT = re.compile(r"[a-z]{1,15}|[A-Z]{1,15}|(?:[A-Z][a-z]{2,14})+|.{1,4}|\d{1,9}")
_LITERAL = re.compile(r"None|True|False|-?\d{1,5}|-?\d*\.\d+(?:e-?\d+)?|-?\de-?\d+")
_ASSIGNED = re.compile(
    rf"""(?<![\w-])(?=[\w-]*?(?:key|token|{_HINT}))"""
    r"""([\w-]+)(=|['"]: (?=['"]))('[^']*'|"[^"]*"|[^\s,;&)'"]+)""",
    re.IGNORECASE,
)
_URL_USER = re.compile(r"(?<=://)([^\s/@:]*)(?::(\S*))?@")
_URL_QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\"]*=[^\s'\"]*)")
# These are handed to other libraries, whose names for secrets cannot all be known.
_OPAQUE = {("data", "read", "storage_options"), ("cluster", "params")}
# A shorter value is likely to be an ordinary word too, and hiding it would garble every message.
_SHORTEST_GIVEN, _SHORTEST_NAMED, _SHORTEST_UNNAMED = 3, 6, 20

# For the whole process, since a library's error can quote a secret far from any study.
_known: set[str] = set()


def remember_secrets(study: Section) -> None:
    """From now on `hide_in_text` hides the study's secrets wherever they stand."""
    _known.update(secret for secret in _secrets(study, ()) if len(secret) >= _SHORTEST_NAMED)


def hide_in_text(text: str, *sources: Any) -> str:
    """The text without any known secret, any `password=...`, or the user, password and query of any URL.

    `sources` are URLs and options that the text may quote. All their option and query values are hidden.
    """
    given = {secret for secret in _given_secrets(sources) if len(secret) >= _SHORTEST_GIVEN}
    text = _hide_by_form(text)
    for secret in sorted(_known | given, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def public_study(study: Section) -> dict[str, Any]:
    """The study as dicts and lists that are safe to show."""
    return _public(study, ())


def public_point(params: str) -> str:
    """A grid point's JSON text, safe to show."""
    return json.dumps(_public(json.loads(params), ()))


def _hide_by_form(text: str) -> str:
    text = _URL_QUERY.sub(rf"\1{HIDDEN}", _URL_USER.sub(f"{HIDDEN}@", text))
    return _ASSIGNED.sub(_hide_assigned, text)


def _hide_assigned(match: re.Match[str]) -> str:
    name, sign, value = match.groups()
    return name + sign + (HIDDEN if _is_secret((name,), value) else _ASSIGNED.sub(_hide_assigned, value))


def _is_secret(path: tuple[str, ...], value: Any) -> bool:
    """Whether the value of the key at `path` must be hidden."""
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", path[-1]).lower()
    is_model_or_file = path[:-1] in (("models",), ("cluster", "tls"))
    if is_model_or_file or not re.search(_HINT, name) or value is None or isinstance(value, bool):
        return False
    if _is_sequence(value):
        return any(_is_secret(path, item) for item in value)
    if _PASSWORD_NAME.search(name):
        return True
    if _SECRET_NAME.search(name) and not _ORDINARY_NAME.search(name):
        return not _LITERAL.fullmatch(str(value))
    if isinstance(value, dict):
        return any(_is_secret(path, item) for key, item in value.items() if key != "class")
    if not isinstance(value, str | bytes):
        return False
    return not all(map(_WORD_OR_COUNT.fullmatch, re.findall(r"[A-Za-z0-9]+", str(value))))


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (
        not isinstance(value, type) and getattr(value, "ndim", 0) > 0
    )


def _is_numpy_number(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", None) in ("b", "i", "u", "f")


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _secrets(value: Any, path: tuple[str, ...], named: bool = False) -> Iterator[str]:
    if isinstance(value, BaseModel):
        value = dict(value)
    elif _is_estimator(value):
        value = value.get_params(deep=False)
    if isinstance(value, dict):
        for key, item in value.items():
            item_path = (*path, str(key))
            yield from _secrets(item, item_path, named or _is_secret(item_path, item))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item, path, named)
    elif isinstance(value, str):
        opaque = any(path[: len(root)] == root for root in _OPAQUE)
        if named or (opaque and len(value) >= _SHORTEST_UNNAMED):
            yield value
        yield from _url_secrets(value, _SHORTEST_UNNAMED)


def _given_secrets(sources: tuple[Any, ...]) -> Iterator[str]:
    for source in sources:
        yield from _url_secrets(source, 0) if isinstance(source, str) else _secrets(source, ("",), named=True)


def _url_secrets(text: str, shortest_unnamed: int) -> Iterator[str]:
    for user, password in _URL_USER.findall(text):
        yield from (password or user, unquote(password or user))
    for _, query in _URL_QUERY.findall(text):
        for key, _, item in (pair.partition("=") for pair in query.split("&")):
            if re.search(_HINT, key, re.IGNORECASE) or len(item) >= shortest_unnamed:
                yield from (item, unquote(item))


def _public(value: Any, path: tuple[str, ...]) -> Any:
    if isinstance(value, BaseModel):
        fields = {name: field for name, field in type(value).model_fields.items() if not field.exclude}
        given = value.model_fields_set | ({"scheme", "split"} & set(fields))
        value = {field.alias or name: getattr(value, name) for name, field in fields.items() if name in given}
        value = {key: item for key, item in value.items() if item is not None}
    if isinstance(value, dict):
        return {
            key: HIDDEN if path in _OPAQUE or _is_secret((*path, key), item) else _public(item, (*path, key))
            for key, item in zip(map(str, value), value.values(), strict=True)
        }
    if _is_sequence(value):
        return [_public(item, path) for item in value]
    if isinstance(value, Span | Baseline):
        return value.as_written()
    if isinstance(value, str):
        return _hide_by_form(value)
    if value is None or isinstance(value, int | float) or _is_numpy_number(value):
        return value
    if _is_estimator(value):
        defaults = {key: str(one.default) for key, one in signature(type(value)).parameters.items()}
        params = value.get_params(deep=False)
        shown = {key: item for key, item in params.items() if str(item) != defaults.get(key, "None")}
        return {"class": type(value).__name__} | ({"params": _public(shown, path)} if shown else {})
    return _hide_by_form(getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+", "", str(value)))
