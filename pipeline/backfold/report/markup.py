"""Fills the HTML templates. Whatever they are given is escaped."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from backfold.report.bars import Scale


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def _prose(text: str) -> Markup:
    """Escaped, with the `study.keys` of a message set as code."""
    return Markup(re.sub(r"`([a-z_.: ]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("backfold.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["scale_around"] = Scale.around
    environment.filters["prose"] = _prose
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
