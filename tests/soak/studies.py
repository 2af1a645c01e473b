"""Three tiny studies, and what two runs of one must have in common."""

import json

import pandas as pd

import backfold
from tables import panel

MODEL = """
import sys

from sklearn.linear_model import Ridge


class Reporting(Ridge):
    def fit(self, X, y):
        sys.audit("soak.fit")
        return super().fit(X, y)
"""
_KEYS = {
    "grid": {"split": {"scheme": "cpcv", "groups": 4, "test_groups": 2}},
    "race": {"split": {"scheme": "purged_kfold", "splits": 6}, "search": "race"},
    "trading": {
        "split": {"scheme": "expanding", "anchor": "2020-03-02", "test": 20},
        "trading": {"price": "price", "cost_bps": 2},
        "metrics": ["net_sharpe", "r2"],
    },
}
_TABLE = panel(150)


def write_study(folder, name, cluster):
    folder.mkdir(exist_ok=True)
    (folder / "reporting.py").write_text(MODEL)
    _TABLE.to_parquet(folder / "data.parquet")
    roles = {"time": "t", "entity": "e", "target": "y", "horizon": 2, "features": ["x0", "x1"]}
    grid = {"alpha": [1, 10, 30, 100, 1000, 10000]}
    study = {
        "data": {"path": "data.parquet", **roles},
        "models": {"ridge": {"steps": [{"class": "reporting.Reporting"}], "grid": grid}},
        "cluster": cluster,
    }
    (folder / "study.yaml").write_text(json.dumps(study | _KEYS[name]))


def summary_of(out):
    """Without what tells how the run went, and where."""
    summary = json.loads((out / "summary.json").read_text())
    del summary["seconds"], summary["history"], summary["fits"]["reused"], summary["study"]["cluster"]
    # Equal models may pickle differently. Loading one checks its own checksum.
    del summary["model"]["sha256"]
    return summary


def files_of(out):
    """Without what a flow run keeps there to tell a server that was down."""
    return sorted(str(path.relative_to(out)) for path in out.rglob("*") if ".flow-runs" not in path.parts)


def assert_same_run(out, expected):
    assert summary_of(out) == summary_of(expected)
    for file in expected.rglob("*.parquet"):
        name = file.relative_to(expected)
        tables = pd.read_parquet(out / name), pd.read_parquet(file)
        pd.testing.assert_frame_equal(*tables, check_exact=True, obj=str(name))
    predictions = [backfold.Result.load(one, tables=False).predict(_TABLE, True) for one in (out, expected)]
    pd.testing.assert_frame_equal(*predictions, check_exact=True)
    assert (out / "report.html").read_text().rstrip().endswith("</html>")
