"""Fills the HTML templates. What they are given is escaped, and is clipped unless it is marked `| e`."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from backfold.report.scores import Scale
from backfold.report.wording import clipped

_MOST_CHARACTERS = 4000


def render(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(values)


def _bounded(value: Any) -> Any:
    """Users' names can be of any length, and the page cannot."""
    too_long = isinstance(value, str) and not isinstance(value, Markup) and len(value) > _MOST_CHARACTERS
    return clipped(value, _MOST_CHARACTERS) if too_long else value


def _prose(text: str) -> Markup:
    """Escaped, with a message's `study.keys` set as code, and dates and p-values kept on one line."""
    html = re.sub(r"`([a-z_.: ]+)`", r"<code>\1</code>", str(escape(_bounded(text))))
    return Markup(re.sub(r"\bp (=|&lt;) [\d.]+|\d{4}-\d\d-\d\d", r'<span class="whole">\g<0></span>', html))


_ENVIRONMENT = Environment(
    loader=PackageLoader("backfold.report", "assets"),
    autoescape=True,
    finalize=_bounded,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals["scale_around"] = Scale.around
_ENVIRONMENT.filters["prose"] = _prose
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
