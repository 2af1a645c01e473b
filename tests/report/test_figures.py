"""What the charts and tables say is what the run found."""

import json
import re
from base64 import b64decode
from io import BytesIO

import numpy as np
import pandas as pd
import pytest

from backfold.report.charts.kit import Chart
from backfold.report.downloads import download, values_table
from backfold.report.page import MOST_BYTES, render_page
from backfold.report.sections import Table, figures
from backfold.report.shown_figure import shown_figures
from backfold.store.run_folder import SavedRun


def figure(run, name):
    return figures()[name].draw(run)


def csv_of(drawn, **options):
    return pd.read_csv(BytesIO(b64decode(download(drawn).address.partition(",")[2])), **options)


def test_no_column_mixes_numbers_of_decimals(any_run):
    for name, declared in figures().items():
        table = drawn if not isinstance(drawn := declared.draw(any_run), Chart) else values_table(drawn)
        # Each row of these is another measure.
        if table is None or name in ("trading", "overfitting"):
            continue
        for column in table.numeric:
            text = " ".join(getattr(row[column], "text", row[column]) for row in table.rows)
            assert len({len(part) for part in re.findall(r"\d[\d,]*\.?(\d*)(?:e[+-]\d+)?", text)}) <= 1, (
                name,
                text,
            )


def test_the_forecast_chart_has_the_headlines_rows_and_the_baselines(runs):
    run = runs["seasonal"]
    rows = run.tables["headline_predictions"].query("path == 0")
    rival = run.tables[f"baseline_{run.summary['baseline']['key']}_predictions"]
    rival = rival.rename(columns={"prediction": "baseline"})
    rows = rows.merge(rival[[key for key in ("split", "row", "baseline") if key in rival]]).set_index("time")
    data = csv_of(figure(run, "outcomes"), parse_dates=["From", "To"])
    assert data.groupby("Chart")["Rows"].sum().to_dict() == {"Latest steps": 150, "Whole test": len(rows)}
    for one in data.itertuples():
        means = rows.loc[one.From : one.To, ["target", "prediction", "baseline"]].mean()
        assert [one.Outcome, one.Forecast, one.Baseline] == pytest.approx(means.tolist())
    latest = figure(run, "outcomes").panels[0]["data"][0]["y"]
    assert latest == pytest.approx(rows["target"].tail(150).tolist(), 1e-5)


def test_an_earlier_releases_run_leads_with_the_chart_that_it_has(runs):
    run = runs["seasonal"]
    tables = {name: one for name, one in run.tables.items() if name != "forecast_series"}
    earlier = SavedRun(run.summary, tables | {"roles": tables["roles"].drop(columns="last")})
    assert re.findall(r'id="figure-(\w+)"', render_page(earlier))[:2] == ["forecasts", "time"]
    assert "to just before 2020" in figure(earlier, "splits").panels[0]["data"][0]["hovertext"][0]


def test_errors_are_above_zero_and_the_lowest_ranks_first(runs):
    run = runs["skill"]
    assert (
        "negative" not in render_page(run).partition('<script type="application/json"')[0].split("<main>")[1]
    )
    means = figure(run, "ranking").data["Mean MAE per split"]
    assert means.is_monotonic_increasing
    assert means[0] == -run.candidates["mean"].max() > 0
    best, *marks = figure(run, "parameters").panels[0]["data"]
    assert min(best["y"]) == marks[-1]["y"][0] == pytest.approx(means[0], 1e-5)
    assert figure(run, "split_rows").data["MAE"].mean() == pytest.approx(means[0])


def test_unscored_periods_are_said_and_left_empty(runs):
    run = runs["unscored"]
    gaps = run.tables["chronology"].query("value != value")
    assert len(gaps) == 3
    for name in ("time", "paths"):
        chart = figure(run, name)
        assert "3 of the 5 periods, shaded grey, have no score" in chart.reading
        assert [pd.Timestamp(one["x0"]) for one in chart.panels[0]["layout"]["shapes"]] == list(gaps["start"])
        assert "Trend" not in [trace["name"] for trace in chart.panels[0]["data"]]
        assert run.plot(name).layout.shapes
    (line,) = figure(run, "paths").panels[0]["data"]
    times, drawn = pd.to_datetime(line["x"]), pd.notna(line["y"])
    joined = drawn[1:] & drawn[:-1]
    assert joined.any()
    for gap in gaps.itertuples():
        assert not (joined & (times[1:] > gap.start) & (times[:-1] < gap.end)).any()


def test_the_drift_caption_gives_the_largest_distance_even_if_nothing_is_marked(runs):
    run = runs["no_evidence"]
    assert not run.tables["drift"]["drifted"].any()
    assert "The largest distance is 1.00, for month" in figure(run, "drift").reading


@pytest.mark.parametrize("case", ["seasonal", "multiclass", "holdout"])
def test_the_splits_end_at_their_last_tested_row(runs, case):
    run = runs[case]
    tested = run.predictions.groupby("split")["time"].agg(["min", "max", "size"])
    listed, drawn = figure(run, "split_rows").data, figure(run, "splits").data
    assert (
        listed[["First test row", "Last test row", "Test rows"]].to_numpy().tolist()
        == tested.to_numpy().tolist()
    )
    assert listed["Purged rows"].tolist() == run.tables["splits"]["purged"].tolist()
    assert drawn.query("Role == 'test'").groupby("Split")["To"].max().tolist() == tested["max"].tolist()


def test_a_split_with_separate_groups_lists_each_stretch(runs):
    rows = figure(runs["seasonal"], "split_rows").rows
    assert rows[0][1] == "2020-01-01 to 2020-05-19"
    assert rows[1][1] == "2020-01-01 to 2020-03-10; 2020-05-20 to 2020-07-28"


def test_the_equity_download_and_its_dated_drawdown_follow_from_the_saved_returns(runs):
    run = runs["profitable"]
    path = run.summary["trading"]["tear_sheet"]["path"]
    value = (1 + run.tables["headline_returns"].query(f"path == {path}").set_index("time")["net"]).cumprod()
    chart, lost = figure(run, "paths"), 1 - value / value.cummax().clip(lower=1)
    np.testing.assert_allclose(csv_of(chart)[["Strategy", "Drawdown"]], np.c_[value, lost], atol=1e-12)
    assert f"{lost.max():.2%}, from " in chart.reading
    assert f" to {lost.idxmax():%Y-%m-%d}." in chart.reading


def test_a_users_text_is_no_formula_in_a_download():
    data = pd.DataFrame({"=name": ["=1+1", " @a", "-b", 'é, "q"\nx'], "value": [-1.5, 2, 3, np.nan]})
    read = csv_of(Table("", "", [], [], data=data))
    assert read["'=name"].tolist() == ["'=1+1", "' @a", "'-b", data["=name"][3]]
    assert read["value"].equals(data["value"])


def test_a_term_is_explained_where_a_section_first_uses_it():
    tables = {
        name: Table(title, "", [], []) for name, title in {"a": "Drawdowns", "b": "Drawdown and beta"}.items()
    }
    assert [list(one.terms) for one in shown_figures(tables)] == [["Drawdown"], ["Beta"]]


def test_a_run_with_long_curves_many_paths_and_many_long_names_stays_under_8_mb(runs, monkeypatch):
    run, random, (steps, paths, count) = runs["trading"], np.random.default_rng(0), (6000, 30, 3000)

    def returns():
        rows = run.tables["returns"].sample(steps * paths, replace=True, random_state=0, ignore_index=True)
        times = np.tile(pd.date_range("2020", periods=steps, freq="s"), paths)
        return rows.assign(
            time=times, path=np.arange(len(rows)) // steps, net=random.normal(0, 0.01, len(rows))
        )

    grid = pd.DataFrame(random.random((count, 8))).add_prefix("a_long_parameter_")
    candidates = run.candidates.sample(count, replace=True, random_state=0, ignore_index=True).assign(
        candidate=range(count), params=grid.to_json(orient="records", lines=True).splitlines()
    )
    tables = {"candidates": candidates, "headline_returns": returns(), "winner_returns": returns()}
    large = SavedRun(run.summary | {"paths": paths, "candidates": count}, dict(run.tables) | tables)
    page = render_page(large)
    assert 'id="figure-winner_paths"' in page
    # The rest is room for many splits, entities and segments.
    assert len(page.encode()) < 7_200_000
    monkeypatch.setattr("backfold.report.page.MOST_BYTES", len(page.encode()))
    smaller = render_page(large)
    assert "rows fit in this page" in smaller
    assert smaller.count('class="plot"') == page.count('class="plot"')
    assert len(smaller.encode()) < len(page.encode())


def test_no_length_or_number_of_names_takes_the_page_past_8_mb(runs):
    run, long = runs["trading"], "<銘" * 1000
    findings = [{"kind": "gaps", "severity": "warning", "text": long * 3, "features": []}] * 500
    entities = pd.DataFrame({"entity": [f"{long}{number}" for number in range(1500)], "profit": 0.1})
    texts = {"name": long * 1000, "audit": findings, "study": run.summary["study"] | {"name": long * 300}}
    page = render_page(SavedRun(run.summary | texts, dict(run.tables) | {"headline_entities": entities}))
    assert len(page.encode()) < MOST_BYTES == 8_000_000
    assert page.count('class="plot"') == render_page(run).count('class="plot"')
    for said in ("rows fit in this page", "of 1,500 rows)", "summary has 470 more", "The rest is in summary"):
        assert said in page


def test_a_chart_that_cannot_fit_is_left_out_with_its_panels(runs, monkeypatch):
    whole = render_page(runs["holdout"])
    monkeypatch.setattr("backfold.report.page.MOST_BYTES", most := len(whole.encode()) - 20_000)
    page = render_page(runs["holdout"])
    panels = json.loads(re.search('id="drawing">(.*?)</script>', page)[1])["panels"]
    assert len(page.encode()) < most
    assert "too large for the page" in page
    assert len(panels) == page.count('class="plot"') < whole.count('class="plot"')
