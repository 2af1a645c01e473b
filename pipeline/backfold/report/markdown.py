"""The summary as Markdown, for a Prefect artifact."""

import re
from collections.abc import Iterable, Sequence

from backfold.report import wording as say
from backfold.report.story import Story
from backfold.store.run_folder import SavedRun

# Markup, and the characters by which a bare address would become a link.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|&~#$!@]|:(?=//)|(?<=www)\.|^[-+](?![\d.])", re.IGNORECASE)
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")


def render_markdown(run: SavedRun) -> str:
    story = Story(run.facts)
    scores = [(one.label, one.shown, one.shown_interval, one.meaning) for one in story.scores]
    blocks = [
        f"# {escaped(story.name)}: {story.verdict}",
        *(
            f"**{one.label}.** {escaped(one.text)}{f' `{one.command}`' * bool(one.command)}"
            for one in story.brief
        ),
        f"## {story.reasons_title}",
        _bullets(story.reasons),
        _table(("Score", story.metric, "95% interval", "What it is"), scores),
        escaped(story.baseline_text),
        _table(("Check", "Result", "Detail"), [(one.label, one.state, one.detail) for one in story.cards]),
        _bullets(story.notes),
        escaped(story.scope),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def escaped(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return _LIST_NUMBER.sub(r"\1\\\2", _ACTIVE.sub(r"\\\g<0>", say.printable(text).strip()))


def _bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {escaped(sentence)}" for sentence in sentences)


def _table(names: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [map(escaped, names), ["---"] * len(names), *(map(escaped, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
