"""Every chart of a run, by name. A chart that does not apply to the run is None."""

from collections.abc import Callable

from backfold.errors import InputError, suggest
from backfold.report.charts import paths, selection, split_map, through_time
from backfold.report.charts.kit import Chart
from backfold.store.run_folder import SavedRun

CHARTS: dict[str, Callable[[SavedRun], Chart | None]] = {
    "scores": through_time.score_chart,
    "time": through_time.time_chart,
    "drift": through_time.drift_chart,
    "paths": paths.paths_chart,
    "costs": paths.cost_chart,
    "exposure": paths.exposure_chart,
    "entities": paths.entity_chart,
    "parameters": selection.parameter_chart,
    "nested": selection.nested_chart,
    "null": selection.null_chart,
    "splits": split_map.split_chart,
    "importance": through_time.importance_chart,
}
_NEEDS = {
    "costs": "`trading`, with some trades",
    "exposure": "`trading`",
    "entities": "`trading` and several entities",
    "parameters": "several candidates",
    "nested": "the nested check",
    "null": "the permutation check",
    "importance": "the importance check",
    "drift": "more rows",
}


def chart_names(run: SavedRun) -> list[str]:
    return [name for name, draw in CHARTS.items() if draw(run)]


def chart_named(run: SavedRun, name: str) -> Chart:
    if name not in CHARTS:
        raise InputError(f"There is no figure {name!r}. {suggest(name, chart_names(run))}")
    if chart := CHARTS[name](run):
        return chart
    raise InputError(
        f"The figure {name!r} needs {_NEEDS.get(name, 'a score that is defined')}. "
        f"This run has: {', '.join(chart_names(run))}."
    )
