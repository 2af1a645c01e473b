"""The backtest paths: what they earned, or how their skill added up."""

import numpy as np
import pandas as pd

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.brief import baseline_name
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart, Spec
from backfold.report.records import Record, records
from backfold.report.sections.time import about_unscored
from backfold.report.shown_metric import ShownMetric
from backfold.store.lazy_tables import rows_of
from backfold.store.run_folder import SavedRun
from backfold.trading.performance import drawdowns, equity, median_path, worst_drawdowns

_MOST_PATHS, _POINTS, _FAINT_POINTS = 25, 1500, 400
_SPREAD = (
    " The paths cover the same rows with models that were trained on other rows. Their spread shows how much "
    "the training rows matter, and is not a confidence interval."
)


@sections.chart("paths", "Paths", 10, needs="a score that is defined, and a scheme over time")
def paths_chart(run: SavedRun) -> Chart | None:
    return _equity_chart(records(run)[0]) if run.facts.trading else _skill_chart(run)


def _skill_chart(run: SavedRun) -> Chart | None:
    if say.is_by_entity(run.facts.scheme):
        return None
    table, metric = run.tables["skill"], ShownMetric(run.facts.metric).label
    finals = table.groupby("path")["skill"].last().dropna()
    if finals.empty:
        return None
    chronology = run.tables["chronology"]
    gaps = chronology[~np.isfinite(chronology["value"])]
    shown, traces = _in_drawing_order(finals), []
    for path in shown:
        rows = _with_gaps(rows_of(table, path), gaps)
        traces.append(_path_line(kit.wall_times(rows["time"]), rows["skill"].to_numpy(), path, shown, ".3g"))
    y = kit.axis(f"Lead in {metric}, so far", **kit.ZERO_LINE)
    reading = (
        f"The selected candidate's lead over {baseline_name(run.facts)}, added up through time. "
        "The line climbs while the model does better than that baseline, and falls while it does worse."
        + about_unscored(chronology)
        + " The line resumes at another level, as the overall lead is spread over all periods."
        * bool(len(gaps))
    )
    panel = kit.panel(traces, kit.time_axis(table["time"]), y, 340, **kit.unscored(gaps))
    data = kit.data(rows, time="Time", skill=f"Lead in {metric}, so far")
    about = "They are of the median path." * (len(shown) > 1)
    return Chart("Cumulative lead", reading + _about_spread(shown, len(finals)), [panel], data, about)


def _with_gaps(rows: pd.DataFrame, gaps: pd.DataFrame) -> pd.DataFrame:
    """With no value in the periods that have no score, and a break at the start of each."""
    for start, end in zip(gaps["start"], gaps["end"], strict=True):
        before, after = rows[rows["time"] < start], rows[rows["time"] >= end]
        rows = pd.concat([before, pd.DataFrame({"time": [start], "skill": np.nan}), after])
    return rows


@sections.chart("winner_paths", "Paths", 70, needs="`trading`, and a headline that picks other candidates")
def winner_chart(run: SavedRun) -> Chart | None:
    return _equity_chart(found[1]) if len(found := records(run)) > 1 else None


def _equity_chart(record: Record) -> Chart:
    shown, middle = _in_drawing_order(record.sharpe), record.rows
    moments = kit.wall_times(middle["time"])
    name, tip = record.benchmark_name, kit.hover(f"{record.benchmark_name}: %{{y:.3f}}<br>%{{x}}")
    traces = [_thinned(name, moments, equity(record.benchmark), kit.GREY, 1.2, _POINTS) | tip]
    for path in shown:
        rows = rows_of(record.table, path, ["time", "net"])
        own = moments if len(rows) == len(moments) else kit.wall_times(rows["time"])
        traces.append(_path_line(own, equity(rows["net"].to_numpy()), path, shown, ".3f"))
    net = middle["net"].to_numpy()
    drawdown = _path_line(moments, -drawdowns(net), shown[-1], shown, ".1%")
    traces.append(drawdown | {"yaxis": "y2", "showlegend": False, "fill": "tozeroy", "fillcolor": kit.BAND})
    levels = [value for trace in traces if "yaxis" not in trace for value in trace["y"] if value is not None]
    logarithmic = 0 < 20 * min(levels) < max(levels)
    y = kit.axis(
        "Value of 1" + ", log scale" * logarithmic, domain=[0.34, 1], type="log" if logarithmic else "linear"
    )
    below = kit.axis("Drawdown", domain=[0, 0.27], tickformat=".1~%", nticks=4)
    panel = kit.panel(traces, kit.time_axis(middle["time"]) | {"anchor": "y2"}, y, 460, yaxis2=below)
    curves = {record.name: equity(net), "Drawdown": drawdowns(net), name: equity(record.benchmark)}
    reading = (
        f"What 1 became, after costs, by trading {record.meaning}. On {record.path_name} it ended at "
        f"{say.number(curves[record.name][-1], 2)}, "
        f"against {say.number(curves[name][-1], 2)} for the grey line."
    )
    for fall in worst_drawdowns(middle["time"], net, 1).itertuples():
        when = say.period(fall.peak, fall.trough)
        reading += f" Its deepest drawdown was {say.percent(fall.depth, 2)}, from {when}."
    reading += f" {record.benchmark_meaning}{_about_spread(shown, len(record.sharpe))}"
    kept = np.union1d(kit.extremes(curves[record.name], _POINTS), [curves["Drawdown"].argmax()])
    data = pd.DataFrame(
        {"Time": middle["time"].array[kept]} | {key: one[kept] for key, one in curves.items()}
    )
    about = f"They are of {record.path_name}."
    about += f" Of its {len(net):,} steps, the CSV has those that are drawn." * (len(kept) < len(net))
    return Chart(record.titled("Equity and drawdown"), reading, [panel], data, about)


def _in_drawing_order(results: pd.Series) -> list[int]:
    """Paths from the worst to the best, and then the median one, which is drawn on top."""
    median = median_path(results)
    ranked = results.drop(median).sort_values(kind="stable").index.tolist()
    return [*(ranked[rank] for rank in kit.evenly(len(ranked), _MOST_PATHS - 1)), median]


def _about_spread(shown: list[int], paths: int) -> str:
    some = f" {len(shown)} of the {paths:,} paths are drawn, from the worst to the best."
    return _SPREAD * (paths > 1) + some * (len(shown) < paths)


def _path_line(moments: np.ndarray, values: np.ndarray, path: int, shown: list[int], form: str) -> Spec:
    tip = kit.hover(f"Path {path}: %{{y:{form}}}<br>%{{x}}")
    if path == shown[-1]:
        name = "Median path" if len(shown) > 1 else "Backtest"
        legend: Spec = {"legendgroup": name, "legendrank": 1}
        return _thinned(name, moments, values, kit.BLUE, 1.8, _POINTS) | tip | legend
    legend = {"legendgroup": "others", "showlegend": path == shown[0], "legendrank": 2}
    return _thinned("Other paths", moments, values, kit.FAINT_BLUE, 1, _FAINT_POINTS) | tip | legend


def _thinned(
    name: str, moments: np.ndarray, values: np.ndarray, colour: str, width: float, most: int
) -> Spec:
    kept = kit.extremes(values, most)
    return kit.line(name, kit.times(moments[kept]), values[kept], colour, width)
