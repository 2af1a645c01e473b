"""The examples of version 0.1.0's manual run unchanged. make.py copied them."""

import shutil
from pathlib import Path

import pytest

import backfold

MANUAL = Path(__file__).with_name("manual")


@pytest.mark.parametrize("page", sorted(MANUAL.glob("*.txt")), ids=lambda page: page.stem)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    exec(compile(page.read_text(), page.name, "exec"), names)
    assert len(names) > 2


def test_the_study_file_runs(tmp_path):
    table = backfold.make_regression(400, entities=2, horizon=5, signal=0.5)
    table.rename(columns={"time": "date", "entity": "ticker"}).to_parquet(tmp_path / "rates.parquet")
    (tmp_path / "features.py").write_text("def build(rows):\n    return rows\n")
    result = backfold.Study(shutil.copy(MANUAL / "study-0.yaml", tmp_path)).run(workers=0)
    assert (result.summary["name"], result.verdict, len(result.candidates)) == ("fx-momentum", "skill", 3)
