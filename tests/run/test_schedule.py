"""What follows a scheduled run: issued forecasts, their alarm, `latest` and pruning."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

import backfold as bf
from backfold.cli import app
from backfold.run import model_file
from backfold.run.state import Run
from backfold.run.steps import complete
from backfold.run.tracking.forecasts import positions_in
from backfold.run.tracking.schedule import follow_up
from backfold.study.spec import StudySpec
from tables import panel

TABLE = panel(420, "a", signal=2)[["t", "x0", "x1", "y"]]
WITH_NOISE = TABLE.assign(noise=np.random.default_rng(1).normal(size=len(TABLE)))


def study(name="nightly", **keys):
    usual = {
        "name": name,
        "data": {"time": "t", "target": "y", "horizon": 1},
        "split": {"scheme": "expanding", "splits": 2},
        "models": {"m": {"estimator": Ridge()}},
        "baselines": ["constant"],
        "checks": [],
        "store": None,
        "cluster": {"workers": 0},
    }
    return StudySpec.checked(usual | keys)


@pytest.fixture
def night(tmp_path, monkeypatch):
    """Runs the study on a table's first rows, of which the last has no label yet. Gives the events."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("backfold.report.page.render_page", lambda run: "")

    def run(number, table, rows, name="nightly", **schedule):
        known, events = table.iloc[:rows].assign(y=table["y"].iloc[: rows - 1]), []
        one = Run(study(name, schedule=schedule), tmp_path / folder(number), known)
        complete(one)
        follow_up(one, lambda kind, message: events.append(kind))
        return events

    return run


def folder(number):
    return f"2027-01-{number:02}T060000Z-0000abcd"


def test_each_row_is_forecast_once_by_a_model_that_had_not_seen_its_label(night, tmp_path):
    assert [night(at + 1, TABLE, rows, predict=True) for at, rows in enumerate([200, 201, 240])] == [[]] * 3
    live = tmp_path / "live-nightly"
    issued = pd.read_parquet(live / f"issued-{folder(1)}.parquet").set_index("row").sort_index()
    assert issued["run"].to_dict() == {
        199: folder(1),
        **dict.fromkeys(range(200, 239), folder(2)),
        239: folder(3),
    }
    features = TABLE[["x0", "x1"]].to_numpy()
    for row, learned in {199: 199, 200: 200, 238: 200, 239: 239}.items():
        model = Ridge().fit(features[:learned], TABLE["y"][:learned])
        assert issued["prediction"][row] == pytest.approx(model.predict(features[[row]])[0])
    newest = pd.read_parquet(live / "newest.parquet")
    assert newest["prediction"].tolist() == [issued["prediction"][239]]
    assert (newest["is_forecast"].tolist(), newest["label_end"].tolist()) == ([True], [TABLE["t"][240]])
    assert issued["label_end"].tolist() == TABLE["t"][200:241].tolist()
    tracked = json.loads((live / "track.json").read_text())
    assert (tracked["status"], tracked["stretches"][0]["rows"], tracked["waiting"]) == ("within_range", 40, 1)


def test_a_failure_is_told_once_and_the_model_in_use_outlives_pruning(night, tmp_path):
    broken = TABLE.assign(y=TABLE["y"].where(TABLE.index < 200, -3 * TABLE["y"]))
    night(1, TABLE, 150, "another")
    night(2, broken, 190, predict=True, keep=1)
    night(3, broken, 200, predict=True, keep=1)
    assert night(4, broken, 300, predict=True, keep=1) == ["out-of-range"]
    (tmp_path / folder(4) / "mine.txt").write_text("kept")
    assert night(5, broken, 301, predict=True, keep=1) == []
    assert night(6, broken, 302, predict=True, keep=1) == []
    assert bf.Result.load(tmp_path / "latest@nightly").verdict != "skill"
    assert bf.Result.load(tmp_path / "latest-skill@nightly").folder.name == folder(3)
    assert pd.read_parquet(tmp_path / "live-nightly" / "newest.parquet")["run"].unique().tolist() == [
        folder(3)
    ]
    assert sorted(one.name for one in tmp_path.glob("2027*")) == [folder(at) for at in (1, 2, 3, 4, 6)]
    assert [one.name for one in (tmp_path / folder(4)).iterdir()] == ["mine.txt"]
    with pytest.raises(bf.InputError, match="the studies another, nightly"):
        bf.Result.load(tmp_path / "latest")


def test_a_model_without_skill_or_from_another_account_issues_nothing(night, tmp_path):
    noise = TABLE.assign(y=np.random.default_rng(1).normal(size=len(TABLE)))
    assert [night(at, noise, 200 + at, predict=True) for at in (1, 2)] == [["no-model"], []]
    assert night(3, TABLE, 203, predict=True) == []
    (tmp_path / "cache" / "backfold" / "signing-key").unlink()
    assert night(4, noise, 204, predict=True) == ["no-model"]
    assert pd.read_parquet(tmp_path / "live-nightly" / "newest.parquet").empty


def test_every_command_takes_the_latest_run(night, tmp_path):
    for at in (2, 1):
        night(at, TABLE, 200 + at)
    TABLE.to_csv(rows := tmp_path / "rows.csv", index=False)
    latest = str(tmp_path / "latest")
    for command in (
        ["report"],
        ["diff", latest],
        ["predict", str(rows), "--trust"],
        ["track", str(rows), "--trust"],
    ):
        assert CliRunner().invoke(app, [command[0], latest, *command[1:]]).exit_code == 0
    assert bf.Result.load(latest).folder.name == folder(2)
    assert sorted(one.name for one in tmp_path.glob("[2l]*")) == [folder(1), folder(2)]


def test_forecasts_are_found_again_among_tied_and_corrected_rows():
    issued = pd.DataFrame({"time": [1, 2, 2, 2], "entity": "", "checksum": [10, 20, 21, 21]})
    later = pd.DataFrame({"time": [1, 2, 2, 2, 2, 3], "entity": "", "checksum": [99, 21, 22, 20, 21, 30]})
    assert positions_in(issued, later).tolist() == [0, 2, -1, 1, 3, -1]


@pytest.mark.parametrize("keys", [{"deploy": False}, {"split": {"scheme": "expanding", "sealed": "10%"}}])
def test_a_study_that_could_never_issue_a_forecast_is_refused(keys):
    with pytest.raises(bf.InputError, match=r"schedule\.predict"):
        study(schedule={"predict": True}, **keys)


def scheduled(runs, number, spec, table=None):
    """Gives the events."""
    events, run = [], Run(spec, runs / folder(number), table)
    complete(run)
    follow_up(run, lambda kind, message: events.append(kind))
    return events


def test_a_row_that_only_holds_a_coming_time_is_forecast_once_it_has_come(night, tmp_path):
    levels = TABLE[["t", "x0"]].assign(level=TABLE["y"].shift(fill_value=0))
    data = {
        "time": "t",
        "target": "ahead",
        "label": {"kind": "forward_value", "column": "level"},
        "horizon": 1,
    }
    model = {"m": {"estimator": make_pipeline(SimpleImputer(), Ridge())}}
    spec = study(data=data | {"features": ["x0"]}, models=model, schedule={"predict": True})
    for at, rows in enumerate([200, 201, 202], 1):
        scheduled(tmp_path, at, spec, pd.concat([levels[:rows], levels[rows : rows + 2][["t"]]]))
    issued = pd.read_parquet(tmp_path / "live-nightly" / f"issued-{folder(1)}.parquet")
    fitted = (Ridge().fit(TABLE[["x0"]][:row], TABLE["y"][:row]) for row in (199, 200, 201))
    expected = [one.predict(TABLE[["x0"]][row : row + 1])[0] for row, one in enumerate(fitted, 199)]
    assert issued["prediction"].tolist() == pytest.approx(expected)


def test_the_newest_rows_close_a_position_in_an_entity_that_has_left_the_universe(night, tmp_path):
    table = panel(200, "ab", signal=2).groupby("t").filter(lambda step: len(step) == 2)
    last = table["t"] == table["t"].max()
    table = table.assign(
        member=~(last & (table["e"] == "b")),
        y=table["y"].mask(last),
    )
    data = {"time": "t", "entity": "e", "target": "y", "horizon": 1, "universe": "member", "features": ["x0"]}
    spec = study(data=data, trading={"price": "price", "lag": 0}, metrics=["r2"], schedule={"predict": True})
    assert scheduled(tmp_path, 1, spec, table) == []
    newest = pd.read_parquet(tmp_path / "live-nightly" / "newest.parquet").set_index("entity")
    assert (newest["weight"] != 0).to_dict() == {"a": True, "b": False}


def test_a_model_gets_the_columns_that_the_study_does_not_list(night, tmp_path):
    def listing(number, rows, features, grid=None):
        WITH_NOISE[:rows].assign(y=TABLE["y"][: rows - 1]).to_parquet(file := tmp_path / "rows.parquet")
        data = {"path": str(file), "time": "t", "target": "y", "horizon": 1, "features": features}
        models = {"m": {"estimator": Ridge(), "grid": grid or {}}}
        assert scheduled(tmp_path, number, study(data=data, models=models, schedule={"predict": True})) == []
        return pd.read_parquet(tmp_path / "live-nightly" / "newest.parquet")["run"].tolist()

    assert listing(1, 200, ["noise"], {"data.features": [["x0"], ["noise"]]}) == [folder(1)]
    assert listing(2, 201, ["noise"]) == [folder(1)] * 2


def test_a_model_that_cannot_score_the_rows_leaves_no_old_forecasts(night, tmp_path):
    night(1, TABLE, 200, predict=True)
    assert night(2, WITH_NOISE[["t", "noise", "y"]], 201, predict=True) == ["no-model"]
    assert pd.read_parquet(tmp_path / "live-nightly" / "newest.parquet").empty


@pytest.mark.parametrize("holds", [[1], [1, 2]])
def test_earlier_models_that_no_longer_load_do_not_stop_the_schedule(night, tmp_path, monkeypatch, holds):
    table = TABLE.assign(price=100 * np.exp((TABLE["y"] / 100).shift(fill_value=0).cumsum()))
    spec = study(
        data={"time": "t", "target": "y", "horizon": 1, "features": ["x0"], "cleared": ["x0"]},
        models={"m": {"estimator": Ridge(), "grid": {"trading.hold": holds} if holds[1:] else {}}},
        trading={"price": "price", "lag": 0},
        metrics=["net_sharpe"],
        schedule={"predict": True},
    )
    scheduled(tmp_path, 1, spec, table[:200].assign(y=table["y"][:199]))
    old, load = (tmp_path / folder(1) / "model.pkl").read_bytes(), model_file.MigratingUnpickler

    def after_an_upgrade(file):
        return pickle.Unpickler(io.BytesIO(b"cgone\nModel\n.")) if file.getvalue() == old else load(file)

    monkeypatch.setattr(model_file, "MigratingUnpickler", after_an_upgrade)
    with pytest.raises(bf.InputError, match=r"cannot be loaded.*gone"):
        bf.Result.load(tmp_path / folder(1)).model(trust=True)
    assert scheduled(tmp_path, 2, spec, table[:201].assign(y=table["y"][:200])) == []
    state = json.loads((tmp_path / "live-nightly" / "state.json").read_text())
    assert (state["model"], state["first"]) == (folder(2), folder(len(holds)))


def test_a_damaged_record_is_named_and_kept(night, tmp_path):
    night(1, TABLE, 200, predict=True)
    (record := tmp_path / "live-nightly" / f"issued-{folder(1)}.parquet").write_bytes(b"PAR1")
    with pytest.raises(bf.BackfoldError, match=r"Cannot read .*issued-.*Restore it"):
        night(2, TABLE, 201, predict=True)
    assert record.read_bytes() == b"PAR1"
    record.unlink()
    assert night(3, TABLE, 202, predict=True) == []


def test_a_signing_key_that_a_power_cut_left_empty_is_made_again(night, tmp_path):
    (tmp_path / "cache" / "backfold").mkdir(parents=True)
    (tmp_path / "cache" / "backfold" / "signing-key").touch(0o600)
    assert model_file.is_signed(model_file.dump_model(Ridge()))
