"""In faulty surroundings a run works, or ends with one message."""

import json
import os
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from backfold.shadowing import libraries_first
from sweeps import assert_same, write_study

PYTHON = shlex.quote(sys.executable)
RUN = f"{PYTHON} -m backfold run study.yaml --out out --workers 2"


def shell(folder, script, *prefix, **env):
    command = [*prefix, "bash", "-c", script]
    return subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=240
    )


def assert_one_message(run, cause):
    lines = [line for line in run.stderr.splitlines() if not line.startswith("Sweep")]
    assert (run.returncode, len(lines)) == (1, 1), run.stderr
    assert cause in lines[0]


def test_a_run_works_in_spite_of_its_folder_its_streams_and_the_settings_of_dask(tmp_path, calm):
    write_study(tmp_path)
    for name in ("signal", "ast", "typing", "pandas", "distributed"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    (long := tmp_path / ("t" * 90)).mkdir()
    broken = {"preload": ["no_such_module"], "blocked-handlers": ["gather", "get_data"]}
    settings = dict.fromkeys(("client", "scheduler", "worker", "nanny"), broken)
    settings["comm"] = {"require-encryption": True, "tls": {"ca-file": "missing.pem", "ciphers": "none"}}
    (tmp_path / "dask.yaml").write_text(json.dumps({"distributed": settings}))
    env = {"TMPDIR": str(long), "DASK_CONFIG": str(tmp_path / "dask.yaml"), "all_proxy": "http://127.0.0.1:9"}
    run = shell(tmp_path, f"ulimit -Sn 40; {RUN} <&- >&-", **env)
    assert run.returncode == 0, run.stderr
    assert all(line.startswith("Sweep") for line in run.stderr.splitlines()), run.stderr
    assert_same(pd.read_parquet(tmp_path / "out/scores.parquet"), calm)
    assert not list(long.iterdir())


def test_a_script_is_told_which_file_hides_a_library(tmp_path):
    (tmp_path / "pandas.py").write_text("raise KeyError")
    (tmp_path / "script.py").write_text("from backfold import Study")
    last = shell(tmp_path, f"{PYTHON} script.py").stderr.splitlines()[-1]
    assert f"{tmp_path / 'pandas.py'} in place of the library" in last


def test_a_folder_that_would_hide_a_library_from_workers_goes_last(tmp_path):
    path = [str(tmp_path), os.path.dirname(os.__file__)]
    (tmp_path / "my_models.py").touch()
    assert libraries_first(path) == path
    (tmp_path / "signal.py").touch()
    assert libraries_first(path) == path[::-1]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_cannot_be_written_is_an_error(tmp_path):
    assert_one_message(shell(tmp_path, f"{PYTHON} -m backfold --help >/dev/full"), "No space left")


@pytest.mark.skipif(sys.platform != "linux", reason="measured on Linux")
@pytest.mark.parametrize("limit", ["-v 380000", "-v 460000", "-d 220000"])
def test_a_limit_at_which_importing_scipy_would_hang_is_refused(tmp_path, limit):
    write_study(tmp_path)
    assert_one_message(shell(tmp_path, f"ulimit {limit}; {RUN}"), f"`ulimit {limit[:2]}`")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("mount -t tmpfs -o size=4k none /dev/shm; head -c 4096 /dev/zero >/dev/shm/full", "/dev/shm"),
        ("mkdir tiny; mount -t tmpfs -o size=8k none tiny; export TMPDIR=$PWD/tiny", "TMPDIR"),
        ("mkdir out; mount -t tmpfs -o size=8k none out", "No space left"),
        ("ulimit -n 40", "ulimit -n"),
        ("ulimit -v 150000; export OPENBLAS_NUM_THREADS=1", "memory"),
        ("echo '[' >dask.yaml; export DASK_CONFIG=$PWD/dask.yaml", "dask.yaml"),
    ],
    ids=["shm", "temporary", "out", "files", "memory", "settings"],
)
def test_what_cannot_work_ends_with_one_message(tmp_path, fault, cause):
    if shell(tmp_path, "unshare -m true").returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs root and `unshare`")
    write_study(tmp_path)
    assert_one_message(shell(tmp_path, f"set -e; {fault}; {RUN}", "unshare", "-m"), cause)
