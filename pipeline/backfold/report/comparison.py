"""One candidate under every scheme, in a terminal and as a page."""

import pandas as pd
from rich.console import Console

from backfold.report import wording as say
from backfold.report.columns import interval_places
from backfold.report.markup import render
from backfold.report.scores import ScoreRow
from backfold.report.shown_metric import ShownMetric
from backfold.report.terminal import bullets, heading, line, print_scores
from backfold.store.summary import Score

_READING = (
    "The schemes train and test on different rows, so their scores differ by chance too. "
    "Shuffled k-fold trains on each test row's neighbours, which leaks; "
    "its bar is the spread of its folds, which is too narrow."
)


def print_comparison(table: pd.DataFrame, console: Console) -> None:
    heading(console, f"{table.attrs['name']}: {_subject(table)} under every scheme")
    console.print()
    print_scores(console, _metric(table).label, _scores(table), None)
    console.print()
    line(console, _READING, "dim")
    bullets(console, _notes(table))


def render_comparison(table: pd.DataFrame) -> str:
    return render(
        "comparison.html",
        name=table.attrs["name"],
        subject=_subject(table),
        metric=_metric(table).label,
        direction=say.capital(_metric(table).direction),
        scores=_scores(table),
        reading=_READING,
        notes=_notes(table),
    )


def _metric(table: pd.DataFrame) -> ShownMetric:
    return ShownMetric(table.attrs["metric"])


def _subject(table: pd.DataFrame) -> str:
    return say.candidate_name(table.attrs["model"], table.attrs["params"])


def _scores(table: pd.DataFrame) -> list[ScoreRow]:
    scores = [
        Score(value=row.value, low=row.low, high=row.high) for row in _metric(table).table(table).itertuples()
    ]
    places, rows = interval_places(scores, table["value"]), []
    for row, score in zip(table.itertuples(), scores, strict=True):
        tested = f"{say.counted(row.splits, 'split')}, testing {say.period(row.start, row.end)}"
        meaning = tested if row.splits else "Could not be run"
        rows.append(ScoreRow(row.scheme, meaning, score, row.scheme == "shuffled k-fold", places))
    return rows


def _notes(table: pd.DataFrame) -> list[str]:
    return [f"{row.scheme}: {row.note}" for row in table.itertuples() if not row.splits]
