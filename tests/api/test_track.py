"""`track`, with each figure recomputed from the table that it was given."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from typer.testing import CliRunner

import backfold as bf
from backfold.cli import app
from tables import panel, run

TABLE = panel(360)
CUT = TABLE["t"].unique()[260]


def earlier(table, horizon=2):
    """As the table stood at CUT."""
    known = table["t"].isin(table["t"].unique()[: 261 - horizon])
    outcomes = {name: table[name].where(known) for name in ("y", "two", "three")}
    return table.assign(**outcomes)[table["t"] <= CUT]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return run(
        earlier(TABLE), Ridge(), bf.CPCV(4, 2), metrics="mae", out=tmp_path_factory.mktemp("run")
    ).folder


def first(found):
    return found.facts.stretches[0]


def test_the_figures_are_those_of_the_rows_whose_labels_have_ended(folder, tmp_path):
    found, result = bf.track(folder, TABLE, trust=True, out=tmp_path), bf.Result.load(folder)
    ended = TABLE[(TABLE["t"] > CUT) & (TABLE["t"] < TABLE["t"].unique()[-2])]
    predicted = result.predict(TABLE, trust=True).set_index("row")["prediction"][ended.index]
    saved, one = pd.read_parquet(tmp_path / "track.parquet"), first(found)
    assert sorted(saved["row"]) == list(ended.index)
    assert one.live.score == pytest.approx(-(predicted - ended["y"]).abs().mean())
    assert one.live.baseline_score == pytest.approx(
        -(saved["baseline_prediction"] - saved["target"]).abs().mean()
    )
    assert one.live.lead == pytest.approx(np.log(one.live.baseline_score / one.live.score))
    assert one.backtest.score == pytest.approx(result.headline["value"])
    assert one.backtest.baseline_score == pytest.approx(result.summary["baseline"]["value"])
    assert one.low == pytest.approx(
        one.backtest.lead - one.critical_value * np.hypot(one.live_error, one.backtest_error)
    )
    assert (found.status, found.facts.waiting) == ("within_range", (TABLE["t"] > ended["t"].max()).sum())
    assert json.loads((tmp_path / "track.json").read_text()) == found.summary
    assert f"MAE {-one.live.score:.2f}" in str(found)
    assert "less error" in str(found)


@pytest.mark.parametrize(
    ("table", "status", "code"),
    [
        (TABLE, "within_range", 0),
        (TABLE.assign(x0=-TABLE["x0"]), "below_range", 3),
        (TABLE.assign(y=TABLE["x0"] - TABLE["x1"] / 2), "above_range", 0),
        (TABLE[TABLE["t"] < CUT + pd.Timedelta(days=20)], "too_few", 4),
        (earlier(TABLE), "too_few", 4),
        (TABLE.assign(y=np.nan), "too_few", 4),
    ],
)
def test_a_schedule_can_act_on_the_exit_status(folder, tmp_path, table, status, code):
    table.to_csv(tmp_path / "rows.csv", index=False)
    done = CliRunner().invoke(app, ["track", str(folder), str(tmp_path / "rows.csv"), "--trust", "--json"])
    assert (done.exit_code, json.loads(done.stdout)["status"]) == (code, status)
    assert status.replace("_", " ") in str(bf.track(folder, table, trust=True)).splitlines()[0].lower()


def test_too_short_a_stretch_says_when_to_check_again(folder):
    found = bf.track(folder, TABLE[TABLE["t"] < CUT + pd.Timedelta(days=20)], trust=True)
    more = first(found).fewest_steps - first(found).live.steps
    assert more > 0
    assert f"check again after {more} more" in str(found)


def test_a_folders_model_is_loaded_only_if_trusted(folder):
    with pytest.raises(bf.InputError, match="--trust"):
        bf.track(folder, TABLE)


@pytest.mark.parametrize(
    ("model", "target", "metric", "score"),
    [
        (RidgeClassifier(), "two", "auc", lambda t: metrics.roc_auc_score(t["target"], t["decision_score"])),
        (
            LogisticRegression(),
            "three",
            "log_loss",
            lambda t: -metrics.log_loss(t["target"], t.filter(regex="^probability_")),
        ),
        (
            {"made": {"column": "x0"}},
            "y",
            "r2",
            lambda t: metrics.r2_score(t["target"], TABLE["x0"][t["row"]]),
        ),
        (
            lambda rows: rows.groupby("e")["x0"].shift(),
            "y",
            "mse",
            lambda t: -metrics.mean_squared_error(t["target"], TABLE.groupby("e")["x0"].shift()[t["row"]]),
        ),
        (
            Ridge(),
            "y",
            "mase",
            lambda t: (
                -((t["prediction"] - t["target"]).abs() / t["scale_neg_mase"])
                .groupby(t["entity"])
                .mean()
                .mean()
            ),
        ),
    ],
)
def test_every_kind_of_model_is_scored_by_the_studys_metric(model, target, metric, score):
    result = run(earlier(TABLE), model, bf.Expanding(3), target=target, metrics=metric)
    found = bf.track(result, TABLE)
    assert first(found).live.score == pytest.approx(score(found.predictions))
    assert first(found).backtest.score == pytest.approx(result.headline["value"])
    assert found.status == "within_range"


def test_the_live_baseline_is_the_backtests_strongest_and_reads_only_ended_labels():
    table = panel(360, "a")
    table["y"] = table["y"].cumsum()

    def lags(rows):
        return rows.assign(before=rows["y"].shift(2)).iloc[2:]

    result = run(
        earlier(table), Ridge(), bf.Expanding(3), prepare=lags, features=["x0", "before"], metrics="mae"
    )
    found = bf.track(result, table.iloc[240:].reset_index(drop=True))
    assert first(found).baseline == result.summary["baseline"]["key"] == "last_value"
    assert first(found).backtest.baseline_score == pytest.approx(result.summary["baseline"]["value"])
    assert found.predictions["baseline_prediction"].tolist() == table["y"].shift(2)[261:358].tolist()
    assert "lack the history" not in str(found)
    assert "lack the history" in str(bf.track(result, table.iloc[262:].reset_index(drop=True)))


def test_rows_that_given_labels_reach_into_are_not_live():
    table = panel(360, "a")
    found = bf.track(run(table.iloc[:261], Ridge(), bf.Expanding(3), horizon=5), table)
    assert found.predictions["row"].iloc[0] == 266


def test_returns_follow_the_studys_rules_and_costs():
    table = panel(360, "a").drop(columns="y")
    table["price"] *= np.exp(0.004 * np.arange(360))
    label = {"kind": "forward_return", "column": "price"}
    keys = {"label": label, "horizon": 1, "trading": {"price": "price", "cost_bps": 5, "lag": 0}}
    result = run(table.iloc[:261], Ridge(), bf.Expanding(3), metrics="net_sharpe", **keys)
    found = bf.track(result, table)
    traded, returns = found.facts.stretches[1], found.returns
    position = np.sign(result.predict(table).set_index("row")["prediction"][261:])
    gross = (position.shift() * table["price"].pct_change()[261:]).fillna(0)
    assert returns["gross"].tolist() == pytest.approx(gross.tolist())
    assert returns["cost"].sum() == pytest.approx(5e-4 * returns["turnover"].sum())
    assert returns["cost"].sum() > 0
    for name, value in {"net": traded.live.score, "baseline_net": traded.live.baseline_score}.items():
        assert value == pytest.approx(returns[name].mean() / returns[name].std() * 252**0.5)
    assert (traded.baseline, traded.backtest.score) == (
        "always_long",
        pytest.approx(result.headline["value"]),
    )


def test_rebalancing_keeps_the_studys_steps_wherever_the_table_begins():
    result = run(earlier(TABLE), Ridge(), bf.Expanding(3), trading={"price": "price", "rebalance": 5})
    whole, part = (bf.track(result, TABLE[TABLE["t"] >= TABLE["t"].unique()[at]]).returns for at in (0, 242))
    pd.testing.assert_frame_equal(whole, part)


def test_a_stretch_with_hardly_any_events_is_not_judged():
    result = run(earlier(TABLE), LogisticRegression(), bf.Expanding(3), target="two", metrics="log_loss")
    found = bf.track(result, TABLE.assign(two=(TABLE.index % 60 == 0).astype(int)))
    assert (found.status, first(found).shortage) == ("too_few", "events")
    with pytest.raises(bf.InputError, match="none of the model's classes"):
        bf.track(result, TABLE.assign(two=7))


def test_a_sealed_period_stays_closed():
    with pytest.raises(bf.InputError, match="--open-sealed"):
        bf.track(run(TABLE, Ridge(), bf.Expanding(3, sealed="20%")), TABLE)


@pytest.mark.parametrize("name", ["classes", "ensemble", "trading"])
def test_a_folder_of_the_first_release_is_tracked_and_says_what_it_lacks(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "released" / "project", tmp_path / "old"))
    saved = bf.Result.load(f"runs/{name}", tables=False).summary["versions"]
    if not saved["python"].startswith("{}.{}.".format(*sys.version_info)):
        pytest.skip(f"The model holds the bytecode of Python {saved['python']}.")
    monkeypatch.setattr("backfold.run.model_file.versions", lambda: saved)
    table = pd.read_csv(f"{name}.csv", parse_dates=["time"])
    later = table.assign(
        time=table["time"] + (table["time"].max() - table["time"].min() + pd.Timedelta(days=1))
    )
    found = bf.track(f"runs/{name}", pd.concat([table, later], ignore_index=True), trust=True)
    assert found.predictions["time"].min() > table["time"].max()
    assert len(found.predictions) > len(table) / 2
    assert "saved no baselines" in str(found)
    assert ("without its trading rules" in str(found)) == (name == "trading")


def test_a_column_baseline_is_read_from_the_new_rows_and_is_not_counted_as_a_candidate(tmp_path):
    table = bf.make_regression(500, signal=0.8)
    table["production"] = 0.8 * table["y"] + np.random.default_rng(0).normal(0, 0.1, 500)
    table.loc[450, "production"] = np.nan
    table.iloc[:400].to_parquet(tmp_path / "rows.parquet")
    features = [name for name in table if name not in ("time", "y", "production")]
    study = {
        "data": {"path": "rows.parquet", "time": "time", "target": "y", "horizon": 1, "features": features},
        "split": {"scheme": "expanding"},
        "models": {
            "ridge": {"steps": [{"class": "sklearn.linear_model.Ridge"}], "grid": {"alpha": [1, 10]}},
            "current": {"column": "production"},
        },
        "baselines": ["auto", "current"],
        "metrics": ["mae"],
        "checks": [],
    }
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    result = bf.Study(tmp_path / "study.yaml").run(tmp_path / "out", workers=0)
    assert "The best of 2" in (tmp_path / "out/report.html").read_text("utf-8")
    found = bf.track(result, table, trust=True)
    live = table.iloc[401:499].dropna()
    assert sorted(found.predictions["row"]) == list(live.index)
    assert first(found).live.baseline_score == pytest.approx(-(live["production"] - live["y"]).abs().mean())
    assert first(found).backtest.baseline_score == pytest.approx(result.summary["baseline"]["value"])
    assert "stands in" not in str(found)
    with pytest.raises(bf.InputError, match="baseline is the column 'production'"):
        bf.track(result, table.drop(columns="production"), trust=True)
