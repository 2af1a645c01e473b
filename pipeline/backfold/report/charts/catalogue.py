"""A run's charts by name, for `result.plot`."""

from backfold.errors import InputError, suggest
from backfold.report.charts.kit import Chart
from backfold.report.sections import figures
from backfold.store.run_folder import SavedRun


def chart_names(run: SavedRun) -> list[str]:
    return [name for name, figure in figures().items() if figure.needs and figure.draw(run)]


def chart_named(run: SavedRun, name: str) -> Chart:
    if not (figure := figures().get(name)) or not figure.needs:
        raise InputError(f"There is no figure {name!r}. {suggest(name, chart_names(run))}")
    if isinstance(chart := figure.draw(run), Chart):
        return chart
    raise InputError(
        f"The figure {name!r} needs {figure.needs}. This run has: {', '.join(chart_names(run))}."
    )
