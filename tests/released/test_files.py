"""What version 0.1.0 wrote opens whole. make.py made the fixtures."""

import io
import json
import pickle
import re
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import backfold
from backfold.cli import app
from backfold.run.describing import versions
from backfold.run.model_file import MigratingUnpickler

pytestmark = pytest.mark.usefixtures("project")
each_study = pytest.mark.parametrize("name", ["trading", "classes", "ensemble"])

# Its public names, and the classes and functions that their values hold.
PICKLED_NAMES = {
    "analysis.advice": "advise_scheme advise_embargo SchemeAdvice EmbargoAdvice",
    "analysis.overfitting": "overfitting_probability",
    "analysis.sharpe": "TrackRecord minimum_backtest_years",
    "api.audit": "audit_splitter",
    "api.result": "Result",
    "api.splitters": "CPCV PurgedKFold Holdout Expanding Rolling Blocked Landmark SlidingLandmark "
    "out_of_fold_predict",
    "api.study": "Study backtest",
    "data.labelling": "forward_return forward_value direction event_within triple_barrier",
    "data.synthetic": "make_regression make_classification",
    "data.timeline": "Clock Timeline",
    "errors": "BackfoldError InputError",
    "fitting.ensemble": "TemporalEnsemble",
    "fitting.inner": "FixedFolds",
    "fitting.relabelling": "_blank",
    "splits.combinations": "choose_groups",
    "splits.folds": "Block Fold Folds",
    "splits.rows": "Rows",
    "stages.deploying": "DeployedModel",
    "study.scheme": "Scheme",
    "study.spans": "Span",
}


def command(line):
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def loaded_with_model(name):
    result = backfold.Result.load(f"runs/{name}")
    for package in ("python", "scikit-learn"):
        then, now = result.summary["versions"][package], versions()[package]
        if then.split(".")[:2] != now.split(".")[:2]:
            pytest.skip(f"The model was saved with {package} {then}, and this is {now}.")
    return result


@each_study
def test_the_report_is_drawn_again(name):
    result = backfold.Result.load(f"runs/{name}")
    command(f"report runs/{name}")
    assert result.summary["winner"]["model"] in Path(f"runs/{name}/report.html").read_text()
    assert all(result.plot(figure).data for figure in result.figures)


@each_study
def test_the_model_predicts_as_it_did(name):
    loaded_with_model(name)
    Path("features.py").unlink()
    command(f"predict runs/{name} {name}.csv --trust --out new.parquet")
    new, old = map(pd.read_parquet, ("new.parquet", f"predictions/{name}.parquet"))
    pd.testing.assert_frame_equal(new, old, rtol=1e-6)


def test_the_estimator_can_be_fitted_again():
    ensemble = loaded_with_model("ensemble").model(trust=True).estimator[-1]
    assert repr(ensemble.estimator.cv) == repr(backfold.PurgedKFold(3, embargo="2D"))
    rows = pd.read_csv("ensemble.csv", index_col="time", parse_dates=True).dropna()
    assert len(ensemble.fit(rows[["x0", "x1"]], rows["y"]).estimators_) == 2


@pytest.mark.parametrize("module", PICKLED_NAMES)
def test_every_name_that_a_model_may_hold_is_found(module):
    for name in PICKLED_NAMES[module].split():
        reference = f"cbackfold.{module}\n{name}\n.".encode()
        assert MigratingUnpickler(io.BytesIO(reference)).load().__name__ == name


def test_a_missing_library_is_still_an_error():
    reference = b"ccloudpickle.cloudpickle\nsubimport\n(Vno_such_library\ntR" + pickle.STOP
    with pytest.raises(ModuleNotFoundError, match="no_such_library"):
        MigratingUnpickler(io.BytesIO(reference)).load()


@each_study
def test_the_history_is_listed(name, caplog):
    (run,) = json.loads(command(f"history {name}.yaml --json"))
    assert (run["status"], run["verdict"]) == ("finished", backfold.Result.load(run["folder"]).verdict)
    assert "Runs: 1. Distinct candidates tried: 2." in command(f"history {name}.yaml")
    assert not caplog.records


@each_study
def test_a_rerun_adds_a_look_but_no_trial(name):
    summary = backfold.Study(f"{name}.yaml").run(f"runs/{name}", workers=0).summary
    history = summary["history"]
    assert (summary["trials"], history["looks"], history["appended"], history["revised"]) == (2, 2, 0, 0)
    assert "Runs: 2. Distinct candidates tried: 2." in command(f"history {name}.yaml")


def test_no_fixture_holds_an_absolute_path():
    files = [file for file in Path().rglob("*") if file.is_file()]
    assert len(files) > 50
    absolute = re.compile(rb"/(?:tmp|home|root|work|usr|opt|var|Users)/|site-packages")
    assert [file for file in files if absolute.search(file.read_bytes())] == []
