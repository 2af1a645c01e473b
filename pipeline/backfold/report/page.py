"""report.html, and the view of a result in a notebook."""

from collections.abc import Collection
from functools import partial
from importlib.resources import files
from typing import Any

from backfold.report import method
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Spec
from backfold.report.markup import render
from backfold.report.sections import figures
from backfold.report.shown_figure import ShownFigure, shown_figures, shrink
from backfold.report.story import Story
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Summary

MOST_BYTES = 8_000_000


def render_page(run: SavedRun) -> str:
    """The figures give way if the page would be too large. All else is bounded, as `markup` clips text."""
    outline = _outline(run)
    shown = [one for section in outline.values() for one in section]
    fill = partial(
        render,
        "report.html",
        story=Story(run.facts),
        outline=outline,
        questions=_questions(run.facts),
        links={
            "Paths": "Trading" if run.facts.trading else "Lead",
            "Time": "Baselines" if say.is_by_entity(run.facts.scheme) else "Time",
        },
        paragraph=method.method_paragraph(run),
        study=method.study_text(run.facts),
        record=method.record(run.facts),
    )
    while True:
        page = fill(**drawing([panel for one in shown for panel in one.panels]))
        if (size := len(page.encode())) < MOST_BYTES or not any(one.most_rows for one in shown):
            return page
        shrink(shown, size + 1 - MOST_BYTES)


def _outline(run: SavedRun) -> dict[str, list[ShownFigure]]:
    # Under the verdict, the page draws the scores without a script.
    declared = {name: one for name, one in figures().items() if one.heading != "Verdict"}
    drawn = {name: found for name, one in declared.items() if (found := one.draw(run))}
    leading = leading_figures(run.facts, drawn)
    outline = {"Evidence": {name: drawn.pop(name) for name in leading}} if leading else {}
    if run.facts.trading:
        # The tear sheet follows its equity curve.
        outline["Paths"] = {}
    for name, figure in drawn.items():
        outline.setdefault(declared[name].heading, {})[name] = figure
    halves = [name for name in drawn if declared[name].half_width]
    return {
        heading: shown_figures(own, halves if len(halves) > 1 else ()) for heading, own in outline.items()
    }


def leading_figures(summary: Summary, drawn: Collection[str]) -> list[str]:
    """The few that answer this study's question."""
    if summary.trading:
        names = ["paths"]
    elif summary.data.classes:
        names = ["precision_recall", "classes"]
    elif summary.metric == "rank_ic" and "quantiles" in drawn:
        names = ["quantiles"]
    else:
        names = ["outcomes" if "outcomes" in drawn else "forecasts"]
    leak = ["audit"] * (summary.verdict == "leak_suspected")
    return [name for name in (*leak, *names, "time", "held_out") if name in drawn]


def _questions(summary: Summary) -> dict[str, str]:
    main = "How many cases does it catch, and how often is it right?"
    if summary.trading or not summary.data.classes:
        main = "What would trading it have earned?" if summary.trading else "How good were the forecasts?"
    changed = ", and what changed over time" * (not say.is_by_entity(summary.scheme))
    return {
        "Evidence": "Why may the score be too good?" if summary.verdict == "leak_suspected" else main,
        "Time": f"What did it have to beat{changed}?"
        if len(summary.baselines) > 1
        else "What changed over time?",
        "Paths": "What were the risks and the costs?" if summary.trading else "How did the lead add up?",
        "Factor": "How well does it rank the entities?",
        "Errors": "Where does it fail?",
        "Selection": "Which settings should be used?",
        "Splits": "What was trained on, and what was tested?",
        "Features": "What does it rely on, and could that leak?",
    }


def drawing(panels: list[Spec]) -> dict[str, Any]:
    """What a page's scripts need to draw these."""
    return {
        "drawing": {"panels": panels, "template": kit.TEMPLATE, "dark": kit.DARK_COLOURS},
        "plotly": (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
    }


def render_card(run: SavedRun) -> str:
    """The report's first screen, without scripts."""
    return render("card.html", story=Story(run.facts))
