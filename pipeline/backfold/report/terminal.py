"""The summary in a terminal."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from backfold.report import wording as say
from backfold.report.scores import Scale, ScoreRow
from backfold.report.sections.selection import failures_by_cause
from backfold.report.story import Story
from backfold.store.run_folder import SavedRun

_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "neutral": ""}
_MOST_CAUSES = 3


def print_summary(run: SavedRun, console: Console, folder: Path | None = None) -> None:
    summary = run.facts
    story = Story(summary, shlex.quote(str(folder))) if folder else Story(summary)
    heading(console, f"{story.name}: {story.verdict}", _STYLES[story.tone])
    console.print()
    brief = grid(2)
    for one in story.brief:
        brief.add_row(text(one.label, "bold"), text(one.text))
    console.print(brief)
    if command := story.brief[-1].command:
        # Left to the terminal to wrap, so that it can be copied.
        console.print(text(f"    {command}", "cyan"), soft_wrap=True)
    heading(console, story.reasons_title)
    bullets(console, story.reasons)
    console.print()
    print_scores(console, story.metric, story.scores, story.baseline)
    for row in story.scores[1:]:
        line(console, f"{row.label}: {row.meaning}.", "dim")
    if story.baseline_text:
        line(console, story.baseline_text, "dim")
    console.print()
    cards = grid(2)
    for card in story.cards:
        state = text(card.state, _STYLES[card.tone])
        cards.add_row(text(card.label, "bold"), state + text(f". {card.detail}."))
    console.print(cards)
    causes = failures_by_cause(run)[:_MOST_CAUSES] if summary.fits.failed else []
    failures = [
        f"{say.counted(len(fits), 'fit')} failed: {say.clipped(fits['cause'].iloc[0], 300)}"
        for fits in causes
    ]
    if notes := [*failures, *story.notes]:
        console.print()
        bullets(console, notes)
    fits, seconds = summary.fits, summary.seconds
    took = say.duration(seconds.get("total", seconds["sweep"]) or 0)
    console.print()
    line(console, story.scope, "dim")
    line(console, f"{say.counted(fits.requested, 'fit')}, {fits.reused:,} reused; {took} in all.", "dim")


def print_scores(console: Console, metric: str, scores: Sequence[ScoreRow], baseline: float | None) -> None:
    rows = [("", metric, "95% interval"), *((one.label, one.shown, one.shown_interval) for one in scores)]
    room = console.width - sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True))
    scale, table = Scale.around(scores, baseline), grid(4, right=[1, 2])
    key = "o score  | baseline" if baseline is not None and room >= 20 else ""
    table.add_row(*(text(name, "bold") for name in rows[0]), text(key, "dim"))
    for one, row in zip(scores, rows[1:], strict=True):
        bar = (
            scale.text_bar(one.score, None if one.other_rows else baseline, min(room, 40))
            if room >= 12
            else ""
        )
        table.add_row(*map(text, row), text(bar, "yellow" if one.selection_biased else "cyan"))
    console.print(table)


def text(words: Any, style: str = "") -> Text:
    """Rich reads no markup in a Text, so users' names stay as they are."""
    return Text(say.printable(words), style=style)


def line(console: Console, words: str, style: str = "") -> None:
    console.print(text(words, style))


def heading(console: Console, words: str, style: str = "") -> None:
    console.print()
    line(console, words, f"bold {style}")


def grid(columns: int, right: Iterable[int] = ()) -> Table:
    table = Table.grid(padding=(0, 2))
    for column in range(columns):
        table.add_column(justify="right" if column in right else "left", overflow="fold")
    return table


def bullets(console: Console, sentences: Iterable[str]) -> None:
    table = grid(2)
    table.padding = (0, 1)
    for sentence in sentences:
        table.add_row("-", text(sentence))
    console.print(table)
