"""The factor sheet: how the headline's signals rank a panel's entities."""

import numpy as np
import pandas as pd

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.columns import shared_places
from backfold.report.sections import Table
from backfold.store.run_folder import SavedRun

_NEEDS = "five entities or more, with `trading` or the metric rank_ic"
_WINDOWS = 60


@sections.table("factor", "Factor", 10)
def factor_table(run: SavedRun) -> Table | None:
    if (table := run.tables.get("factor_horizons")) is None:
        return None
    priced = _is_priced(run)
    rows = [
        [
            say.counted(row.horizon, "step") + " (the label's)" * row.is_label_horizon
            if priced
            else "The label",
            *(say.number(value, 3) for value in (row.ic, row.ic_deviation, row.ic_ratio)),
            _amount(run, row.spread),
            f"{row.steps:,}",
        ]
        for row in table.itertuples()
    ]
    reading = (
        f"These are the signals behind the honest score{', on its first path' * (run.facts.paths > 1)}. "
        "The information coefficient (IC) is their rank correlation with what followed, across the entities "
        "of one step. Its ratio is its mean over its standard deviation; it is neither annual nor a test."
    )
    if priced:
        reading += " Returns start at the signal's own price, with no lag and no costs."
    if priced and not say.is_forward(run.facts.study["split"]["scheme"]):
        reading += (
            " Returns that reach past the purge and the embargo are left out: the model trained on them."
        )
    columns = ["Horizon", "Mean IC", "Standard deviation", "IC ratio", "Top less bottom fifth", "Steps"]
    data = table[["horizon", "ic", "ic_deviation", "ic_ratio", "spread", "steps"]].set_axis(columns, axis=1)
    return Table("Factor figures", reading, columns, rows, range(1, len(columns)), data=data)


@sections.chart("quantiles", "Factor", 20, needs=_NEEDS)
def quantile_chart(run: SavedRun) -> Chart | None:
    if (shown := _shown_horizon(run)) is None:
        return None
    table = run.tables["factor_quantiles"]
    table, priced = table[table["horizon"] == shown["horizon"]], _is_priced(run)
    colours = [kit.RED if mean < 0 else kit.BLUE for mean in table["mean"]]
    trace = kit.bars("Mean", table["quantile"].tolist(), kit.numbers(table["mean"]), colours)
    trace |= kit.hover(f"Quantile %{{x}}: %{{y:{'.3%' if priced else '.3g'}}}")
    x = kit.axis("Fifth of the signals, from the lowest to the highest", dtick=1)
    y = kit.axis("Above the step's mean", tickformat=".3~%" if priced else "", **kit.ZERO_LINE)
    reading = (
        f"The mean of {_outcome(run, shown)}, less that of all entities. A good signal rises to the right."
    )
    if say.known(shown["spread"]):
        reading += f" The top fifth less the bottom fifth is {_amount(run, shown['spread'])}."
    if table["mean"].isna().any():
        reading += " Equal signals stay together, which leaves some fifths empty."
    return Chart(
        f"{'Returns' if priced else 'Labels'} by quantile",
        reading,
        [kit.panel([trace], x, y, 280)],
        kit.data(table, quantile="Fifth", mean="Above the step's mean"),
    )


@sections.chart("ic", "Factor", 30, needs=_NEEDS)
def ic_chart(run: SavedRun) -> Chart | None:
    if (shown := _shown_horizon(run)) is None:
        return None
    table = run.tables["factor_ic"]
    table = table[table["horizon"] == shown["horizon"]]
    x, means, size = _window_means(table)
    traces = [
        kit.line("IC", x, means["ic"], kit.BLUE, mode="lines+markers") | kit.hover("%{y:.3f}<br>%{x}"),
        kit.line("Mean", [x[0], x[-1]], [shown["ic"]] * 2, kit.INK, 1.2, "dash") | kit.hover("%{y:.3f}"),
    ]
    reading = (
        f"The information coefficient (IC) is the rank correlation of the signals with {_outcome(run, shown)}"
        f"{_averaged(size)}. "
        f"Its mean is {say.number(shown['ic'], 3)}, and its ratio {say.number(shown['ic_ratio'], 3)}."
    )
    panel = kit.panel(traces, kit.time_axis(table["time"]), kit.axis("IC", **kit.ZERO_LINE), 280)
    return Chart("IC through time", reading, [panel], kit.data(means, time="From", ic="IC"))


@sections.chart("ic_by_horizon", "Factor", 40, needs="five entities or more, with `trading`")
def horizon_chart(run: SavedRun) -> Chart | None:
    if (table := run.tables.get("factor_horizons")) is None or len(table) < 2:
        return None
    trace = kit.line("Mean IC", table["horizon"].tolist(), table["ic"], kit.BLUE, mode="lines+markers")
    x = kit.axis("Horizon, in the entity's own steps", tickvals=table["horizon"].tolist())
    y = kit.axis("Mean IC", rangemode="tozero", **kit.ZERO_LINE)
    reading = (
        "The mean IC with the whole return up to each horizon. It rises while the signal still foretells "
        "further returns, and falls once they only add noise."
    )
    return Chart(
        "IC by horizon",
        reading,
        [kit.panel([trace | kit.hover("%{x}: %{y:.3f}")], x, y, 260)],
        kit.data(table, horizon="Horizon", ic="Mean IC"),
    )


@sections.chart("rank_turnover", "Factor", 50, needs=_NEEDS)
def turnover_chart(run: SavedRun) -> Chart | None:
    if (table := run.tables.get("factor_turnover")) is None or table.empty:
        return None
    (x, means, size), whole = _window_means(table), table.drop(columns="time").mean()
    styles = {
        "rank_autocorrelation": ("Rank autocorrelation", kit.BLUE, "solid"),
        "quantile_5": ("New in the top fifth", kit.GREEN, "solid"),
        "quantile_1": ("New in the bottom fifth", kit.AMBER, "dot"),
    }
    traces = [
        kit.line(name, x, means[column], colour, 1.6, dash) | kit.hover(f"{name}: %{{y:.2f}}<br>%{{x}}")
        for column, (name, colour, dash) in styles.items()
    ]
    reading = (
        f"Each step's ranks against those of the ranked step before it{_averaged(size)}. The mean "
        f"autocorrelation is {say.number(whole['rank_autocorrelation'], 2)}. On average "
        f"{say.percent(whole['quantile_5'])} of the top fifth is new, and {say.percent(whole['quantile_1'])} "
        "of the bottom fifth. Ranks that change fast cost more to trade."
    )
    y = kit.axis("Correlation, or share", rangemode="tozero", **kit.ZERO_LINE)
    return Chart(
        "Turnover of ranks",
        reading,
        [kit.panel(traces, kit.time_axis(table["time"]), y, 280)],
        kit.data(means, time="From", **{column: name for column, (name, *_) in styles.items()}),
    )


def _shown_horizon(run: SavedRun) -> pd.Series | None:
    """The label's or, if no return is that long, the longest."""
    table = run.tables.get("factor_horizons")
    return None if table is None else table.sort_values(["is_label_horizon", "horizon"]).iloc[-1]


def _is_priced(run: SavedRun) -> bool:
    return run.tables["factor_horizons"]["outcome"].iloc[0] == "return"


def _outcome(run: SavedRun, shown: pd.Series) -> str:
    return (
        f"the return over the next {say.counted(int(shown['horizon']), 'step')}"
        if _is_priced(run)
        else "the label"
    )


def _amount(run: SavedRun, value: float) -> str:
    return (
        say.percent(value, 3)
        if _is_priced(run)
        else say.number(value, shared_places(run.tables["factor_horizons"]["spread"]))
    )


def _window_means(table: pd.DataFrame) -> tuple[list, pd.DataFrame, int]:
    """Each window's first time and its means, and the most steps in one."""
    windows = table.groupby(np.arange(len(table)) * _WINDOWS // len(table))
    x = kit.times(kit.wall_times(windows["time"].first()))
    means = windows[list(table.columns.drop("time"))].mean().assign(time=windows["time"].first())
    return x, means, int(windows.size().max())


def _averaged(steps: int) -> str:
    return f", averaged over up to {steps:,} steps" * (steps > 1)
