"""Each fault of a study or its data gets one message that names it, before any fit."""

import numpy as np
import pytest
from ruamel.yaml import YAML

import backfold as bf
from tables import panel

RIDGE = {"class": "sklearn.linear_model.Ridge"}


def write(folder, changes=None, table=None):
    study = {
        "data": {
            "path": "rows.csv",
            "time": "t",
            "entity": "e",
            "target": "y",
            "horizon": 2,
            "features": ["x0", "x1"],
        },
        "models": {"m": {"steps": [RIDGE]}},
        "checks": [],
    }
    for place, value in (changes or {}).items():
        section = study
        *parents, key = place.split(".")
        for parent in parents:
            section = section.setdefault(parent, {})
        section[key] = value
    YAML().dump(study, folder / "study.yaml")
    (panel() if table is None else table).to_csv(folder / "rows.csv", index=False)
    return folder / "study.yaml"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.horizon": None}, "`horizon`.*`label_end"),
        ({"data.label_end": "t"}, "not both"),
        ({"data.horizon": -1}, "data.horizon.*not a span"),
        ({"data.horizon": "5m"}, "not a span"),
        ({"split.embargo": 0.01}, r"share \(1%\)"),
        ({"split.embago": 1}, "unknown key 'embago'. Did you mean 'embargo'"),
        ({"metric": ["r2"]}, "Did you mean 'metrics'"),
        ({"split.train": 10}, "`train` has no effect under cpcv"),
        ({"split.scheme": "kfold"}, "split.scheme.*purged_kfold"),
        ({"split.scheme": "blocked", "split.train": 20}, "needs `embargo`"),
        ({"split.inner": {"scheme": "holdout"}}, "without the nested check"),
        ({"split.test_groups": 6}, "below `groups`"),
        ({"split.embargo": 110}, "no training rows"),
        ({"split.groups": 40, "split.test_groups": 20}, "limit is 20,000"),
        ({"split.unseen": ["z"]}, "'z'"),
        ({"data.target": "yy"}, "'yy'.*Did you mean 'y'"),
        ({"data.features": ["x0", "y"]}, "'y' is the target"),
        ({"data.time": "three"}, "three"),
        ({"data.target": "three"}, "must hold numbers"),
        ({"data.weight": "x0"}, "not negative"),
        ({"data.path": "absent.csv"}, "absent.csv"),
        ({"data.prepare": "absent.py:build"}, "no file"),
        ({"models.m.steps": [{"class": "sklearn.linear_model.Rige"}]}, "Did you mean 'Ridge'"),
        ({"models.m.steps": [{"class": "nowhere.Model"}]}, "Cannot import 'nowhere.Model'"),
        ({"models.m.steps": [RIDGE | {"params": {"alpa": 1}}]}, "no parameter 'alpa'. Did you mean 'alpha'"),
        ({"models.m.steps": [{"class": "sklearn.preprocessing.StandardScaler"}]}, "cannot fit and predict"),
        ({"models.m.steps": [{"class": "sklearn.svm.LinearSVC"}]}, "distinct values"),
        ({"models.n.steps": [{"class": "sklearn.svm.LinearSVC"}]}, "separate studies"),
        ({"models.m.grid": {"ridge__alpah": [1]}}, "Did you mean 'ridge__alpha'"),
        ({"models.m.grid": {"ridge__alpha": 1}}, "list of values"),
        (
            {"models.m.grid": {key: list(range(1, 100)) for key in ("alpha", "tol", "max_iter")}},
            "limit is 100,000",
        ),
        ({"models.m.grid": {"alpha": list(range(2000))}, "split.groups": 100}, "limit is 5,000,000"),
        (
            {"models.m.steps": [{"class": "sklearn.neighbors.KNeighborsRegressor"}], "data.weight": "w"},
            "no sample weights",
        ),
        ({"metrics": ["r_2"]}, "Did you mean 'r2'"),
        ({"metrics": ["accuracy"]}, "does not fit regression"),
        ({"metrics": ["net_sharpe"]}, "needs a `trading`"),
        (
            {
                "models.m.steps": [{"class": "sklearn.svm.LinearSVC"}],
                "data.target": "two",
                "metrics": ["neg_log_loss"],
            },
            "needs probabilities",
        ),
        ({"trading.price": "price", "data.horizon": 0}, "`trading.hold` is required"),
    ],
)
def test_a_fault_is_named(tmp_path, changes, message):
    with pytest.raises(bf.InputError, match=message):
        bf.Study(write(tmp_path, changes)).plan()


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("t", None, "'t' is empty"),
        ("e", None, "'e' is empty"),
        ("y", np.inf, "infinite"),
        ("x1", np.inf, "'x1'.*SimpleImputer"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, column, value, message):
    table = panel()
    table.loc[7, column] = value
    with pytest.raises(bf.InputError, match=message):
        bf.Study(write(tmp_path, table=table)).plan()


def test_broken_yaml_names_the_line(tmp_path):
    (tmp_path / "study.yaml").write_text("name: a\ndata: {time: t\nmodels: 1\n")
    with pytest.raises(bf.InputError, match="line 3"):
        bf.Study(tmp_path / "study.yaml")


def test_exponents_are_numbers(tmp_path):
    file = write(tmp_path, {"models.m.grid": {"alpha": ["SMALL"]}})
    file.write_text(file.read_text().replace("SMALL", "1e-3"))
    assert bf.Study(file).run(workers=0).candidates["params"].tolist() == ['{"alpha": 0.001}']
