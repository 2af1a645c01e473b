"""However the command ends, nothing is left behind, and the next run carries on."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import backfold
from sweeps import (
    AUDIT_FITS,
    FITS,
    assert_same,
    family_of,
    fits_made,
    held,
    is_running,
    kill,
    start_module,
    wait_until,
    write_study,
)


@pytest.fixture
def temporary():
    # Short, because it holds a Unix socket.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def start_run(study, out, temporary):
    args = ("backfold", "run", study, "--out", out, "--workers", 2)
    return start_module(
        *args,
        env={"TMPDIR": str(temporary)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_run_leaves_nothing_and_is_resumed(tmp_path, temporary, calm, stop):
    study = write_study(tmp_path)
    (tmp_path / "hold").touch()
    run, processes = start_run(study, tmp_path / "out", temporary), []
    try:
        wait_until(lambda: len(held(tmp_path)) == 2 or run.poll() is not None)
        processes = family_of(run.pid)
        wait_until(lambda: backfold.Study(study).plan().summary["fits"]["reusable"])
        (tmp_path / "hold").write_text("gil")
        wait_until(lambda: len(held(tmp_path, "stuck")) == 2)
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if stop == signal.SIGINT else os.kill)(run.pid, stop)
        errors = run.communicate(timeout=60)[1]
        wait_until(lambda: not any(map(is_running, processes)), 30)
    finally:
        run.kill()
        kill(processes)
    assert run.returncode == (-stop if stop == signal.SIGKILL else 128 + stop)
    assert "Traceback" not in errors
    assert [path.name for path in temporary.iterdir()] == []
    assert not (tmp_path / "out/summary.json").exists()

    (tmp_path / "hold").unlink()
    before = fits_made(tmp_path)
    result = backfold.Study(study).run(workers=0)
    assert_same(result.scores, calm)
    assert fits_made(tmp_path) - before - AUDIT_FITS == FITS - result.summary["fits"]["reused"] < FITS


def test_two_runs_at_once_share_a_store(tmp_path, temporary, calm):
    study = write_study(tmp_path)
    (tmp_path / "hold").touch()
    runs = [start_run(study, tmp_path / name, temporary) for name in "ab"]
    try:
        wait_until(lambda: len(held(tmp_path)) == 4 or any(run.poll() is not None for run in runs))
    finally:
        (tmp_path / "hold").unlink()
    for run, name in zip(runs, "ab", strict=True):
        errors = run.communicate(timeout=120)[1]
        assert run.returncode == 0, errors
        assert_same(pd.read_parquet(tmp_path / name / "scores.parquet"), calm)
        assert json.loads((tmp_path / name / "summary.json").read_text())["fits"]["failed"] == 0
    assert not list(temporary.iterdir())
    assert backfold.Study(study).plan().summary["fits"]["reusable"] == FITS
