"""The nested check: each split's inner winner."""

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.shown_metric import ShownMetric
from backfold.store.run_folder import SavedRun

_MOST_DOTS, _MOST_WINNERS = 400, 10


@sections.chart("nested", "Selection", 30, needs="the nested check")
def nested_chart(run: SavedRun) -> Chart | None:
    if (table := run.tables.get("nested")) is None:
        return None
    candidates, wins = run.tables["candidates"].set_index("candidate"), table["candidate"].value_counts()
    metric = ShownMetric(run.facts.metric)
    table = metric.table(table, "inner_score", "score")
    headings = {"inner_score": f"Inner {metric.label}", "score": f"Test {metric.label}"}
    data = kit.data(table, split="Split", candidate="Candidate's number", **headings)
    table = table.iloc[kit.evenly(len(table), _MOST_DOTS)]
    common, splits = wins.index[:_MOST_WINNERS], table["split"].tolist()
    names = {
        one: say.candidate_name(*candidates.loc[one, ["model", "params"]])
        for one in {*common, *table["candidate"]}
    }
    rows = [f"#{one} {say.settings(candidates.at[one, 'params']) or names[one]}" for one in common]
    rows += ["Others"] * (len(wins) > len(common))
    lines = common.get_indexer(table["candidate"])
    lines[lines < 0] = len(common)
    winners, size = [names[one] for one in table["candidate"]], 9 if len(table) < 60 else 5
    won = kit.dots("Winner", splits, lines, kit.BLUE, size, "square", showlegend=False)
    won |= kit.hover("Split %{x}: %{hovertext}", winners)
    tip = kit.hover("Split %{x}: %{y:.4g}<br>%{hovertext}", winners)
    scores = [
        kit.dots("Inner score", splits, table["inner_score"], kit.AMBER, size, "diamond", **tip),
        kit.dots("Test score", splits, table["score"], kit.BLUE, size, **tip),
    ]
    x = kit.axis("Split", **({"dtick": 1} if len(splits) < 12 else {}))
    panels = [
        kit.panel([won], x, kit.named_axis(rows) | {"showgrid": True}, 300),
        kit.panel(scores, x, kit.axis(metric.axis_title), 300),
    ]
    reading = (
        "Each split chose its own candidate on its training rows. "
        f"The commonest choice, {say.clipped(names[common[0]], 80)}, won {wins.iloc[0]:,} of {wins.sum():,}. "
        "Its inner score is from those rows. Inner scores far better than the test scores mean that "
        "tuning follows noise."
    )
    return Chart("Nested winners by split", reading, panels if len(wins) > 1 else panels[1:], data)
