"""A figure as a page holds it, and how figures give way on a page that would be too large."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from backfold.report.charts.kit import Chart, Spec
from backfold.report.downloads import MOST_ROWS, Download, download, values_table
from backfold.report.markup import render
from backfold.report.sections import Table
from backfold.report.terms import new_terms

_FEWEST_ROWS = 10
# A chart can only be left out whole, so rows of a quarter of its size go first.
_CHART_WEIGHT = 0.25


@dataclass
class ShownFigure:
    name: str
    figure: Chart | Table
    terms: dict[str, str]
    half_width: bool
    most_rows: int = MOST_ROWS
    """Of its table and its download. At 0, only its title is shown."""

    @property
    def panels(self) -> list[Spec]:
        return self.figure.panels if isinstance(self.figure, Chart) and self.most_rows else []

    @property
    def download(self) -> Download | None:
        return download(self.figure, self.most_rows)

    @property
    def listed(self) -> Table | None:
        return values_table(self.figure) if isinstance(self.figure, Chart) else None

    @cached_property
    def html(self) -> str:
        return render("figure.html", shown=self)

    def sizes(self) -> tuple[int, int]:
        """The bytes of its HTML and, roughly, of its panels."""
        return len(self.html.encode()), len(json.dumps(self.panels, separators=(",", ":")))

    def keep(self, rows: int) -> None:
        self.most_rows = rows
        del self.html


def shown_figures(section: Mapping[str, Chart | Table], halves: Collection[str] = ()) -> list[ShownFigure]:
    explained: set[str] = set()
    return [
        ShownFigure(name, figure, new_terms(figure, explained), name in halves)
        for name, figure in section.items()
    ]


def shrink(figures: Sequence[ShownFigure], excess: int) -> None:
    """Saves so many bytes, if it can. The largest figure loses half of its rows, and at last is left out."""
    sizes = {at: one.sizes() for at, one in enumerate(figures) if one.most_rows}
    while excess > 0 and sizes:
        at = max(sizes, key=lambda at: max(sizes[at][0], _CHART_WEIGHT * sizes[at][1]))
        (html, panels), figure = sizes.pop(at), figures[at]
        has_rows = html > _CHART_WEIGHT * panels and figure.most_rows > _FEWEST_ROWS
        figure.keep(figure.most_rows // 2 if has_rows else 0)
        excess -= html + panels - sum(now := figure.sizes())
        if has_rows:
            sizes[at] = now
