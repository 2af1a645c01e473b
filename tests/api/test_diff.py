"""The paired difference of two runs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import r2_score

import backfold as bf
import checker.diff
from tables import panel, run

RELEASED = Path(__file__).parents[1] / "released/project/runs"
TABLE = panel(160, "abc")
FORWARD = bf.Expanding(3)


def weak(table=TABLE, cv=FORWARD, model=None, **keys):
    return run(table, model or Ridge(), cv, **({"features": ["x1"], "deploy": False} | keys))


def strong(table=TABLE, cv=FORWARD, model=None, **keys):
    return weak(table, cv, model, features=["x0", "x1"], **keys)


def notes(found):
    return " ".join(found.summary["notes"])


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return weak(out=tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return strong(out=tmp_path_factory.mktemp("new"), name="<b>[red]new")


def test_it_is_the_difference_of_the_headlines_and_swapping_negates_it(old, new):
    found, swapped = bf.diff(old, new), bf.diff(new.folder, str(old.folder))
    assert (found.verdict, swapped.verdict) == ("b_better", "a_better")
    assert found.difference["value"] == pytest.approx(new.headline["value"] - old.headline["value"])
    assert swapped.difference["low"] == pytest.approx(-found.difference["high"])
    assert found.summary["notes"] == []
    assert found.periods["rows"].sum() == len(old.headline_predictions)
    assert found.plot().data[0].y == pytest.approx(found.periods["value"].tolist(), rel=1e-5)


def test_a_run_is_the_same_as_itself(old):
    found = bf.diff(old, old.folder)
    assert found.verdict == "identical"
    assert "is the same" in found._repr_html_()


@pytest.mark.parametrize(
    ("first", "second", "metric"),
    [
        ({"cv": bf.CPCV(5, 2), "weight": "w"}, {"cv": bf.CPCV(5, 2), "weight": "w"}, None),
        ({"cv": bf.CPCV(5, 2), "weight": "uniqueness"}, {"weight": "uniqueness"}, "rank_ic"),
        ({"cv": bf.PurgedKFold(3), "model": {"made": {"column": "x1"}}}, {"weight": "w"}, None),
        (
            {"target": "two", "model": LogisticRegression(), "cv": bf.PurgedKFold(3)},
            {"target": "two", "model": RidgeClassifier()},
            None,
        ),
        (*[{"target": "three", "model": LogisticRegression()}] * 2, "neg_log_loss"),
        (
            {"trading": {"price": "price"}, "cv": bf.CPCV(4, 2), "grid": {"alpha": [1, 1e4]}},
            {"trading": {"price": "price", "cost_bps": 5}, "target": "two", "model": LogisticRegression()},
            "net_sharpe",
        ),
        ({"cv": bf.CPCV(3, 2), "metrics": ["mase"]}, {"metrics": ["mase"]}, None),
    ],
    ids=["paired paths", "schemes", "column", "two classes", "three classes", "traded", "scaled"],
)
def test_the_checker_recomputes_it(first, second, metric, tmp_path):
    a, b = weak(**first, out=tmp_path / "a"), strong(**second, out=tmp_path / "b")
    found = bf.diff(a.folder, b.folder, metric, out=tmp_path)
    assert found.difference["low"] < found.difference["high"]
    assert checker.diff.check(tmp_path) == []
    assert found.difference == pytest.approx(bf.diff(a, b, metric).difference)


def test_the_checker_notices_a_wrong_interval(old, new, tmp_path):
    summary = bf.diff(old, new, out=tmp_path).summary
    summary["difference"]["low"] *= 1.001
    (tmp_path / "diff.json").write_text(json.dumps(summary))
    assert [one.where for one in checker.diff.check(tmp_path)] == ["summary.json difference.low"]


def test_rows_are_matched_by_time_and_entity_whatever_the_file(old):
    other = TABLE[(TABLE["e"] != "a") & (TABLE["t"] < "2020-07-01")].sample(frac=1, random_state=0)
    other = other.assign(t=other["t"].dt.tz_localize("Asia/Tokyo"), y=other["y"].astype("float32"))
    b = strong(other)
    naive = b.headline_predictions.assign(time=lambda rows: rows["time"].dt.tz_localize(None))
    both = old.headline_predictions.merge(naive, on=["time", "entity"])
    found = bf.diff(old, b)
    assert found.summary["rows"] == len(both) < len(naive)
    scores = [r2_score(both["target_x"], both[f"prediction_{side}"]) for side in "xy"]
    assert [found.summary[side]["score"] for side in "ab"] == pytest.approx(scores)
    assert "local time" in notes(found)


def test_tied_times_are_paired_in_any_order_but_never_by_guessing():
    keys = {"entity": None, "target": "two", "model": LogisticRegression(), "weight": "w"}
    a, b = weak(**keys), strong(**keys)
    shuffled = bf.diff(a, strong(TABLE.sample(frac=1, random_state=0), **keys))
    assert shuffled.difference == pytest.approx(bf.diff(a, b).difference)
    assert shuffled.summary["weights"] == "same"
    with pytest.raises(bf.InputError, match="cannot be paired"):
        bf.diff(a, strong(TABLE[TABLE["e"] != "a"], **keys))


def test_a_few_revised_labels_are_left_out_and_other_targets_refused(old):
    found = bf.diff(old, strong(TABLE.assign(y=TABLE["y"] + (TABLE.index >= len(TABLE) - 3))))
    assert (found.summary["left_out"], found.summary["rows"]) == (3, len(old.headline_predictions) - 3)
    assert "disagree on the targets of 3 rows" in notes(found)
    for keys in ({"target": "w"}, {"target": "two", "model": LogisticRegression()}):
        with pytest.raises(bf.InputError, match="different targets"):
            bf.diff(old, strong(**keys))


def test_rare_classes_that_differ_are_no_revision():
    rare = TABLE.assign(first=1 * (TABLE.index % 50 == 0), second=1 * (TABLE.index % 50 == 1))
    runs = (weak(rare, model=LogisticRegression(), target=name) for name in ("first", "second"))
    with pytest.raises(bf.InputError, match="100% of one class"):
        bf.diff(*runs)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"t": TABLE["t"] + pd.Timedelta(days=999)}, "share no rows. A tests 2020"),
        ({"e": TABLE["e"].str.upper()}, "share no rows. A's entities include"),
        ({"t": TABLE["t"].dt.day_of_year}, "dates and the other's are numbers"),
    ],
)
def test_runs_with_no_shared_rows_are_refused(old, change, message):
    with pytest.raises(bf.InputError, match=message):
        bf.diff(old, weak(TABLE.assign(**change)))


def test_bad_arguments_are_refused(old, tmp_path):
    for arguments, message in [
        ((tmp_path,), "no whole backfold run"),
        ((TABLE,), "must be a Result"),
        ((old, "r3"), "Unknown metric"),
        ((old, "roc_auc"), "does not fit"),
        ((old, "net_sharpe"), "needs runs that trade"),
        ((old, "mase"), "neither run saved"),
        ((old, r2_score), "name of a built-in"),
    ]:
        with pytest.raises(bf.InputError, match=message):
            bf.diff(old, *arguments)


def test_a_leak_overrides_the_verdict(old):
    found = bf.diff(old, weak(TABLE.assign(x1=TABLE["y"])))
    assert found.verdict == "leak_suspected"
    assert "suspects a leak in B" in found._repr_html_()


def cost(y_true, y_pred):
    return np.abs(y_true - y_pred).mean()


def test_a_metric_whose_code_is_not_at_hand_gives_way_with_a_note(old, new):
    own = weak(metrics=[{"function": cost, "greater_is_better": False}])
    found = bf.diff(own, new)
    assert found.difference == bf.diff(old, new).difference
    assert "own metric" in notes(found)
    with pytest.raises(bf.InputError, match="own metric"):
        bf.diff(own, new, "cost")


def test_a_function_of_net_returns_gives_way_to_a_metric_that_sees_the_costs():
    table = TABLE.assign(close=100 + TABLE["x1"])
    metrics = [{"function": lambda net: net.mean(), "response_method": "net_returns"}]
    free, costly = (
        weak(table, metrics=metrics, trading={"price": "close", "hold": 1, "cost_bps": bps})
        for bps in (0, 50)
    )
    found = bf.diff(free, costly)
    assert found.summary["metric"] == "net_sharpe"
    assert found.difference["high"] < 0


@pytest.mark.parametrize("metric", ["mase", "sortino"])
def test_scores_from_saved_scales_and_returns_are_the_headlines(metric):
    keys = {"cv": bf.CPCV(3, 2), "metrics": [metric], "trading": {"price": "price"}}
    runs = weak(**keys), strong(**keys)
    found = bf.diff(*runs).summary
    assert [found[side]["score"] for side in "ab"] == pytest.approx([one.headline["value"] for one in runs])


def test_a_folder_that_another_run_has_replaced_is_refused(old, new, tmp_path):
    loaded = bf.Result.load(shutil.copytree(old.folder, tmp_path / "run"), tables=False)
    shutil.copytree(new.folder, tmp_path / "run", dirs_exist_ok=True)
    with pytest.raises(bf.InputError, match="has replaced"):
        bf.diff(loaded, new)


@pytest.mark.parametrize("name", ["classes", "trading", "ensemble"])
def test_folders_of_the_first_release_are_compared_with_a_warning(name):
    found = bf.diff(RELEASED / name, RELEASED / name)
    assert found.verdict == "identical"
    assert np.isfinite(found.summary["a"]["score"])
    assert "flatters A" in found._repr_html_()


def test_the_command_prints_and_draws_it_without_the_fitting_libraries(old, new, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "backfold", "diff", old.folder, new.folder]
    done = subprocess.run([*command, "--out", tmp_path], capture_output=True, text=True, check=True)
    assert "B is better than A" in done.stdout
    for shown in (done.stdout, (tmp_path / "diff.html").read_text("utf-8")):
        assert "Both predict" in shown
        assert "Prefer run B." in shown
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not imported & {"sklearn", "distributed", "prefect", "scipy.stats", "plotly.graph_objects"}
    assert checker.diff.check(tmp_path) == []


def test_names_stay_text(old, new):
    page = bf.diff(old, bf.Result(new.summary, new.tables))._repr_html_()
    assert "&lt;b&gt;[red]new" in page
