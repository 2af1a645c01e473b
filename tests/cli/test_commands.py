"""The commands, as a user types them."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from tables import panel

STUDY = """
data: {path: rows.parquet, time: t, entity: e, target: y, horizon: 2, features: [x0, x1]}
models:
  own:
    steps: [{class: mine.Mine}]
    grid: {mine__alpha: [1, 1e4]}
"""


def backfold(*arguments, cwd):
    command = [sys.executable, "-m", "backfold", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def write_study(folder, text=STUDY):
    folder.mkdir()
    panel().to_parquet(folder / "rows.parquet")
    (folder / "mine.py").write_text("from sklearn.linear_model import Ridge\nclass Mine(Ridge): pass\n")
    (folder / "study.yaml").write_text(text)


def test_plan_run_report_predict_and_compare(tmp_path):
    write_study(tmp_path / "project")
    planned = backfold("plan", "project/study.yaml", cwd=tmp_path)
    assert planned.returncode == 0
    assert "purged" in planned.stdout.lower()

    ran = backfold("run", "project/study.yaml", "--out", "out", "--workers", "2", cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert "30/30 fits" in ran.stderr
    assert "\x1b" not in ran.stdout + ran.stderr
    assert json.loads((tmp_path / "out/summary.json").read_text())["verdict"] == "skill"

    compared = backfold("compare", "project/study.yaml", "--out", "out", "--workers", "0", cwd=tmp_path)
    assert "shuffled" in compared.stdout
    assert len(pd.read_parquet(tmp_path / "out/compare.parquet")) == 9

    (tmp_path / "project/mine.py").unlink()
    page = (tmp_path / "out/report.html").read_text()
    (tmp_path / "out/report.html").unlink()
    assert backfold("report", "out", cwd=tmp_path).returncode == 0
    assert (tmp_path / "out/report.html").read_text() == page

    scored = backfold("predict", "out", "project/rows.parquet", "--trust", cwd=tmp_path)
    assert pd.read_csv(io.StringIO(scored.stdout))["prediction"].corr(panel()["y"]) > 0.6


def test_bad_input_gets_one_line_and_status_2(tmp_path):
    write_study(tmp_path / "project", STUDY.replace("x1", "x9"))
    refused = backfold("run", "project/study.yaml", "--out", "out", cwd=tmp_path)
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1)
    assert "x9" in refused.stderr
    assert not (tmp_path / "out").exists()


def test_help_imports_nothing_heavy():
    code = "import sys, backfold.cli; print({'numpy', 'pandas', 'pydantic', 'prefect'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_demos_find_skill_in_volatility_and_none_in_timing(tmp_path):
    assert backfold("demo", "--out", "a", "--workers", "0", cwd=tmp_path).returncode == 0
    assert backfold("demo", "--out", "b", "--trading", "--workers", "0", cwd=tmp_path).returncode == 0
    volatility, timing = (json.loads((tmp_path / name / "summary.json").read_text()) for name in "ab")
    assert (volatility["verdict"], timing["verdict"]) == ("skill", "no_evidence")
    assert timing["shuffled"]["sharpe"] > timing["headline"]["high"] + 1
    before = (tmp_path / "a/study.yaml").read_text()
    assert backfold("demo", "--out", "a", "--trading", cwd=tmp_path).returncode == 2
    assert (tmp_path / "a/study.yaml").read_text() == before


@pytest.mark.parametrize(
    ("cluster", "workers", "expected"),
    [({}, None, "False"), ({"workers": 0}, 1, "False"), ({"workers": 0}, None, ""), ({}, 0, "")],
)
def test_local_workers_begin_their_imports_before_pandas_is_loaded(tmp_path, cluster, workers, expected):
    data, steps = {"time": "t", "target": "y", "horizon": 1}, [{"class": "sklearn.linear_model.Ridge"}]
    study = {"data": data, "models": {"ridge": {"steps": steps}}, "cluster": cluster}
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    code = (
        "import sys; from backfold.cli import options; from backfold.cluster import host; "
        "host.warm_up = lambda: print('pandas' in sys.modules, end=''); "
        f"options.study_to_fit('study.yaml', {workers}, None)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout == expected


@pytest.mark.parametrize("module", ["run.history.changes", "run.history.runs", "scaffold.starter"])
def test_commands_that_fit_nothing_load_no_slow_library(module):
    code = f"import sys, backfold.{module}; print({{'sklearn', 'scipy.stats'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_predict_asks_for_no_later_rows_after_a_run_by_entity(tmp_path):
    write_study(folder := tmp_path / "study", STUDY + "split: {scheme: by_entity, splits: 3}\n")
    panel(entities="abcdefghijkl").to_parquet(folder / "rows.parquet")
    assert backfold("run", "study.yaml", "--out", "out", "--workers", "0", cwd=folder).returncode == 0
    said = backfold("predict", "out", "rows.parquet", "--trust", cwd=folder).stderr
    assert "the backtest is of new entities" in said
    assert "add later rows" not in said
