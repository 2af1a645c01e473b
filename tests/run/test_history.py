import json
import os
import shutil
import subprocess
import sys
import threading
import warnings
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from typer.testing import CliRunner

import backfold
from backfold.cli import app
from backfold.data.synthetic import make_classification, make_regression
from backfold.errors import BackfoldError, InputError
from backfold.run.history.changes import alerts
from backfold.run.history.recording import alerts_of, begin_entry, end_entry, with_history
from backfold.run.history.runs import read_history
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.run.state import Run
from backfold.run.steps import complete
from backfold.store.ledger import Ledger
from backfold.store.run_folder import SavedRun
from backfold.store.storage_path import StoragePath

FRAME = make_regression(400, signal=0.5)


class Broken(Ridge):
    def fit(self, X, y, sample_weight=None):
        raise ValueError("no way into https://me:hunter2@example.invalid/x")


def study(store, frame=FRAME, alphas=(1,), model=None, data=None, **keys):
    source = {
        "data": {"time": "time", "target": "y", "horizon": 1} | (data or {}),
        "split": {"scheme": "expanding", "splits": 3},
        "models": {"m": {"estimator": model} if model else {"estimator": Ridge(), "grid": {"alpha": alphas}}},
        "checks": [],
        "store": store and str(store),
    }
    return backfold.Study(source | keys, frame)


def summary(*args, **keys):
    return study(*args, **keys).run(workers=0).summary


def begin(one, frame=FRAME, flow=False):
    return begin_entry(make_plan(load_inputs(one.spec, frame)), open_sealed=False, flow=flow)


def runs(store):
    return Ledger(StoragePath.at(str(store))).runs()


def unlabelled_tail(frame, steps):
    return frame.assign(y=frame["y"].mask(frame["time"].isin(frame["time"].unique()[-steps:])))


def test_trials_count_each_candidate_once_and_abandoned_runs_too(tmp_path):
    assert summary(tmp_path, alphas=[1, 2])["trials"] == 2
    begin(study(tmp_path, alphas=[2, 3, 4]))
    found = summary(tmp_path, alphas=[1])
    assert (found["trials"], found["candidates"], found["history"]["looks"]) == (4, 1, 3)
    assert [run["status"] for run in runs(tmp_path)] == ["finished", "unfinished", "finished"]


def test_a_new_name_or_other_features_do_not_reset_the_count_but_other_data_does(tmp_path):
    summary(tmp_path, FRAME[:300], alphas=[1, 2], name="first")
    renamed = summary(tmp_path, FRAME.drop(columns="x0"), alphas=[3], name="second")
    assert (renamed["trials"], renamed["history"]["changes"]) == (3, [])
    other = summary(tmp_path, make_regression(400, seed=1), alphas=[4], name="third")
    assert (other["trials"], other["history"]["looks"]) == (1, 1)


def test_without_a_store_there_is_no_ledger(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "history" not in summary(None)
    assert not list(tmp_path.iterdir())


def test_looks_at_the_sealed_period_are_counted(tmp_path):
    sealed = study(tmp_path, split={"scheme": "expanding", "splits": 3, "sealed": "20%"})
    looks = [sealed.run(workers=0, open_sealed=opening).summary["history"] for opening in (False, True, True)]
    assert [(one["looks"], one["sealed_looks"]) for one in looks] == [(1, 0), (2, 1), (3, 2)]


def test_rows_that_a_run_used_before_they_were_sealed_are_no_fresh_test(tmp_path):
    def run(sealed, **options):
        split = {"scheme": "expanding", "splits": 3, "sealed": sealed}
        return study(tmp_path, split=split).run(workers=0, **options)

    runs = [run("20%"), run("20%"), run("30%"), run(None), run("10%", out=tmp_path / "out")]
    assert [one.summary["history"]["unsealed_looks"] for one in runs] == [0, 0, 2, 0, 1]
    page = (tmp_path / "out/report.html").read_text()
    assert "Seen by 1 earlier run" in page
    assert "Not opened" not in page
    assert "Earlier runs had used them." in page
    run("10%", out=tmp_path / "out", open_sealed=True)
    assert "No fresh test" in (page := (tmp_path / "out/report.html").read_text())
    assert "A last test" not in page


def test_a_failure_is_recorded_without_its_secrets(tmp_path):
    with pytest.raises(BackfoldError):
        summary(tmp_path, model=Broken())
    (run,) = runs(tmp_path)
    assert run["status"] == "failed"
    assert "no way into" in run["error"]
    assert "hunter2" not in json.dumps(run)


def test_a_store_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write to the store"):
        summary(tmp_path / "file")


def test_a_disk_that_fills_after_the_start_does_not_lose_the_run(tmp_path, monkeypatch, caplog):
    write = StoragePath.write

    def until_full(folder, name, content):
        if not name.endswith((".began.json", ".tried.json")):
            raise OSError(28, "No space left on device")
        write(folder, name, content)

    monkeypatch.setattr(StoragePath, "write", until_full)
    study(tmp_path / "store").run(tmp_path / "out", workers=0)
    assert (tmp_path / "out/summary.json").is_file()
    assert caplog.text.count("No space left") == 1
    assert summary(tmp_path / "store", alphas=[2])["trials"] == 2


@pytest.mark.parametrize("damage", [b"", b"[1]", b"{}", b"\xff"])
def test_damaged_files_are_passed_over(tmp_path, damage):
    summary(tmp_path, alphas=[1])
    summary(tmp_path, alphas=[2])
    for file in [min(tmp_path.rglob("*.began.json")), *(tmp_path / "rows").rglob("*.arrow")]:
        file.write_bytes(damage)
    history = summary(tmp_path, FRAME[:-1])["history"]
    assert (history["looks"], history["revised"]) == (2, None)
    assert any("could not be compared" in change for change in history["changes"])


def test_runs_that_begin_at_once_are_all_entered(tmp_path):
    planned = make_plan(load_inputs(study(tmp_path).spec, FRAME))
    threads = [threading.Thread(target=begin_entry, args=(planned, False)) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(runs(tmp_path)) == 8
    assert len(list(tmp_path.rglob("*.tried.json"))) == 1


def test_appended_rows_and_labels_that_became_known_are_no_revision(tmp_path):
    panel, data = make_regression(300, entities=3), {"entity": "entity", "horizon": 5}
    earlier = unlabelled_tail(panel[:840], 5)
    earlier.loc[[100, 500], "y"] = np.nan
    summary(tmp_path, earlier, data=data)
    history = summary(tmp_path, unlabelled_tail(panel, 5).sample(frac=1, random_state=0), data=data)[
        "history"
    ]
    assert (history["appended"], history["revised"], history["stale"]) == (60, 0, False)
    assert "The data has 60 new rows, and now ends at 2000-10-28." in history["changes"]


def test_a_new_class_or_entity_is_no_revision(tmp_path):
    panel = make_classification(200, entities=2).assign(y=lambda frame: frame["y"].map({0: "b", 1: "c"}))
    more = panel[-20:].assign(time=panel["time"][-20:] + timedelta(days=10), y="a")
    more["entity"] = more["entity"].replace("e0", "a0")
    keys = {"model": LogisticRegression(), "data": {"entity": "entity"}, "metrics": ["accuracy"]}
    summary(tmp_path, panel, **keys)
    history = summary(tmp_path, pd.concat([panel, more]), **keys)["history"]
    assert (history["appended"], history["revised"]) == (20, 0)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (FRAME[:380], FRAME.assign(x1=FRAME["x1"].mask(FRAME.index == 7, 0)), (20, 0, 1, "at 2000-01-10")),
        (FRAME, FRAME.assign(y=FRAME["y"] + (FRAME.index > 397)), (0, 0, 2, "from 2001-02-04 to 2001-02-05")),
        (FRAME, FRAME.drop(7), (0, 0, 1, "at 2000-01-10")),
        (FRAME[:380].drop(7), FRAME, (20, 0, 1, "at 2000-01-10")),
        (FRAME[:380], FRAME[20:], (20, 20, 0, "lost 20 labelled rows from its start")),
    ],
    ids=["feature", "labels", "removed", "inserted", "moving window"],
)
def test_revised_history_is_counted_and_dated(tmp_path, before, after, expected):
    summary(tmp_path, before)
    history = summary(tmp_path, after)["history"]
    assert (history["appended"], history["dropped"], history["revised"]) == expected[:3]
    assert expected[3] in " ".join(history["changes"])
    assert len(list((tmp_path / "rows").rglob("*.arrow"))) == 1


@pytest.mark.parametrize(("days_ago", "stale"), [(3.5, False), (4.5, True)])
def test_data_is_stale_once_a_row_is_overdue_and_not_over_a_weekend(tmp_path, days_ago, stale):
    frame = make_regression(400, freq="B")
    frame["time"] += pd.Timestamp.now() - timedelta(days=days_ago) - frame["time"].max()
    assert [summary(tmp_path, frame)["history"]["stale"] for _ in range(2)] == [False, stale]


def test_new_rows_are_missed_only_in_a_table_that_has_grown_before(tmp_path):
    runs = [summary(tmp_path, frame)["history"] for frame in (FRAME[:380], FRAME[:380], FRAME, FRAME)]
    assert ["No new rows" in str(one["changes"]) for one in runs] == [False, False, False, True]


def test_changes_name_the_verdict_the_winner_the_headline_and_the_edit(tmp_path):
    summary(tmp_path, FRAME[:390])
    changes = summary(tmp_path, model=Ridge(alpha=1e-9, positive=True), data={"features": ["x4"]})["history"]
    assert any(change.startswith("The headline R² moved from") for change in changes["changes"])
    assert "The winner changed from m (alpha=1) to m." in changes["changes"]
    assert "The study's `data`, `models` changed." in changes["changes"]
    assert changes["previous"]["verdict"] == "skill"


def test_a_lasting_state_alerts_once():
    calm = {"verdict": "skill", "leaks": {}, "alarm": False, "stale": False, "metric": "r2", "end": "9"}
    bad = calm | {"verdict": "leak_suspected", "leaks": {"clock t": "Drop t."}, "alarm": True, "stale": True}
    assert set(alerts(calm, bad)) == {"verdict-changed", "leak", "decay", "stale"}
    assert set(alerts(None, bad | {"stale": False})) == {"leak", "decay"}
    assert alerts(bad, bad | {"leaks": {"clock t": "Drop t now."}}) == {}
    assert alerts(calm, calm | {"decay": True}) == {}


def test_a_run_by_hand_does_not_swallow_the_alert_of_the_next_flow_run(tmp_path):
    summary(tmp_path, name="nightly")
    (began,) = tmp_path.rglob("*.began.json")
    began.write_text(json.dumps(json.loads(began.read_text()) | {"flow": True}))
    noise = FRAME.assign(y=np.random.default_rng(0).normal(size=len(FRAME)))
    by_hand = summary(tmp_path, noise, name="nightly")
    told = alerts_of(begin(study(tmp_path, name="nightly"), noise, flow=True), SavedRun(by_hand, {}))
    assert told["verdict-changed"] == "The verdict changed from skill to no_evidence."


def test_a_run_by_hand_does_not_hide_a_revision_from_the_next_flow_run(tmp_path):
    def flow_run(frame):
        told = {}
        complete(
            Run(study(tmp_path, cluster={"workers": 0}, name="n").spec, None, frame, notify=told.__setitem__)
        )
        return told.get("revised")

    revised = FRAME.assign(y=FRAME["y"].mask(FRAME.index < 3, 0))
    assert flow_run(FRAME) is None
    assert [summary(tmp_path, revised, name="n")["history"]["revised"] for _ in range(2)] == [3, 0]
    assert flow_run(revised).startswith("History was revised: 3 rows changed")
    assert len(list(tmp_path.glob("rows/*/*/*.arrow"))) == 1
    assert flow_run(revised) is None


def test_a_revision_is_found_after_a_run_that_was_stopped_as_the_ledger_recorded_it(tmp_path, monkeypatch):
    def write_and_stop(self, run, moment, record, write=Ledger.write):
        write(self, run, moment, record)
        if moment == "ended":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "write", write_and_stop)
        with pytest.raises(KeyboardInterrupt):
            summary(tmp_path, name="n")
    revised = FRAME.assign(y=FRAME["y"].mask(FRAME.index < 3, 0))
    assert summary(tmp_path, revised, name="n")["history"]["revised"] == 3


def counts(found):
    return found["history"]["looks"], found["trials"], found["history"]["previous"] is not None


def test_unnamed_studies_of_other_data_are_kept_apart(tmp_path):
    other = make_regression(400, seed=1)
    assert counts(summary(tmp_path, FRAME[:380], alphas=[1, 2])) == (1, 2, False)
    assert counts(summary(tmp_path, other, alphas=[3])) == (1, 1, False)
    grown = summary(tmp_path, FRAME, alphas=[4])
    assert counts(grown) == (2, 3, True)
    assert (grown["history"]["appended"], grown["history"]["revised"]) == (20, 0)
    assert counts(summary(tmp_path, other, alphas=[3])) == (2, 1, True)


def test_an_unnamed_study_stays_one_as_its_window_moves_past_its_first_rows(tmp_path):
    long = make_regression(900)
    windows = [long[:80], *(long[start : start + 300] for start in range(0, 601, 100))]
    for number, window in enumerate(windows, 1):
        found = summary(tmp_path, window.drop(columns=f"x{number % 2}"), alphas=[number])
        assert counts(found) == (number, number, number > 1)
    assert len(list((tmp_path / "rows").rglob("*.arrow"))) == 1


def test_a_name_joins_runs_whatever_their_data(tmp_path):
    summary(tmp_path, name="study")
    assert counts(summary(tmp_path, make_regression(400, seed=1), alphas=[2], name="study")) == (2, 2, True)


def test_a_store_of_version_0_1_counts_for_the_studies_that_wrote_it(tmp_path, caplog):
    """It holds unnamed runs on `other` and on two windows of `long`, then a named run that failed."""
    long, other = make_regression(900), make_regression(400, seed=1)
    shutil.copytree(Path(__file__).parents[1] / "released/store_0.1", tmp_path, dirs_exist_ok=True)
    assert [run["status"] for run in runs(tmp_path)] == ["finished"] * 3 + ["failed"]
    assert counts(summary(tmp_path, other, alphas=[9])) == (2, 3, True)
    moved = summary(tmp_path, long[200:500], alphas=[9])
    assert counts(moved) == (3, 3, True)
    assert [moved["history"][key] for key in ("appended", "dropped", "revised")] == [100, 100, 0]
    assert counts(summary(tmp_path, long[400:700], alphas=[9])) == (4, 3, True)
    assert counts(summary(tmp_path, make_regression(400, seed=2))) == (1, 1, False)
    assert counts(summary(tmp_path, make_regression(400, seed=4), name="named")) == (2, 2, False)
    assert not caplog.records


def test_a_candidate_that_holds_a_splitter_is_one_trial_in_every_process():
    code = (
        "import backfold; from backfold.store.fingerprint import Fingerprints; "
        "print(Fingerprints(code=False).of(backfold.PurgedKFold(3, embargo='2D')).hex())"
    )
    seeded = (os.environ | {"PYTHONHASHSEED": seed} for seed in "12")
    assert len({subprocess.check_output([sys.executable, "-c", code], env=env) for env in seeded}) == 1


def test_what_a_killed_run_left_half_written_is_removed(tmp_path):
    ours = [f"{part}/v1/x/a.{'0f' * 6}.partial" for part in ("fits", "ledger", "rows")]
    live, foreign = f"fits/v1/x/b.{'0f' * 6}.partial", ["rows/mine.partial", f"mine/a.{'0f' * 6}.partial"]
    for name in (*ours, live, *foreign):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
        os.utime(tmp_path / name, None if name == live else (0, 0))
    summary(tmp_path)
    assert set(tmp_path.rglob("*.partial")) == {tmp_path / name for name in (live, *foreign)}


@pytest.fixture
def study_file(tmp_path):
    FRAME[:380].to_parquet(tmp_path / "d.parquet")
    source = {
        "data": {"path": "d.parquet", "time": "time", "target": "y", "horizon": 1},
        "models": {"ridge": {"steps": [{"class": "sklearn.linear_model.Ridge"}]}},
        "checks": [],
    }
    (file := tmp_path / "daily.yaml").write_text(json.dumps(source))
    return file


def test_history_lists_runs_and_prune_leaves_them(study_file):
    def command(*args):
        return CliRunner().invoke(app, [args[0], str(study_file), *args[1:]], catch_exceptions=False).output

    assert command("history").startswith("Runs: 0.")
    backfold.Study(study_file).run(workers=0)
    FRAME.to_parquet(study_file.parent / "d.parquet")
    backfold.Study(study_file).run(workers=0)
    listed = command("history")
    assert "    The data has 20 new rows" in listed
    assert "Runs: 2. Distinct candidates tried: 1." in listed
    assert [run["rows"] for run in json.loads(command("history", "--json", "--last", "1"))] == [400]

    assert command("prune").startswith("Freed 0B")
    assert command("prune", "--to", "0").endswith("now take 0B.\n")
    assert backfold.Study(study_file).plan().summary["fits"]["reusable"] == 0
    assert command("history") == listed
    with pytest.raises(InputError, match="--to takes a size"):
        command("prune", "--to", "lots")


def damaged(record):
    """Copies with one key, at any depth, renamed or removed, or one value replaced."""
    for key, value in record.items() if isinstance(record, dict) else enumerate(record):
        inner = damaged(value) if isinstance(value, dict | list) else []
        for wrong in (None, "../?", -1, 10**400, [[]], {"a": {}}, *inner):
            (copy := record.copy())[key] = wrong
            yield copy
        if isinstance(record, dict):
            rest = {name: item for name, item in record.items() if name != key}
            yield from (rest, rest | {f"{key}_": value})


@pytest.mark.parametrize("kind", ["began", "ended", "failed", "tried"])
def test_no_damage_to_a_record_stops_a_run_or_the_history(study_file, kind):
    folder, first = study_file.parent, backfold.Study(study_file)
    first.run(folder / "out", workers=0)
    source = json.loads(study_file.read_text())
    source["models"]["ridge"]["grid"] = {"ridge__alpha": [2, 3]}
    study_file.write_text(json.dumps(source))
    (file,) = (ledger := folder / ".backfold/ledger").rglob(f"*.{kind.replace('failed', 'ended')}.json")
    if kind == "failed":
        file.write_text(json.dumps({"format": 1, "status": "failed", "error": "no", "ended": "2020"}))
    whole, second, kept = file.read_text(), backfold.Study(study_file), set(ledger.rglob("*.began.json"))
    run, planned = second.run(workers=0), make_plan(load_inputs(second.spec))
    cuts = [whole[:size] for size in range(0, len(whole), 97)]
    for number, text in enumerate([*map(json.dumps, damaged(json.loads(whole))), *cuts]):
        for began in set(ledger.rglob("*.began.json")) - kept:
            for later in began.parent.glob(began.name.replace("began", "*")):
                later.unlink()
        file.write_text(text)
        if number % 40:
            entry = begin_entry(planned, open_sealed=False)
            end_entry(entry, found := with_history(entry, run), None)
            alerts_of(entry, found)
            looks, trials = found.summary["history"]["looks"], entry.trials
        else:
            looks, trials, _ = counts(second.run(folder / "again", workers=0).summary)
        expected = {"began": [(1, 2), (2, 3)], "tried": [(2, 2), (2, 3)]}.get(kind, [(2, 3)])
        assert (looks, trials) in expected, text
        assert read_history(second.spec)[1] == trials
        listed = CliRunner().invoke(app, ["history", str(study_file)], catch_exceptions=False).output
        assert f"Runs: {looks}. Distinct candidates tried: {trials}." in listed


def test_an_edit_to_prepare_is_no_revision_of_the_data(tmp_path):
    def history(name, frame=FRAME):
        code = f"def build(frame):\n    return frame.assign(x0=frame['x0'].{name}())\n"
        (file := tmp_path / f"{name}_features.py").write_text(code)
        return summary(tmp_path / "store", frame, name="one", data={"prepare": f"{file}:build"})["history"]

    history("abs")
    edited = history("round")
    assert edited["revised"] is None
    assert "made in another way" in " ".join(edited["changes"])
    assert "revised" not in " ".join(edited["changes"])
    assert history("round", FRAME.assign(y=FRAME["y"].mask(FRAME.index == 9, 0)))["revised"] == 1


class Warns(Ridge):
    def fit(self, X, y, sample_weight=None):
        warnings.warn(f"Ill-conditioned (rcond={1e-17 * len(X):g}).", stacklevel=1)
        return super().fit(X, y)


def test_warnings_that_differ_only_in_their_numbers_are_noted_once():
    assert sum("Ill-conditioned" in note for note in summary(None, model=Warns())["notes"]) == 1
