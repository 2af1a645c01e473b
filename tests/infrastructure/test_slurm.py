"""The command line on a real Slurm. Each test also requires that no job, process or key is left."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import backfold
from backfold.data.synthetic import make_regression
from sealed_runs import assert_opened_as_here, sealed_study
from slurm import PARTITION, running_slurm
from sweeps import assert_same, calm_scores, held, wait_until, write_study

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "deploy/studies/slurm.yaml"
PATIENCE = 600


@pytest.fixture
def slurm(tmp_path_factory):
    with running_slurm(tmp_path_factory.mktemp("slurm")) as running:
        yield running


def section(folder, size, **params):
    job = {"queue": PARTITION, "cores": 1, "memory": "2GB", "local_directory": str(folder / "jobs")}
    return {"class": "dask_jobqueue.SLURMCluster", "params": job | params} | size


def held_study(folder, size, **params):
    (folder / "hold").touch()
    return write_study(folder, cluster=section(folder, size, **params))


def until(condition, run):
    wait_until(lambda: run.poll() is not None or condition(), PATIENCE)
    assert run.poll() is None, run.communicate()[1]


def finish(slurm, run, folder, status=0):
    """What the run wrote to standard error."""
    (folder / "hold").unlink(missing_ok=True)
    errors = run.communicate(timeout=PATIENCE)[1]
    assert run.returncode == status, errors
    assert "Traceback" not in errors
    wait_until(slurm.is_clean)
    assert not list(folder.glob(".dask-jobqueue*"))
    return errors


def assert_undisturbed(folder):
    assert_same(backfold.Result.load(folder / "out").scores, calm_scores(folder / "calm"))


def test_the_example_gives_the_numbers_of_a_run_in_one_process(slurm, tmp_path):
    study = Path(shutil.copy(EXAMPLE, tmp_path))
    make_regression(200).rename(columns={"time": "date"}).to_parquet(tmp_path / "rates.parquet")
    finish(slurm, slurm.run_study(study), tmp_path)
    study.write_text(f"{study.read_text()}checks: []\n")
    here = backfold.Study(study).run(workers=0, refit=True)
    there = backfold.Result.load(tmp_path / "out")
    pd.testing.assert_frame_equal(there.scores, here.scores, check_exact=True)
    pd.testing.assert_frame_equal(there.predictions, here.predictions, check_exact=True)
    assert slurm.jobs()


def test_an_adaptive_cluster_grows_with_the_work_and_shrinks_around_a_long_fit(slurm, tmp_path):
    study = held_study(tmp_path, {"adapt": {"maximum": 3}})
    # The last fit to be held waits on its own, once the others are let go.
    source = (tmp_path / "watched.py").read_text()
    last = '(folder / f"last-{os.getpid()}").exists()'
    (tmp_path / "watched.py").write_text(
        source.replace(
            "        with (folder",
            f"        while {last}:\n            time.sleep(0.02)\n        with (folder",
        )
    )
    run = slurm.run_study(study)
    until(lambda: len(held(tmp_path)) == 3, run)
    (long_fit := tmp_path / f"last-{held(tmp_path)[0]}").touch()
    (tmp_path / "hold").unlink()
    until(lambda: len(slurm.jobs("RUNNING")) < 3, run)
    assert slurm.call("ps", "--no-headers", held(tmp_path, "last")[0])
    assert len(slurm.jobs()) == 3
    long_fit.unlink()
    finish(slurm, run, tmp_path)
    assert_undisturbed(tmp_path)


def test_a_sweep_outlives_the_wall_time_of_its_one_job(slurm, tmp_path):
    run = slurm.run_study(held_study(tmp_path, {"workers": 1}, walltime="00:01:00"))
    until(lambda: slurm.jobs("TIMEOUT") and slurm.jobs("RUNNING"), run)
    finish(slurm, run, tmp_path)
    assert_undisturbed(tmp_path)


def test_a_job_is_replaced_if_it_is_cancelled_in_the_queue_or_at_work(slurm, tmp_path):
    slurm.call("scontrol", "update", f"PartitionName={PARTITION}", "State=DOWN")
    run = slurm.run_study(held_study(tmp_path, {"workers": 2}, cores=2, processes=2))
    until(lambda: slurm.jobs("PENDING"), run)
    slurm.call("scancel", *slurm.jobs())
    slurm.call("scontrol", "update", f"PartitionName={PARTITION}", "State=UP")
    until(lambda: held(tmp_path), run)
    slurm.call("scancel", *slurm.jobs("RUNNING"))
    finish(slurm, run, tmp_path)
    assert len(slurm.jobs()) == 3
    assert_undisturbed(tmp_path)


@pytest.mark.parametrize(
    ("size", "params"), [({"workers": 2}, {}), ({"adapt": {"maximum": 2}}, {}), ({}, {"n_workers": 1})]
)
def test_a_refusal_gives_slurms_reason_once(slurm, tmp_path, size, params):
    run = slurm.run_study(held_study(tmp_path, size, queue="elsewhere", **params))
    assert finish(slurm, run, tmp_path, status=1).count("invalid partition specified: elsewhere") == 1


def test_a_run_goes_on_with_the_jobs_that_a_limit_admits(slurm, tmp_path):
    # Slurm's own limits on submissions need its accounting database.
    (sbatch := tmp_path / "sbatch").write_text(
        f'#!/bin/sh\nmkdir {tmp_path}/taken 2>/dev/null || set -- --partition=full "$@"\n'
        f'exec {shutil.which("sbatch")} "$@"\n'
    )
    sbatch.chmod(0o700)
    run = slurm.run_study(held_study(tmp_path, {"workers": 2}))
    assert finish(slurm, run, tmp_path).count("invalid partition specified: full") == 1
    assert_undisturbed(tmp_path)


def test_jobs_that_cannot_start_a_worker_end_the_run(slurm, tmp_path):
    run = slurm.run_study(held_study(tmp_path, {"workers": 3}, python="/no/python"))
    errors = finish(slurm, run, tmp_path, status=1)
    (output,) = (file for file in tmp_path.glob("slurm-*.out") if file.name in errors)
    assert "/no/python" in output.read_text()


def test_the_sealed_period_is_opened_on_the_same_job(slurm, tmp_path):
    study = sealed_study(tmp_path, cluster=section(tmp_path, {"workers": 1}))
    finish(slurm, slurm.run_study(study, "--open-sealed"), tmp_path)
    assert len(slurm.jobs()) == 1
    assert_opened_as_here(tmp_path)
