"""Refitting, for what a model reads where no key can see it."""

import json
import subprocess
import sys

import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.store.fits import prune
from backfold.store.storage_path import StoragePath
from tables import panel, run

MODEL = """
from pathlib import Path

from sklearn.linear_model import Ridge

class Reading(Ridge):
    def fit(self, X, y):
        return super().fit(X, y * 0 + float(Path({file!r}).read_text()))
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "reading.py").write_text(MODEL.format(file=str(tmp_path / "level")))
    (tmp_path / "level").write_text("1")
    panel(entities="a").to_parquet(tmp_path / "data.parquet")

    def write(alphas=(1,), **keys):
        spec = {
            "data": {"path": "data.parquet", "time": "t", "target": "y", "horizon": 1, "features": ["x0"]},
            "models": {"m": {"steps": [{"class": "reading.Reading"}], "grid": {"alpha": list(alphas)}}},
            "checks": [],
        }
        (tmp_path / "study.yaml").write_text(json.dumps(spec | keys))
        return bf.Study(tmp_path / "study.yaml")

    return write


def outcome(result):
    return result.summary["fits"]["reused"], set(result.predictions["prediction"].round(6))


def test_later_runs_reuse_the_new_fits_and_never_the_old(study, tmp_path):
    absolute = {"metrics": ["neg_mean_absolute_error"]}
    study([1, 2]).run(workers=0)
    study(**absolute).run(workers=0)
    old = {file: file.read_bytes() for file in (tmp_path / ".backfold/fits").rglob("*") if file.is_file()}
    (tmp_path / "level").write_text("5")
    assert outcome(study().run(workers=0)) == (15, {1})
    assert outcome(study().run(workers=0, refit=True)) == (0, {5})
    assert not any(file.exists() for file in old)
    # As a run would that began before the refit.
    for file, content in old.items():
        file.write_bytes(content)
    assert outcome(study().run(workers=0)) == (15, {5})
    rescored = study(**absolute).run(workers=0)
    assert outcome(rescored) == (15, {5})
    assert rescored.scores["value"].max() < -4
    assert outcome(study([2]).run(workers=0)) == (0, {5})
    (tmp_path / "level").write_text("7")
    assert outcome(study().run(workers=0, refit=True)) == (0, {7})
    assert outcome(study().run(workers=0)) == (15, {7})


def test_the_command_refits(study, tmp_path):
    study().run(workers=0)
    (tmp_path / "level").write_text("5")
    command = ["run", "study.yaml", "--out", "out", "--workers", "0", "--refit"]
    subprocess.run([sys.executable, "-m", "backfold", *command], cwd=tmp_path, check=True)
    assert outcome(bf.Result.load(tmp_path / "out")) == (0, {5})


def test_backtest_refits_and_leaves_the_fits_on_other_features(tmp_path):
    def reused(**keys):
        return run(panel(), Ridge(), **({"store": tmp_path} | keys)).summary["fits"]["reused"]

    assert [reused(), reused(features=["x0"]), reused(refit=True)] == [0, 0, 0]
    assert [reused(), reused(features=["x0"]), reused(refit=True, store=None)] == [15, 15, 0]


def test_fits_of_another_format_are_passed_over_and_pruned_first(tmp_path):
    run(panel(), Ridge(), store=tmp_path)
    place, (lineage,) = StoragePath.at(str(tmp_path)), (tmp_path / "fits/v2").iterdir()
    own = prune(place, 10**9)[1]
    for name in ("9_1.00e+09.forecasts", "9_0.arrow"):
        place.write(f"fits/v1/{lineage.name}/{name}", bytes(100))
    assert run(panel(), Ridge(), store=tmp_path).summary["fits"]["reused"] == 15
    assert prune(place, own) == (200, own)
    assert run(panel(), Ridge(), store=tmp_path).summary["fits"]["reused"] == 15


def test_the_saved_model_is_refitted_and_no_later_run_copies_the_old_file(study, tmp_path):
    def level(out, **keys):
        result = study().run(tmp_path / out, workers=0, **keys)
        return set(result.predict(panel(entities="a"))["prediction"].round(6))

    assert level("first") == {1}
    (tmp_path / "level").write_text("5")
    study().run(workers=0, refit=True)
    assert level("second") == {5}
    (tmp_path / "level").write_text("7")
    assert [level("third"), level("fourth", refit=True), level("fifth")] == [{5}, {7}, {7}]
