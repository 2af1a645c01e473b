"""`track` against a baseline that is one of the study's own models, with each figure recomputed by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from typer.testing import CliRunner

import backfold as bf
from backfold.cli import app
from backfold.run import deploying, steps
from backfold.run.state import Run
from backfold.run.tracking.schedule import follow_up
from backfold.stats.diff.reading import ComparedRun
from backfold.stats.tracking.reference import Reference
from backfold.study.spec import StudySpec
from tables import panel, run

TABLE = panel(300, "a", signal=2)
TABLE["chance"] = 1 / (1 + np.exp(-2 * TABLE["x0"]))
TABLE["guess"] = np.array(["down", "flat", "up"])[np.digitize(TABLE["x0"], [-0.3, 0.3])]
TABLE["margin"] = TABLE["x0"].where(TABLE.index < 200, TABLE["chance"])
FEATURES, LIVE = ["x0", "x1"], np.arange(201, 299)
SECRET = "t0ken-of-the-vendor"


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("backfold.report.page.render_page", lambda run: "")


def against(baseline, model=None, cv=None, table=TABLE, **keys):
    """A run on the first 200 rows, whose last label ends at row 200."""
    models = {"new": model or Ridge(), "old": baseline}
    usual = {"baselines": ["auto", "old"], "horizon": 1, "metrics": "mae"}
    return run(table[:200], models, cv or bf.Expanding(2), **(usual | keys))


def tracked(result, folder, table=TABLE):
    """The last stretch, which must be against the backtest's baseline, and track.parquet."""
    found = bf.track(result, table, trust=True, out=folder)
    one, strongest = found.facts.stretches[-1], result.summary["baseline"]
    assert (strongest["name"], one.baseline) == ("old", strongest["key"])
    assert one.backtest.baseline_score == pytest.approx(strongest["value"])
    assert "stands in" not in str(found)
    return one, pd.read_parquet(folder / "track.parquet")


def smoothed(rows, span=3):
    return rows["x0"] + rows["x0"].rolling(span).mean() / 2


@pytest.mark.parametrize(
    ("cv", "first"), [(bf.CPCV(4, 2), 0), (bf.Rolling(train=80, splits=2), 120)], ids=["all", "window"]
)
def test_an_estimator_is_fitted_on_the_models_rows(tmp_path, cv, first):
    baseline = {"estimator": Ridge(), "grid": {"alpha": [1000, 60]}}
    result = against(baseline, cv=cv, out=tmp_path / "run")
    one, rows = tracked(result, tmp_path)
    learned = TABLE[first:200]
    expected = Ridge(60).fit(learned[FEATURES], learned["y"]).predict(TABLE[FEATURES])
    assert rows["row"].tolist() == LIVE.tolist()
    assert rows["baseline_prediction"].tolist() == pytest.approx(expected[LIVE])
    own, other = (
        metrics.mean_absolute_error(rows["target"], rows[name])
        for name in ("prediction", "baseline_prediction")
    )
    assert (one.live.score, one.live.baseline_score) == pytest.approx((-own, -other))
    assert one.live.lead == pytest.approx(np.log(other / own))
    TABLE.to_parquet(file := tmp_path / "rows.parquet")
    command = ["track", str(result.folder), str(file)]
    printed = json.loads(CliRunner().invoke(app, [*command, "--trust", "--json"]).stdout)
    assert printed["stretches"][0]["live"]["baseline_score"] == pytest.approx(-other)
    assert CliRunner().invoke(app, command).exit_code != 0


@pytest.mark.parametrize(
    ("baseline", "target", "metric", "column", "expected", "score"),
    [
        (smoothed, "y", "r2", "prediction", smoothed(TABLE), metrics.r2_score),
        ({"column": "chance"}, "two", "log_loss", "prediction", TABLE["chance"], metrics.log_loss),
        ({"column": "guess"}, "three", "accuracy", "prediction", TABLE["guess"], metrics.accuracy_score),
        # Its live values all lie from 0 to 1, and are still read as the scores that they were.
        (
            {"column": "margin"},
            "two",
            "accuracy",
            "predicted_class",
            TABLE["two"] * 0 + 1,
            metrics.accuracy_score,
        ),
        (RidgeClassifier(500), "two", "auc", "decision_score", None, metrics.roc_auc_score),
        (LogisticRegression(C=0.02), "three", "log_loss", "probability_", None, metrics.log_loss),
    ],
)
def test_every_kind_of_baseline_is_scored_by_the_studys_metric(
    tmp_path, baseline, target, metric, column, expected, score
):
    model = Ridge() if target == "y" else LogisticRegression()
    one, rows = tracked(against(baseline, model, target=target, metrics=metric), tmp_path)
    made = rows.filter(regex=f"^baseline_{column}").squeeze()
    assert rows["row"].tolist() == LIVE.tolist()
    assert abs(one.live.baseline_score) == pytest.approx(score(rows["target"], made))
    if expected is not None:
        assert made.tolist() == pytest.approx(expected[LIVE].tolist())
        return
    fitted = clone(baseline).fit(TABLE[FEATURES][:200], TABLE[target][:200])
    answer = (fitted.predict_proba if metric == "log_loss" else fitted.decision_function)(TABLE[FEATURES])
    assert abs(one.live.baseline_score) == pytest.approx(score(TABLE[target][LIVE], answer[LIVE]))


@pytest.mark.parametrize("baseline", [Ridge(60), smoothed])
def test_a_baselines_forecast_does_not_depend_on_later_rows_or_live_labels(baseline):
    result = against(baseline)
    changed = TABLE.assign(y=-TABLE["y"], x0=TABLE["x0"].where(TABLE.index < 250, 9))
    whole, other = (bf.track(result, table).predictions for table in (TABLE, changed))
    same = whole["baseline_prediction"] == other["baseline_prediction"]
    assert same.tolist() == (LIVE < 250).tolist()


def test_rows_for_which_a_function_lacks_history_are_left_out_and_counted():
    def since_the_table_began(rows):
        return rows["x0"] + rows["x0"].rolling(11, min_periods=1).mean()

    result = against(since_the_table_began)
    found = bf.track(result, TABLE[195:])
    assert found.predictions["baseline_prediction"].tolist() == pytest.approx(
        since_the_table_began(TABLE)[205:299].tolist()
    )
    assert "the baseline old has no forecast for them: 4 rows" in str(found)
    with pytest.raises(bf.InputError, match=r"baseline is the model 'old'.*needs 10 earlier"):
        bf.track(result, TABLE[198:206])


@pytest.mark.parametrize("grid", [{}, {"trading.lag": [2]}], ids=["same rules", "own rules"])
def test_a_baselines_forecasts_are_traded_by_its_rules(tmp_path, grid):
    lag = grid.get("trading.lag", [0])[0]
    moves = TABLE["y"].shift(fill_value=0) + TABLE["x0"].shift(3, fill_value=0)
    table = TABLE.assign(price=100 * np.exp(moves.cumsum() / 300))
    baseline = {"function": lambda rows: rows["x0"], "grid": grid}
    trading = {"price": "price", "lag": 0, "cost_bps": 0}
    one, _ = tracked(against(baseline, table=table, trading=trading, metrics="net_sharpe"), tmp_path, table)
    returns = pd.read_parquet(tmp_path / "track_returns.parquet")
    expected = (np.sign(table["x0"][201:]).shift(1 + lag) * table["price"].pct_change()[201:]).fillna(0)
    assert returns["baseline_net"].tolist() == pytest.approx(expected.tolist())
    assert one.live.baseline_score == pytest.approx(expected.mean() / expected.std() * 252**0.5)


@pytest.mark.parametrize(
    ("keys", "refits"),
    [
        ({}, [0, 1]),
        ({"baselines": ["old", "last_value"], "table": TABLE.assign(y=TABLE["y"].cumsum())}, [0]),
        ({"cv": bf.Expanding(2, sealed="10%")}, [0]),
        ({"metrics": metrics.make_scorer(metrics.max_error, greater_is_better=False)}, [0]),
    ],
    ids=["strongest", "weaker", "sealed", "own metric"],
)
def test_a_baseline_is_refitted_only_if_tracking_needs_it_and_only_once(tmp_path, monkeypatch, keys, refits):
    refit, found = deploying._refitted, []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(deploying, "_refitted", lambda *given: found.append(given[1]) or refit(*given))
    cards = [
        against(Ridge(60), store=tmp_path / "store", out=tmp_path / name, **keys).summary["model"]
        for name in "ab"
    ]
    assert found == refits
    assert cards[0] == cards[1]
    assert cards[0].get("baselines", []) == [{"model": "old", "params": "{}"}] * (len(refits) - 1)


def test_another_baseline_is_not_taken_from_an_earlier_file(tmp_path):
    keys = {"store": tmp_path / "store"}
    for alpha in (60, 90):
        _, rows = tracked(against(Ridge(alpha), out=tmp_path / str(alpha), **keys), tmp_path)
        expected = Ridge(alpha).fit(TABLE[FEATURES][:200], TABLE["y"][:200]).predict(TABLE[FEATURES])
        assert rows["baseline_prediction"].tolist() == pytest.approx(expected[LIVE])


def test_a_baseline_with_a_secret_is_left_out_and_the_model_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("VENDOR", SECRET)
    baseline = {"function": lambda rows, token: rows["x0"], "grid": {"token": [SECRET]}}
    result = against(baseline, out=tmp_path)
    assert "The baseline old was not saved for `track`. The file would hold" in " ".join(
        result.summary["notes"]
    )
    assert SECRET.encode() not in (tmp_path / "model.pkl").read_bytes()
    assert "no model of the baseline old, so a constant forecast stands in" in str(bf.track(result, TABLE))


def test_predicting_needs_nothing_that_only_the_baseline_needs(tmp_path, monkeypatch):
    (tmp_path / "vendor_rules.py").write_text(
        'import os\nTOKEN = os.environ["VENDOR"]\n\ndef rule(rows):\n    return rows["x0"] * bool(TOKEN)\n'
    )
    monkeypatch.setenv("VENDOR", SECRET)
    result = against({"function": f"{tmp_path / 'vendor_rules.py'}:rule"}, out=tmp_path / "run")
    (tmp_path / "vendor_rules.py").unlink()
    assert SECRET.encode() not in (result.folder / "model.pkl").read_bytes()
    assert tracked(result, tmp_path)[1]["baseline_prediction"].tolist() == TABLE["x0"][LIVE].tolist()
    monkeypatch.delenv("VENDOR")
    assert len(result.predict(TABLE)) == len(TABLE)
    with pytest.raises(bf.InputError, match=r"baseline is the model 'old'.*VENDOR"):
        bf.track(result, TABLE)


@pytest.mark.parametrize(("baseline", "inflation"), [(smoothed, 1), (Ridge(60), 2)])
def test_a_baseline_that_trained_on_later_rows_widens_the_range_as_a_model_does(baseline, inflation):
    result = against(baseline, lambda rows: 2 * rows["x0"] - rows["x1"], bf.CPCV(4, 2))
    reference = Reference(ComparedRun("A", result, None), False, result.model().baselines)
    assert [expected.inflation for _, expected in reference.expectations()] == [inflation]


@pytest.mark.parametrize(
    ("baseline", "metric", "used"),
    [
        (Ridge(60), "mae", "so the last value stands in"),
        ({"column": "x0"}, "mae", "for the baseline old"),
        (smoothed, "net_sharpe", "so the last value stands in"),
    ],
)
def test_a_model_that_was_saved_without_its_baseline_is_tracked_as_before(
    monkeypatch, baseline, metric, used
):
    # The returns follow the last value a little, and the features more.
    table = TABLE.assign(y=TABLE["y"] + 5 * np.sin(TABLE.index / 5))
    table["x0"] = table["y"] + TABLE["x1"]
    table["price"] = 100 * np.exp(table["y"].shift(fill_value=0).cumsum() / 300)
    keys = {"baselines": ["last_value", "old"], "trading": {"price": "price", "lag": 0}, "metrics": metric}
    result = against(baseline, table=table, **keys)
    model = result.model()
    del vars(model)["baselines"]
    monkeypatch.setattr(bf.Result, "model", lambda self, trust: model)
    assert used in str(bf.track(result, table))


def night(runs, number, table, rows, old):
    """A scheduled run on the first rows, of which the last has no label yet."""
    study = {
        "name": "nightly",
        "data": {"time": "t", "target": "y", "horizon": 1, "features": FEATURES},
        "split": {"scheme": "expanding", "splits": 2},
        "models": {"new": {"estimator": Ridge()}, "old": old},
        "baselines": ["old"],
        "metrics": ["mae"],
        "checks": [],
        "store": None,
        "cluster": {"workers": 0},
        "schedule": {"predict": True},
    }
    known = table[:rows].assign(y=table["y"][: rows - 1])
    one = Run(StudySpec.checked(study), runs / f"2027-01-{number:02}T060000Z-0000abcd", known)
    steps.complete(one)
    follow_up(one, lambda kind, message: None)
    assert one.saved.summary["verdict"] == "skill"
    return one.saved.summary["baseline"]["key"]


def test_a_schedule_refits_the_records_baseline_though_another_has_become_the_strongest(tmp_path):
    # The second feature matters more and more.
    table = TABLE.assign(y=TABLE["y"] - TABLE["x1"] * np.where(TABLE.index < 150, 0.3, 3))
    old = {"estimator": Ridge(), "grid": {"data.features": [["x0"], ["x1"]]}}
    keys = [night(tmp_path, at, table, rows, old) for at, rows in enumerate([150, 260, 300], 1)]
    assert keys == ["candidate_1", "candidate_2", "candidate_2"]
    rows = pd.read_parquet(tmp_path / "live-nightly" / "track.parquet")
    expected = [
        Ridge().fit(table[["x0"]][:first], table["y"][:first]).predict(table[["x0"]][first:stop])
        for first, stop in [(149, 259), (259, 299)]
    ]
    assert rows["baseline_prediction"].tolist() == pytest.approx(np.concatenate(expected))
    (one,) = json.loads((tmp_path / "live-nightly" / "track.json").read_text())["stretches"]
    error = metrics.mean_absolute_error(rows["target"], rows["baseline_prediction"])
    assert (one["baseline"], one["live"]["baseline_score"]) == ("candidate_1", pytest.approx(-error))


def test_a_baseline_that_fails_on_the_newest_rows_costs_no_forecast(tmp_path, monkeypatch, caplog):
    old, live = {"estimator": Ridge(200)}, tmp_path / "live-nightly"
    with monkeypatch.context() as patch:
        patch.setattr("backfold.run.tracking.forecasts.unpickle_model", refuse)
        night(tmp_path, 1, TABLE, 200, old)
    assert "cannot be tracked. The backtest's baseline is the model 'old'. No library." in caplog.text
    assert pd.read_parquet(live / "newest.parquet")["row"].tolist() == [199]
    night(tmp_path, 2, TABLE, 230, old)
    assert pd.read_parquet(live / "track.parquet")["row"].tolist() == list(range(200, 229))
    assert "no forecast for them: 1 row." in (live / "track.json").read_text()


def refuse(content):
    raise bf.InputError("No library.")
