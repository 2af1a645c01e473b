import os
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import psutil
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import backfold
from backfold.cluster.dispatch import call_each
from backfold.cluster.runners import choosing
from backfold.data.synthetic import make_regression
from backfold.errors import BackfoldError, ClusterLost, InputError
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.sweep.executor import Executor
from sweeps import (
    AUDIT_FITS,
    FITS,
    assert_same,
    fits_made,
    held,
    kill,
    wait_until,
    write_study,
)


def executor_for(study):
    return Executor(make_plan(load_inputs(backfold.Study(study).spec)))


def fitting_processes(folder):
    return {int(pid) for pid in (folder / "log").read_text().split()}


def test_one_worker_gives_the_numbers_of_none(tmp_path, calm):
    assert_same(backfold.Study(write_study(tmp_path)).run(workers=1).scores, calm)
    assert fits_made(tmp_path) == FITS + AUDIT_FITS
    assert len(fitting_processes(tmp_path) - {os.getpid()}) == 1


@pytest.mark.parametrize("killed", [1, 2])
def test_killed_workers_change_no_score(tmp_path, calm, midway, killed):
    run = midway(write_study(tmp_path), waiting=2, workers=2)
    kill(psutil.Process(pid) for pid in held(tmp_path)[:killed])
    (tmp_path / "hold").unlink()
    assert_same(run.result().scores, calm)
    assert run.result().summary["fits"]["failed"] == 0


def test_candidates_that_raise_or_kill_their_worker_on_every_split_fail_alone(tmp_path, calm):
    result = backfold.Study(write_study(tmp_path, ["raise", "exit", "kill"])).run(workers=2)
    assert_same(result.scores, calm)
    assert result.summary["fits"]["failed"] == 12
    causes = result.failures.groupby("candidate")["cause"].first()
    assert "no good" in causes[6]
    assert "status 3" in causes[7]
    assert "signal 9" in causes[8]


def test_a_hang_that_holds_the_gil_is_stopped_and_fails_alone(tmp_path, calm):
    result = backfold.Study(write_study(tmp_path, ["hang"], cluster={"fit_timeout": "2s"})).run(workers=2)
    assert_same(result.scores, calm)
    assert result.summary["fits"]["failed"] == 4
    assert all("fit_timeout" in cause for cause in result.failures["cause"])


def test_single_calls_are_tried_again_a_bounded_number_of_times(tmp_path):
    def die_once(context, file):
        if not file.exists():
            file.touch()
            os._exit(1)
        return len(context.estimators)

    with executor_for(write_study(tmp_path, cluster={"workers": 1})) as executor:
        assert call_each(executor.runner(), die_once, [tmp_path / "a", tmp_path / "b"]) == [6, 6]
        with pytest.raises(BackfoldError, match="status 7"):
            call_each(executor.runner(), lambda context, status: os._exit(status), [7])
        with pytest.raises(ZeroDivisionError):
            call_each(executor.runner(), lambda context, number: 1 / number, [0])
        with pytest.raises(BackfoldError, match="cannot be pickled"):
            call_each(executor.runner(), lambda context, _: threading.Lock(), [0])


def test_threads_share_a_cluster_which_is_launched_anew_after_its_scheduler_is_lost(tmp_path, calm):
    with (
        executor_for(write_study(tmp_path, cluster={"workers": 2})) as executor,
        ThreadPoolExecutor(4) as pool,
    ):
        sweep = executor.sweep("Sweep", executor.plan.folds)
        sweep.run([0])
        lost = executor.runner()
        (tmp_path / "hold").touch()
        stranded = pool.submit(sweep.run, [1, 2])
        wait_until(lambda: held(tmp_path))
        psutil.Process(held(tmp_path)[0]).parents()[1].kill()
        with pytest.raises(ClusterLost):
            stranded.result()
        (tmp_path / "hold").unlink()
        list(pool.map(sweep.run, [[0], [1], [2], [3]]))
        assert executor.runner() is not lost
        assert sweep.scores.scores[:, :, 0].T.ravel().tolist() == calm["value"].tolist()
    with pytest.raises(BackfoldError):
        call_each(executor.runner(), print, [0])


def test_work_in_the_background_runs_beside_a_sweep_and_ends_with_the_run(tmp_path, calm):
    def stall():
        return call_each(executor.runner(), lambda context, _: threading.Event().wait(), [0])

    with executor_for(write_study(tmp_path, cluster={"workers": 2})) as executor:
        assert executor.begin(threading.get_ident)() == threading.get_ident()
        executor.runner()
        ident = executor.begin(threading.get_ident)
        assert ident() != threading.get_ident() == ident()
        stalled = executor.begin(stall)
        scores = executor.sweep("Sweep", executor.plan.folds).run().scores
        assert scores[:, :, 0].T.ravel().tolist() == calm["value"].tolist()
    with pytest.raises(BackfoldError, match="closed"):
        stalled()


def test_an_estimator_that_cannot_be_pickled_is_named():
    lock = threading.Lock()
    model = make_pipeline(FunctionTransformer(lambda X: lock and X), Ridge())
    with pytest.raises(InputError, match=r"Candidate 0 \(Ridge\).*workers: 0"):
        backfold.backtest(make_regression(200), model, time="time", target="y", horizon=1, workers=1)


@pytest.mark.parametrize(("start_seconds", "moves"), [(1e6, False), (0, True)])
def test_left_to_itself_a_study_moves_to_workers_only_if_they_pay(
    tmp_path, calm, monkeypatch, start_seconds, moves
):
    monkeypatch.setattr(choosing, "START_SECONDS", start_seconds)
    assert_same(backfold.Study(write_study(tmp_path)).run().scores, calm)
    assert os.getpid() in fitting_processes(tmp_path)
    assert (len(fitting_processes(tmp_path)) > 1) == moves
    assert fits_made(tmp_path) == FITS + AUDIT_FITS


@pytest.mark.parametrize(
    ("model", "rows", "at_once"),
    [(RandomForestRegressor(), 1000, True), (RandomForestRegressor(), 999, False), (Ridge(), 1000, False)],
)
def test_workers_start_before_the_first_fit_of_a_large_ensemble(monkeypatch, model, rows, at_once):
    started = []
    monkeypatch.setattr(choosing, "_MANY_VALUES", 5000)
    monkeypatch.setattr(choosing, "cpu_count", lambda: 2)
    monkeypatch.setattr(choosing, "_on_workers", lambda *_: started.append(1) or Mock())
    keys = {"data": {"time": "time", "target": "y", "horizon": 0}, "models": {"one": {"estimator": model}}}
    plan = make_plan(load_inputs(backfold.Study(keys).spec, make_regression(rows)))
    choosing.AutoRunner(plan.study, plan.context).start()
    assert bool(started) == at_once


def test_an_estimate_comes_from_a_few_fits_of_what_is_not_stored(tmp_path):
    study = backfold.Study(write_study(tmp_path))
    assert "estimate" not in study.plan().summary
    summary = study.plan(estimate=4).summary
    estimate = summary["estimate"]
    assert 0 < estimate["sampled_fits"] == fits_made(tmp_path) < FITS
    assert estimate["workers"] == 4
    assert estimate["seconds"] > 0
    assert 1e7 < estimate["worker_bytes"] < 1e10
    assert study.run(workers=0).summary["fits"]["reused"] == 0
    assert study.plan(estimate=4).summary["estimate"]["seconds"] == 0
