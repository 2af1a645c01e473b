"""A run's folder under simultaneous runs, kills and damage."""

import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait

import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from typer.testing import CliRunner

import backfold as bf
from backfold.cli import app
from backfold.store import run_folder as runs
from backfold.store.run_folder import SavedRun, read_run, write_files, write_run
from tables import panel, run

PROCESSES = multiprocessing.get_context("spawn")


def numbered(number):
    """A run whose every file tells its number. Odd ones have a table that even ones lack."""
    tables = {
        name: pd.DataFrame({"run": [number]}) for name in ("scores", "predictions", "odd")[: 2 + number % 2]
    }
    return SavedRun({"format": 1, "run": number, "tables": list(tables)}, tables)


def number_in(folder):
    found = read_run(folder)
    assert {table["run"][0] for table in found.tables.values()} == {found.summary["run"]}
    return found.summary["run"]


@pytest.mark.parametrize("in_process", [True, False])
def test_simultaneous_runs_and_readers_only_ever_meet_one_whole_run(tmp_path, in_process):
    with ThreadPoolExecutor(2) if in_process else ProcessPoolExecutor(2, PROCESSES) as pool:
        writes = [pool.submit(write_run, numbered(number), tmp_path, {}) for number in range(100)]
        writes[0].result()
        while not all(write.done() for write in writes):
            number_in(tmp_path)
    assert [write.exception() for write in writes] == [None] * 100
    assert (tmp_path / "details/odd.parquet").exists() == number_in(tmp_path) % 2


def test_a_reader_who_cannot_lock_reads_one_whole_run(tmp_path, monkeypatch):
    write_run(numbered(0), tmp_path, {})
    read, later = pd.read_parquet, [numbered(2)]

    def refused(*args, **options):
        raise PermissionError(13, "Permission denied")

    def overtaken(file):
        if later:
            write_run(later.pop(), tmp_path, {})
        return read(file)

    # The superuser, who may be running the tests, ignores a folder's permissions.
    monkeypatch.setattr(runs.FileLock, "acquire", refused)
    monkeypatch.setattr(pd, "read_parquet", overtaken)
    assert number_in(tmp_path) == 2


def test_reading_adds_no_file(tmp_path):
    write_run(numbered(0), tmp_path, {})
    (tmp_path / ".backfold.lock").unlink()
    before = set(tmp_path.iterdir())
    assert (number_in(tmp_path), set(tmp_path.iterdir())) == (0, before)


@pytest.mark.parametrize("moves", [0, 2])
def test_the_next_run_clears_up_after_one_that_was_killed_while_publishing(tmp_path, moves):
    write_run(numbered(0), tmp_path, {})
    (mine := tmp_path / ".writing-thoughts/a.txt").parent.mkdir()
    mine.touch()
    code = f"""
import os, pathlib, psutil, pandas as pd
from backfold.store.run_folder import SavedRun, write_run
left = iter(range({moves}, -1, -1))
pathlib.Path.replace = lambda old, new: os.replace(old, new) if next(left) else psutil.Process().kill()
write_run(SavedRun({{}}, {{"nested": pd.DataFrame({{"a": [1]}})}}), pathlib.Path(), {{}})
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False)
    assert len(list(tmp_path.glob(".writing-*"))) == 2
    write_run(numbered(2), tmp_path, {})
    assert (number_in(tmp_path), list(tmp_path.glob(".writing-*"))) == (2, [mine.parent])
    assert not (tmp_path / "nested.parquet").exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:30],
        lambda text: "",
        lambda text: text.replace("files", "filez"),
        lambda text: text.replace("scores", "sc\\u0000res").replace("summary", "summarx"),
        lambda text: json.dumps({"files": "summary.json"}),
        lambda text: json.dumps({"files": [1]}),
    ],
)
def test_a_damaged_manifest_is_passed_over(tmp_path, damage):
    run(panel(), Ridge(), out=tmp_path, checks=["nested"])
    write_files(tmp_path, {"compare.html": b"old"})
    (manifest := tmp_path / ".backfold-files.json").write_text(damage(manifest.read_text()))
    (mine := tmp_path / "returns.parquet").write_text("mine")
    with pytest.raises(bf.InputError, match=r"returns\.parquet exists"):
        run(panel(), Ridge(), out=tmp_path)
    mine.unlink()
    assert run(panel(), Ridge(), out=tmp_path).summary == bf.Result.load(tmp_path).summary
    assert not (tmp_path / "nested.parquet").exists()
    write_files(tmp_path, {"compare.html": b"new"})


def test_a_result_is_never_saved_with_a_later_runs_model(tmp_path, caplog):
    first, second = (run(panel(), Ridge(alpha), out=tmp_path / "out") for alpha in (1, 100))
    first.save(tmp_path / "first")
    second.save(tmp_path / "second")
    assert [(tmp_path / name / "model.pkl").exists() for name in ("first", "second")] == [False, True]
    assert "not the file that this run wrote" in caplog.text


@pytest.mark.parametrize("command", ["report", "predict"])
def test_a_command_keeps_to_one_run_while_another_is_published(tmp_path, monkeypatch, command):
    out, rows = tmp_path / "out", tmp_path / "rows.parquet"
    panel().to_parquet(rows)
    run(panel(), Ridge(1), out=out)
    later = run(panel(), Ridge(100), out=tmp_path / "later")

    def read_then_overtaken(*args, **keys):
        found = read_run(*args, **keys)
        wait([pool.submit(later.save, out)], timeout=1)
        return found

    monkeypatch.setattr(runs, "read_run", read_then_overtaken)
    monkeypatch.setattr("backfold.api.result.read_run", read_then_overtaken)
    with ThreadPoolExecutor() as pool:
        options = [str(rows), "--trust"] * (command == "predict")
        assert CliRunner().invoke(app, [command, str(out), *options], catch_exceptions=False).exit_code == 0
    assert (out / "report.html").read_bytes() == (later.folder / "report.html").read_bytes()


def test_a_damaged_summary_is_named(tmp_path):
    summary = run(panel(), Ridge(), out=tmp_path).summary
    (tmp_path / "summary.json").write_text(json.dumps(summary | {"headline": {"value": 1}}))
    with pytest.raises(bf.InputError, match=r"damaged at `headline\.method`"):
        bf.Result.load(tmp_path).plot("scores")
