import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import backfold
from backfold.report.charts.kit import extremes
from backfold.report.page import render_page
from backfold.report.sections import chart_named
from backfold.report.sections.splits import routes_table
from backfold.store.run_folder import SavedRun


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 5000), st.integers(4, 200), st.integers(0, 99))
def test_thinning_keeps_the_ends_and_the_extremes(length, most, seed):
    values = np.random.default_rng(seed).standard_cauchy(length).cumsum()
    kept = extremes(values, most)
    assert {0, length - 1, values.argmin(), values.argmax()} <= set(kept)
    assert len(kept) <= most + 4
    assert (np.diff(kept) > 0).all()


def test_a_crash_of_one_step_survives_in_a_long_curve(runs):
    run, steps = runs["trading"], 50_000
    net = np.zeros(steps)
    net[31_234:31_236] = -0.5, 1.0
    returns = pd.DataFrame({"time": np.arange(steps), "path": 0, "net": net, "market": 0.0})
    tables = {"returns": returns, "trading": run.trading.head(1)}
    chart = chart_named(SavedRun(run.summary | {"paths": 1}, tables), "paths")
    _, equity, drawdown = chart.panels[0]["data"]
    assert len(equity["y"]) < 2000
    assert (min(equity["y"]), min(drawdown["y"])) == (0.5, -0.5)


def test_the_curves_agree_with_the_trading_figures(runs):
    run = runs["trading"]
    median = run.summary["trading"]["tear_sheet"]["strategy"]
    *_, equity, drawdown = run.plot("paths").data
    assert equity.y[-1] == pytest.approx(1 + median["total_return"], rel=1e-5)
    assert min(drawdown.y) == pytest.approx(-median["max_drawdown"], rel=1e-5)
    assert run.plot("costs").data[1].y[0] == pytest.approx(median["sharpe"], rel=1e-5)


def test_every_figure_is_valid_plotly(any_run):
    assert "splits" in any_run.figures
    for name in any_run.figures:
        figure = any_run.plot(name)
        assert figure.data
        assert figure.layout.xaxis.title.text


def test_a_figure_that_is_absent_says_what_it_needs(runs):
    documented = re.findall(
        r"^\|[\w ]*\| `(\w+)` \|", (Path(__file__).parents[2] / "docs/report.md").read_text("utf-8"), re.M
    )
    assert runs["trading"].figures == documented
    with pytest.raises(backfold.InputError, match="There is no figure 'ranking'"):
        runs["trading"].plot("ranking")
    with pytest.raises(backfold.InputError, match=r"needs the nested check\. This run has: scores"):
        runs["holdout"].plot("nested")
    with pytest.raises(backfold.InputError, match="Did you mean 'paths'"):
        runs["holdout"].plot("path")


def test_a_saved_run_is_drawn_the_same_without_its_predictions(any_run, tmp_path):
    any_run.save(tmp_path)
    read = backfold.Result.load(tmp_path)
    tables = {name: table for name, table in read.tables.items() if name != "predictions"}
    same = render_page(SavedRun(read.summary, tables)) == (tmp_path / "report.html").read_text("utf-8")
    assert same


@pytest.mark.parametrize(
    "cv",
    [
        backfold.CPCV(5, 2, horizon=2, purge=1, embargo=2),
        backfold.PurgedKFold(3, horizon=1),
        backfold.Blocked(12, 6, horizon=2, embargo=3),
        backfold.Rolling(10, 8, step=3, horizon=1),
        backfold.Holdout(horizon=3, embargo=1),
    ],
    ids=repr,
)
def test_the_split_map_gives_each_row_its_one_role(cv):
    rows, drawn = np.zeros(40), {}
    for trace in cv.plot(rows).data:
        for split, start, length in zip(trace.y, trace.base, trace.x, strict=True):
            drawn.setdefault((split, trace.name), []).extend(range(int(start), int(start + length)))
    counts = cv.folds(rows).split_table()
    for split, (train, test) in enumerate(cv.split(rows)):
        purged, embargoed = (drawn.get((split, role), []) for role in ("Purged", "Embargoed"))
        assert sorted(drawn[split, "Train"]) == train.tolist()
        assert sorted(drawn[split, "Test"]) == test.tolist()
        assert [len(purged), len(embargoed)] == counts.loc[split, ["purged", "embargoed"]].tolist()
        assert len({*train, *test, *purged, *embargoed}) == sum(map(len, (train, test, purged, embargoed)))


def test_the_split_map_keeps_local_times():
    index = pd.date_range("2024-03-01", periods=10, freq="h", tz="Asia/Tokyo")
    figure = backfold.Holdout(5, horizon=0).plot(pd.DataFrame({"x": 0}, index))
    assert (figure.data[1].base, figure.data[1].x) == (("2024-03-01T05:00",), (5 * 3_600_000,))
    assert figure.layout.xaxis.title.text == "Time (Asia/Tokyo)"


def test_the_routes_are_those_that_the_predictions_took(runs):
    run = runs["trading"]
    firsts = run.predictions[run.predictions["time"].isin(run.groups["start"])]
    taken = firsts.groupby(["path", "time"])["split"].first().unstack()
    assert [row[1:] for row in routes_table(run).rows] == taken.astype(str).to_numpy().tolist()
