"""One module a section of the report. Each declares what it adds with the decorators here.

A declared function returns None for a run that it does not apply to. Lower positions come first.
"""

import pkgutil
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Generic, Literal, NamedTuple, TypeVar, get_args

import pandas as pd

from backfold.errors import InputError, suggest
from backfold.report.charts.kit import Chart
from backfold.report.scores import ScoreRow
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Summary

Heading = Literal["Verdict", "Time", "Paths", "Factor", "Errors", "Selection", "Splits", "Features"]
Tone = Literal["good", "bad", "warn", "neutral"]
In = TypeVar("In")
Out = TypeVar("Out")


class Card(NamedTuple):
    label: str
    state: str
    detail: str
    tone: Tone = "neutral"


class Cell(NamedTuple):
    text: str
    order: float | None = None
    """What the column is sorted by, if it holds numbers."""


class Table(NamedTuple):
    title: str
    reading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    numeric: Sequence[int] = ()
    sortable: bool = False
    row_styles: Sequence[str] = ()
    data: pd.DataFrame | None = None
    """What is downloaded: the same figures, unrounded."""


Draw = Callable[[SavedRun], Chart | Table | None]


class Figure(NamedTuple):
    draw: Draw
    heading: Heading
    position: int
    needs: str | None
    """What a run needs to have the chart, as `plot` says it. None for a table."""
    half_width: bool


class Registry(Generic[In, Out]):
    def __init__(self) -> None:
        self._positions: dict[Callable[[In], Out | None], int] = {}

    def add(self, position: int) -> Callable[[Callable[[In], Out | None]], Callable[[In], Out | None]]:
        def register(function: Callable[[In], Out | None]) -> Callable[[In], Out | None]:
            self._positions[function] = position
            return function

        return register

    def collect(self, source: In) -> list[Out]:
        _import_sections()
        ordered = sorted(self._positions, key=self._positions.__getitem__)
        return [item for function in ordered if (item := function(source))]


SCORES = Registry[Summary, ScoreRow]()
CARDS = Registry[Summary, Card]()
METHOD = Registry[SavedRun, str]()
_FIGURES: dict[str, Figure] = {}


def chart(
    name: str, heading: Heading, position: int, needs: str | None, half_width: bool = False
) -> Callable[[Draw], Draw]:
    """`name` is the one that `result.plot` takes."""

    def register(draw: Draw) -> Draw:
        _FIGURES[name] = Figure(draw, heading, position, needs, half_width)
        return draw

    return register


def table(name: str, heading: Heading, position: int) -> Callable[[Draw], Draw]:
    return chart(name, heading, position, needs=None)


def figures() -> dict[str, Figure]:
    """Every chart and table by name, in the page's order."""
    _import_sections()
    order = get_args(Heading).index
    return dict(sorted(_FIGURES.items(), key=lambda pair: (order(pair[1].heading), pair[1].position)))


def chart_names(run: SavedRun) -> list[str]:
    return [name for name, figure in figures().items() if figure.needs and figure.draw(run)]


def chart_named(run: SavedRun, name: str) -> Chart:
    if not (figure := figures().get(name)) or not figure.needs:
        raise InputError(f"There is no figure {name!r}. {suggest(name, chart_names(run))}")
    if isinstance(chart := figure.draw(run), Chart):
        return chart
    names = ", ".join(chart_names(run))
    raise InputError(f"The figure {name!r} needs {figure.needs}. This run has: {names}.")


@cache
def _import_sections() -> None:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
