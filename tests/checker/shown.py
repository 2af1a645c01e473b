"""Holds the numbers in a text against recomputed ones, at the precision shown."""

import re
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from checker.comparison import TOLERANCE, missing

NUMBER = r"(?:< )?-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[+-]\d+)?%?|n/a|nan|inf"
_TIME = r"-?\d[\d.:e+-]*(?: \d[\d:.]*)?"


class Significant(NamedTuple):
    """A number that is shown to so many figures, without its trailing zeros."""

    value: float
    figures: int


def shows(text, value):
    value, figures = value if isinstance(value, Significant) else (value, 0)
    if missing(value) or text in ("n/a", "nan", "inf"):
        return missing(value) and text in ("n/a", "nan", "inf")
    if text.startswith("<"):
        return value < float(text[1:])
    said = Decimal(text.replace(",", "").removesuffix("%")).scaleb(-2 * text.endswith("%"))
    unit = 10.0 ** (said.adjusted() + 1 - figures if figures else said.as_tuple().exponent)
    return abs(float(said) - value) <= (0 if figures and not said else unit / 2) + TOLERANCE * max(
        1, abs(value)
    )


def check_text(compare, where, text, phrases):
    """`phrases` maps a pattern, with # for each number and @ for a time, to its numbers or their function.

    A number that no phrase accounts for is a disagreement.
    """
    rest = text
    for phrase, values in phrases.items():
        pattern = phrase.replace("p = #", "p (?:= )?#").replace("#", f"({NUMBER})").replace("@", _TIME)
        if found := re.search(pattern, rest):
            rest = rest.replace(found[0], " ", -1 if values == () else 1)
            for said, value in zip(found.groups(), values() if callable(values) else values, strict=True):
                if said is not None and not shows(said, value):
                    compare.fail(f"{where}, in {found[0]!r}", said, np.ravel(value)[0])
    if re.search(r"(?<![\w.])\d", rest):
        compare.fail(where, repr(text), "nothing for one of its numbers")
