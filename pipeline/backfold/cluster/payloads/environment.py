"""Pickles the user's code without what it took from the environment.

Such a variable is written as the expression that set it, which is evaluated again on loading.
"""

import json
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import IO, Any

from backfold.errors import BackfoldError
from backfold.study.secrets import HIDDEN, hide_in_text, public_point
from backfold.usercode.assignments import Expression, as_function, assignments
from backfold.usercode.needs import Needs
from backfold.usercode.pickling import CodePickler, Survey, TakeBuffer, is_own
from backfold.usercode.restoring import checksum

_READERS = {"environ", "environb", "getenv", "getenvb", "expandvars"}
# These describe the session, and their values are likely to be ordinary words of the user's too.
_ORDINARY = re.compile(r"LANG|LC_|TERM|COLORTERM|USER(NAME)?$|LOGNAME|HOSTNAME|TZ$|CONDA_|VIRTUAL_ENV|XDG_")
# Shorter text may equal a variable's value, or contain it, by chance.
_SHORTEST, _SHORTEST_PART = 6, 12


class Exposed(BackfoldError):
    """A secret cannot be left out."""


def variables() -> dict[str, str]:
    """The environment variables that may be secrets."""
    return {
        name: value
        for name, value in os.environ.items()
        if len(value) >= _SHORTEST and not _ORDINARY.match(name) and not os.path.exists(value)
    }


class DiscreetPickler(CodePickler):
    def __init__(self, sink: IO[bytes], take_buffer: TakeBuffer | None = None) -> None:
        super().__init__(sink, take_buffer)
        self._variables = variables()
        self._secrets = {
            name: value
            for name, value in self._variables.items()
            if _names_a_secret(name) or hide_in_text(value) != value or _is_like_a_token(value)
        }
        self._stored: dict[tuple[int, str, int], tuple[Any, Any]] = {}

    def persistent_id(self, value: Any) -> None:
        """Sees all text, such as an estimator's parameters, for which no expression is known."""
        if isinstance(value, str):
            for name, secret in self._secrets.items():
                if value == secret or (len(secret) >= _SHORTEST_PART and secret in value):
                    raise Exposed(_advice(f"the value of the environment variable {name}"))

    def stored_names(self, names: dict[str, Any]) -> Iterable[str]:
        return [
            name
            for name in super().stored_names(names)
            if not (_is_text(names[name]) and _names_a_secret(name))
        ]

    def stored(self, names: dict[str, Any], name: str, value: Any) -> Any:
        if (key := (id(names), name, id(value))) not in self._stored:
            # A function that has been to a worker has only a copy of its globals.
            module = sys.modules.get(names.get("__name__", ""))
            homes = [names, vars(module)] if module and vars(module) is not names else [names]
            secret = any(self._is_secret(home, name, value) for home in homes)
            self._stored[key] = (
                value,
                _expression(homes, name, value) if secret else super().stored(names, name, value),
            )
        return self._stored[key][1]

    def _is_secret(self, names: dict[str, Any], name: str, value: Any) -> bool:
        texts = Survey(value).texts
        for variable, secret in self._variables.items():
            distinctive = len(secret) >= _SHORTEST_PART or variable in self._secrets
            if secret in texts or (distinctive and any(secret in text for text in texts)):
                return True
        if not (texts and _is_text(value)):
            return False
        return _is_derived(names, name, set()) or (
            _names_a_secret(name) and max(map(len, texts)) >= _SHORTEST_PART
        )


def _expression(homes: list[dict[str, Any]], name: str, value: Any) -> Expression:
    for home in homes:
        if found := Expression.find(home, name, partial(_equal, value)):
            # A secret may be renewed. A setting that changed would change the predictions unnoticed.
            is_setting = isinstance(value, str) and len(value) < _SHORTEST_PART
            checked = is_setting and not _names_a_secret(f"{name} {found.text}")
            return replace(found, check=checksum(value)) if checked else found
    raise Exposed(_advice(f"`{name}`, which is a secret or comes from the environment"))


def _advice(what: str) -> str:
    return (
        f"The file would hold {what}, and no assignment in the source gives that value. "
        "Read it from `os.environ` inside the function that uses it."
    )


def _is_derived(names: dict[str, Any], name: str, seen: set[tuple[int, str]]) -> bool:
    """Whether a variable or function reads the environment, itself or through text and functions."""
    if (id(names), name) in seen:
        return False
    seen.add((id(names), name))
    if isinstance(value := names.get(name), FunctionType):
        functions = [value] * is_own(value)
    else:
        found = assignments(names, name) if name not in names or _is_text(value) else ()
        functions = [as_function(node, home) for node, home in found]
    return any(
        not _READERS.isdisjoint(function.__code__.co_names)
        or any(_is_derived(*variable, seen) for variable in Needs.of(function).values)
        for function in functions
    )


def _equal(one: Any, other: Any) -> bool:
    return (
        one == other
        if _is_text(one)
        else type(one) is type(other) and Survey(one).texts == Survey(other).texts
    )


def _names_a_secret(name: str) -> bool:
    return HIDDEN in public_point(json.dumps({name: ""}))


def _is_like_a_token(text: str) -> bool:
    return len(text) >= _SHORTEST_PART and any(map(str.isdigit, text)) and any(map(str.isalpha, text))


def _is_text(value: Any) -> bool:
    """Text, or a container with some."""
    if isinstance(value, dict | list | tuple | set):
        return any(map(_is_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | bytes | os.PathLike)
