"""The difference of two runs, in a terminal and as a page."""

import pandas as pd
from rich.console import Console

from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.diff_words import DiffStory
from backfold.report.markup import render
from backfold.report.page import drawing
from backfold.report.scores import Scale, ScoreRow
from backfold.report.sections import Cell, Table
from backfold.report.shown_figure import shown_figures
from backfold.report.terminal import bullets, grid, heading, line, text
from backfold.store.diff_summary import DiffSummary
from backfold.store.summary import Score

_BY_CHANCE = "Short periods are noisy: even between equally good runs, about one interval in twenty misses 0."


def print_diff(facts: DiffSummary, periods: pd.DataFrame, console: Console) -> None:
    story = DiffStory(facts)
    heading(console, story.title, "red" * (story.tone == "bad"))
    line(console, story.scope, "dim")
    console.print()
    runs = grid(2)
    for label, run in story.runs.items():
        runs.add_row(text(label, "bold"), text(f"{story.name(run)}: {story.subject(run)}"))
    console.print(runs)
    console.print()
    bullets(console, story.reasons)
    console.print()
    _print_scores(story, periods, console)
    if facts.notes:
        console.print()
        bullets(console, facts.notes)
    heading(console, "What to do next")
    line(console, story.next_step)


def _print_scores(story: DiffStory, periods: pd.DataFrame, console: Console) -> None:
    facts = story.facts
    scores = [(story.difference, facts.a.score, facts.b.score), *_period_rows(story, periods)]
    rows = [[say.capital(story.metric), "A", "B", story.difference.label, "95% interval"]]
    for number, (one, *own) in enumerate(scores):
        shown = [say.number(story.shown.values(value), one.places) for value in own]
        rows.append([one.label if number else "All", *shown, one.shown, one.shown_interval])
    room = console.width - sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True))
    scale, table = Scale.around([one for one, *_ in scores], 0), grid(6, right=[1, 2, 3, 4])
    table.add_row(*(text(name, "bold") for name in rows[0]))
    for number, ((one, *_), row) in enumerate(zip(scores, rows[1:], strict=True)):
        bar = scale.text_bar(one.score, 0, min(room, 40)) if room >= 12 else ""
        table.add_row(*(text(cell, "" if number else "bold") for cell in row), text(bar, "cyan"))
    console.print(table)
    if scores[1:]:
        line(console, _BY_CHANCE, "dim")


def _period_rows(
    story: DiffStory, periods: pd.DataFrame
) -> list[tuple[ScoreRow, float | None, float | None]]:
    """Each with A's and B's score. None if there is one period, or nothing differs."""
    if len(periods) < 2 or not periods["value"].fillna(0).any():
        return []
    rows = []
    for name, one in zip(kit.periods(periods), periods.itertuples(), strict=True):
        score = Score(value=one.value, low=one.low, high=one.high)
        rows.append((ScoreRow(name, "", score, places=story.places), one.a, one.b))
    return rows


def render_diff(facts: DiffSummary, periods: pd.DataFrame) -> str:
    story = DiffStory(facts)
    table = _period_table(story, periods)
    if table is None:
        return render("diff.html", story=story, figures=[])
    chart = diff_chart(facts, periods)
    figures = shown_figures({"difference": chart, "periods": table})
    return render("diff.html", story=story, figures=figures, **drawing(chart.panels))


def render_diff_card(facts: DiffSummary) -> str:
    """The page's first screen, without scripts."""
    return render("diff_card.html", story=DiffStory(facts))


def _period_table(story: DiffStory, periods: pd.DataFrame) -> Table | None:
    rows: list[list[Cell | str]] = []
    for one, *scores in _period_rows(story, periods):
        low, high = one.score.low or 0, one.score.high or 0
        figures = [
            *(say.number(story.shown.values(value), one.places) for value in scores),
            one.shown,
            one.shown_interval,
        ]
        rows.append([one.label, *map(Cell, figures), "B" if low > 0 else "A" if high < 0 else ""])
    columns = ["Period", "A", "B", story.difference.label, "95% interval", "Clearly better"]
    title = f"{say.capital(story.metric)} in each period"
    return Table(title, _BY_CHANCE, columns, rows, [1, 2, 3, 4], data=_data(story, periods)) if rows else None


def diff_chart(facts: DiffSummary, periods: pd.DataFrame) -> Chart:
    middles, tip = (
        kit.times(kit.middles(periods)),
        kit.hover("%{hovertext}<br>%{y:.3g}", kit.periods(periods)),
    )
    ends = kit.times(kit.wall_times(pd.concat([periods["start"].head(1), periods["end"].tail(1)])))
    traces = [
        kit.dots("One period", middles, periods["value"], kit.BLUE, error_y=kit.error_bars(periods, kit.BLUE))
        | tip,
        kit.line("All periods", ends, [facts.difference.value] * 2, kit.INK, 1.5, "dot", hoverinfo="skip"),
    ]
    story = DiffStory(facts)
    y = kit.axis(f"{story.shown.title}: {story.difference.label}", rangemode="tozero", **kit.ZERO_LINE)
    reading = (
        "Each point is the difference in one period, with its 95% interval. Above 0, B was better. "
        "The periods need not average to the whole."
    )
    return Chart(
        "Difference in each period", reading, [kit.panel(traces, kit.time_axis(periods["start"]), y, 360)]
    )


def _data(story: DiffStory, periods: pd.DataFrame) -> pd.DataFrame:
    periods = periods.assign(a=story.shown.values(periods["a"]), b=story.shown.values(periods["b"]))
    return kit.data(
        periods, start="From", end="To", a="A", b="B", value=story.difference.label, **kit.INTERVAL
    )
