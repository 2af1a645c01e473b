"""The importance check: how much the score relies on each feature."""

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.shown_metric import ShownMetric
from backfold.store.run_folder import SavedRun

_MOST_FEATURES, _MOST_DOTS = 15, 1500


@sections.chart("importance", "Features", 10, needs="the importance check")
def importance_chart(run: SavedRun) -> Chart | None:
    table = run.tables.get("importance")
    if table is None or not table["importance"].notna().any():
        return None
    means = table.groupby("feature", sort=False)["importance"].mean().sort_values(ascending=False)
    shown, metric = means.head(_MOST_FEATURES), ShownMetric(run.facts.metric)
    each, names = table[table["feature"].isin(shown.index)], list(shown.index)
    each = each.iloc[kit.evenly(len(each), _MOST_DOTS)]
    tip, lines = "%{hovertext}: %{x:.3g}", shown.index.get_indexer(each["feature"])
    bars = kit.bars("Mean", kit.numbers(shown), list(range(len(shown))), kit.FAINT_BLUE, orientation="h")
    by_entity = say.is_by_entity(run.facts.scheme)
    block, blocks = ("A few entities", "entities") if by_entity else ("One period", "periods")
    dots = kit.dots(block, kit.numbers(each["importance"]), lines, kit.BLUE, 5)
    traces = [
        bars | kit.hover(tip, names),
        dots | kit.hover(tip, list(each["feature"]) if by_entity else kit.periods(each)),
    ]
    change = f"{'Rise' if metric.is_error else 'Fall'} in {metric.label}"
    x = kit.axis(change, showgrid=True, **kit.ZERO_LINE)
    reading = (
        "How much worse the score on test rows gets when one feature is scrambled. One that matters in only "
        f"some {blocks} has scattered dots. Features that carry the same information hide each other."
    ) + (f" The top {len(shown)} of {len(means):,} are shown." if len(shown) < len(means) else "")
    panel = kit.panel(traces, x, kit.named_axis(names), kit.rows_height(len(names)) + 30)
    data = kit.data(means.reset_index(), feature="Feature", importance=f"{change}, mean")
    return Chart("Feature importance", reading, [panel], data)
