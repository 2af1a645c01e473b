"""What the ledger takes for a new trial."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import sklearn
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer

import backfold
from backfold.run.history.recording import begin_entry
from backfold.run.history.runs import read_history
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.store.trial_keys import TrialKeys
from tables import panel

TABLE = panel(300, "a")
CODE = '''
import datetime, logging, pathlib, threading
import numpy as np
from sklearn.linear_model import Ridge

WINDOW, HERE, NOW = 3, pathlib.Path(__file__).parent, datetime.datetime.now()
LOCK, LOG = threading.Lock(), logging.getLogger(__name__)

def smooth(values):
    return values.rolling(WINDOW, min_periods=1).mean()

def prepare(rows):
    # A comment.
    with LOCK:
        LOG.debug("%s %s", HERE, NOW)
    return rows.assign(x1=smooth(rows["x1"])) if "x1" in {"x0", "x1", "x2"} else rows

def position(signals):
    return np.sign(signals["signal"])

def unused():
    return 1

class Model(Ridge):
    def predict(self, X):
        """A docstring."""
        return super().predict(X) * 2
'''
STUDY = {
    "data": {
        "path": "d.parquet",
        "time": "t",
        "target": "y",
        "horizon": 1,
        "features": ["x0", "x1"],
        "prepare": "own.py:prepare",
    },
    "models": {"m": {"steps": [{"class": "own.py:Model"}], "grid": {"alpha": [1, 2]}}},
    "trading": {"price": "price", "position": "own.py:position"},
    "store": "../store",
}


def write(folder, table=TABLE, old="", new=""):
    folder.mkdir()
    table.to_parquet(folder / "d.parquet")
    assert old in CODE + json.dumps(STUDY)
    (folder / "own.py").write_text(CODE.replace(old, new))
    (folder / "study.yaml").write_text(json.dumps(STUDY).replace(old, new))
    return folder / "study.yaml"


def trials(file):
    spec = backfold.Study(file).spec
    count = begin_entry(make_plan(load_inputs(spec)), open_sealed=False).trials
    assert read_history(spec)[1] == count
    return count


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        ("", "", 2),
        ("# A comment.", '"""Now a docstring."""\n\n    # Another.', 2),
        ("A docstring.", "Edited.", 2),
        ("return 1", "return 2", 2),
        ('"m":', '"renamed":', 2),
        ('["x0", "x1"]', '["x1", "x0"]', 2),
        ('"price": "price"', '"price": "price", "lag": 1', 2),
        ('"store":', '"metrics": ["net_sharpe"], "store":', 2),
        ("[1, 2]", "[2, 3]", 3),
        ("= 3,", "= 4,", 4),
        (".mean()", ".max()", 4),
        ("* 2", "* 3", 4),
        ("np.sign", "np.tanh", 4),
        ('["x0", "x1"]', '["x0"]', 4),
        ('"price": "price"', '"price": "price", "cost_bps": 1', 4),
        ('"horizon": 1', '"horizon": 2', 4),
    ],
)
def test_an_edit_adds_trials_only_if_it_changes_what_is_tried(tmp_path, old, new, count):
    first = write(tmp_path / "first")
    assert [trials(first), trials(write(tmp_path / "second", TABLE, old, new)), trials(first)] == [
        2,
        count,
        count,
    ]


def test_new_or_revised_rows_add_no_trial_but_a_feature_that_is_made_anew_does(tmp_path):
    revised = TABLE.assign(x0=TABLE["x0"].mask(TABLE.index > 280, 0))
    remade = TABLE.assign(x0=TABLE["w"])
    tables = [
        TABLE[:250],
        TABLE,
        revised,
        TABLE.assign(x0=TABLE["x0"] * 1.01),
        remade,
        TABLE,
        remade,
        remade[5:],
    ]
    counts = [trials(write(tmp_path / str(number), table)) for number, table in enumerate(tables)]
    assert counts == [2, 2, 2, 2, 4, 4, 4, 4]


def test_another_process_or_library_version_adds_no_trial(tmp_path, monkeypatch):
    file = write(tmp_path / "first")
    command = [sys.executable, "-m", "backfold", "run", file, "--out", tmp_path / "out", "--workers", "0"]
    subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True, capture_output=True)
    shutil.copytree(file.parent, tmp_path / "second")
    params = Ridge.get_params
    monkeypatch.setattr(sklearn, "__version__", "99.0")
    monkeypatch.setattr(Ridge, "__module__", "sklearn.linear_model._base")
    monkeypatch.setattr(
        Ridge, "get_params", lambda self, deep=True: dict(reversed(params(self, deep).items()))
    )
    assert trials(tmp_path / "second/study.yaml") == 2


def test_estimators_differ_by_their_parameters_and_by_what_their_functions_hold():
    def scaled(factor):
        return FunctionTransformer(lambda X: X * factor)

    estimators = [
        *(RandomForestRegressor(max_features=share) for share in (1, 1.0)),
        *(LGBMRegressor(**params) for params in ({}, {"num_leaves": 7}, {"max_bin": 7})),
        *map(scaled, (1, 2)),
        *(backfold.PurgedKFold(3, embargo=embargo) for embargo in ("2D", "3D")),
    ]
    keys = TrialKeys()
    assert len({keys.of(one) for one in estimators}) == len(estimators)
    assert keys.of(LGBMRegressor(n_jobs=3)) == keys.of(LGBMRegressor())
