import pandas as pd
import pytest

import backfold

pytestmark = pytest.mark.xdist_group("prefect")


def test_a_flow_scores_columns_and_functions_as_a_direct_run_does(site):
    (site.folder / "rules.py").write_text("def mean(rows, n):\n    return rows['x0'].rolling(n).mean()\n")
    models = {"rule": {"function": "rules.py:mean", "grid": {"n": [2, 9]}}, "old": {"column": "x1"}}
    site.write_study("rules", models=models, baselines="old", store=None, cluster={"workers": 1})
    site.run("-m", "backfold", "run", "study.yaml", "--out", "out")
    assert any(run["parameters"]["study"].startswith(str(site.folder)) for run in site.flow_runs())
    direct = backfold.Study(site.folder / "study.yaml").run(workers=0).tables["scores"]
    pd.testing.assert_frame_equal(pd.read_parquet(site.folder / "out/scores.parquet"), direct)
