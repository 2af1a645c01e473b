"""report.html, and the view of a result in a notebook."""

from dataclasses import dataclass
from importlib.resources import files

from backfold.report import method, tables
from backfold.report.charts import kit
from backfold.report.charts.catalogue import CHARTS
from backfold.report.charts.kit import Chart
from backfold.report.markup import render
from backfold.report.story import tell
from backfold.report.tables import Sheet
from backfold.store.run_folder import SavedRun

_HALF_WIDTH = ("costs", "exposure")


@dataclass(frozen=True)
class Section:
    name: str
    question: str
    blocks: dict[str, Chart | Sheet]


def render_page(run: SavedRun) -> str:
    sections = _sections(run)
    charts = {
        name: block for one in sections for name, block in one.blocks.items() if isinstance(block, Chart)
    }
    drawing = {
        "panels": [panel for chart in charts.values() for panel in chart.panels],
        "template": kit.TEMPLATE,
        "dark": kit.IN_THE_DARK,
    }
    return render(
        "report.html",
        story=tell(run.summary),
        sections=sections,
        charts=charts,
        halves=_HALF_WIDTH if charts.keys() >= set(_HALF_WIDTH) else (),
        paragraph=method.method_paragraph(run),
        study=method.study_text(run.summary),
        record=method.record(run.summary),
        drawing=drawing,
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
    )


def render_card(run: SavedRun) -> str:
    """The report's first screen, without scripts."""
    return render("card.html", story=tell(run.summary))


def _sections(run: SavedRun) -> list[Section]:
    makers = CHARTS | {
        "trading": tables.trading_sheet,
        "ranking": tables.ranking_sheet,
        "overfitting": tables.overfitting_sheet,
        "failures": tables.failure_sheet,
        "routes": tables.route_sheet,
        "audit": tables.audit_sheet,
    }
    earned = "What would trading it have earned?" if "trading" in run.summary else "How did the lead add up?"
    outline = {
        "Time": ("Does it hold up through time?", ["time", "drift"]),
        "Paths": (earned, ["paths", "trading", "costs", "exposure", "entities"]),
        "Selection": (
            "Which settings should be used?",
            ["ranking", "parameters", "nested", "null", "overfitting", "failures"],
        ),
        "Splits": ("What was trained on, and what was tested?", ["splits", "routes"]),
        "Features": ("What does it rely on, and could that leak?", ["importance", "audit"]),
    }
    sections = [
        Section(name, question, {key: block for key in keys if (block := makers[key](run))})
        for name, (question, keys) in outline.items()
    ]
    return [section for section in sections if section.blocks]
