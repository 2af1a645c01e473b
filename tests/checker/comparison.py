"""Holds what a run says against what was recomputed, and knows which numbers were never compared."""

from fnmatch import fnmatchcase
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

TOLERANCE = 1e-9
NOT_SCORES = {
    "settings": ["format", "study.*", "trading.periods_per_year", "data.directions.*", "own_metrics.*"],
    "of the work done": ["seconds.*", "fits.reused", "ways.*"],
    "of the input": [
        "data.unlabelled",
        "data.outside_universe",
        "data.steps",
        "data.entities",
        "data.classes.*",
        "*.label_steps",
    ],
    "of earlier runs": ["history.*"],
    "of the saved model": ["model.format", "model.rows", "model.history_steps", "model.classes.*"],
}


class Disagreement(NamedTuple):
    where: str
    said: object
    recomputed: object

    def __str__(self):
        return f"{self.where}: says {self.said}, recomputed {self.recomputed}"


def missing(value):
    """JSON's null stands for whatever is not finite."""
    return (
        value is None
        or value is pd.NA
        or value is pd.NaT
        or (isinstance(value, Real) and not np.isfinite(value))
    )


def agree(said, recomputed):
    if missing(said) or missing(recomputed):
        return missing(said) and missing(recomputed)
    if isinstance(said, Real) and isinstance(recomputed, Real):
        return abs(said - recomputed) <= TOLERANCE * max(1, abs(recomputed))
    return said == recomputed


def leaves(value, key):
    if not isinstance(value, dict | list):
        return {key: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, item in items for k, v in leaves(item, f"{key}.{name}".lstrip(".")).items()}


class Comparison:
    def __init__(self, summary):
        self.said = leaves(summary, "")
        self.recomputed = {}
        """By dotted key of the summary."""
        self.disagreements = []

    def fail(self, where, said, recomputed):
        self.disagreements.append(Disagreement(where, said, recomputed))

    def value(self, where, said, recomputed):
        if not agree(said, recomputed):
            self.fail(where, said, recomputed)

    def summary(self, key, recomputed):
        """One value of the summary, or a mapping or list of them. An absent key counts as null."""
        for name, value in leaves(recomputed, key).items():
            self.recomputed[name] = value
            self.value(f"summary.json {name}", self.said.get(name), value)

    def column(self, where, said, recomputed):
        """Reports the first row that differs."""
        said, recomputed = list(said), list(recomputed)
        if len(said) != len(recomputed):
            return self.fail(where, f"{len(said)} rows", f"{len(recomputed)} rows")
        for row, pair in enumerate(zip(said, recomputed, strict=True)):
            if not agree(*pair):
                return self.fail(f"{where}[{row}]", *pair)

    def table(self, name, said, recomputed):
        for column in recomputed:
            self.column(f"{name}.parquet {column}", said[column], recomputed[column])

    def unchecked(self):
        patterns = [pattern for kind in NOT_SCORES.values() for pattern in kind]
        return [
            Disagreement(f"summary.json {key}", value, "nothing: check it, or list it in NOT_SCORES")
            for key, value in self.said.items()
            if type(value) in (int, float)
            and key not in self.recomputed
            and not any(fnmatchcase(key, pattern) for pattern in patterns)
        ]
