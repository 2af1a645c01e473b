"""report.html, and the view of a result in a notebook."""

from importlib.resources import files
from typing import Any

from backfold.report import method
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart, Spec
from backfold.report.markup import render
from backfold.report.sections import Heading, figures
from backfold.report.story import Story
from backfold.store.run_folder import SavedRun


def render_page(run: SavedRun) -> str:
    questions: dict[Heading, str] = {
        "Time": "What did it have to beat?"
        if say.is_by_entity(run.facts.scheme)
        else "Does it hold up through time?",
        "Paths": "What would trading it have earned?" if run.facts.trading else "How did the lead add up?",
        "Factor": "How well does it rank the entities?",
        "Errors": "Where does it fail?",
        "Selection": "Which settings should be used?",
        "Splits": "What was trained on, and what was tested?",
        "Features": "What does it rely on, and could that leak?",
    }
    outline: dict[Heading, dict[str, object]] = {}
    panels, halves = [], []
    for name, figure in figures().items():
        # Under the verdict, the page draws the scores without a script.
        if figure.heading != "Verdict" and (drawn := figure.draw(run)):
            outline.setdefault(figure.heading, {})[name] = drawn
            panels += drawn.panels if isinstance(drawn, Chart) else []
            halves += [name] * figure.half_width
    return render(
        "report.html",
        story=Story(run.facts),
        outline=outline,
        questions=questions,
        halves=halves if len(halves) > 1 else (),
        paragraph=method.method_paragraph(run),
        study=method.study_text(run.facts),
        record=method.record(run.facts),
        **drawing(panels),
    )


def drawing(panels: list[Spec]) -> dict[str, Any]:
    """What a page's scripts need to draw these."""
    return {
        "drawing": {"panels": panels, "template": kit.TEMPLATE, "dark": kit.DARK_COLOURS},
        "plotly": (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
    }


def render_card(run: SavedRun) -> str:
    """The report's first screen, without scripts."""
    return render("card.html", story=Story(run.facts))
