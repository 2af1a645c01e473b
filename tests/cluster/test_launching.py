"""Clusters that a study launches by class. No cloud's class is ever constructed."""

import os
import threading

import distributed
import psutil
import pytest

import backfold
from backfold.cluster.dispatch import call_each
from backfold.cluster.runners.launch_params import safe_params
from backfold.data.synthetic import make_regression
from backfold.errors import InputError
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.study.cluster import Cluster
from backfold.sweep.executor import Executor
from sweeps import (
    assert_same,
    family_of,
    held,
    is_running,
    kill,
    listening_sockets,
    start_module,
    wait_until,
    write_study,
)


def test_a_job_queue_grows_with_the_work_over_tls_and_is_closed(tmp_path, calm, midway):
    options = {
        "cores": 1,
        "memory": "2GB",
        "nanny": False,
        "local_directory": str(tmp_path / "jobs"),
        "scheduler_options": {"host": "127.0.0.1"},
        "worker_extra_args": ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"],
    }
    cluster = {"class": "dask_jobqueue.local.LocalCluster", "params": options, "adapt": {"maximum": 2}}
    run = midway(write_study(tmp_path, cluster=cluster), waiting=2)
    sandboxes = [psutil.Process(pid) for pid in held(tmp_path)]
    workers = [sandbox.parents()[2] for sandbox in sandboxes]
    commands = [" ".join(worker.cmdline()) for worker in workers]
    listening = {
        socket.laddr.ip
        for process in (*family_of(os.getpid()), *workers)
        for socket in listening_sockets(process)
    }
    (tmp_path / "hold").unlink()
    assert_same(run.result().scores, calm)
    assert all("tls://127.0.0.1" in command for command in commands)
    assert listening == {"127.0.0.1"}
    wait_until(lambda: not any(map(is_running, [*workers, *sandboxes])), 60)


def test_an_idle_cluster_shuts_itself_down_and_is_launched_again_when_needed(tmp_path):
    params = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "local_directory": str(tmp_path)}
    cluster = {"class": "distributed.LocalCluster", "params": params, "idle_timeout": "1s"}
    with Executor(
        make_plan(load_inputs(backfold.Study(write_study(tmp_path, cluster=cluster)).spec))
    ) as executor:
        first = executor.runner()
        wait_until(first.is_lost)
        assert call_each(executor.runner(), lambda context, _: os.getpid(), [0]) != [os.getpid()]
        assert executor.runner() is not first


@pytest.mark.parametrize("processes", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_dasks_local_class_admits_only_the_run(tmp_path, processes):
    params = {
        "processes": processes,
        "n_workers": 1,
        "threads_per_worker": 1,
        "local_directory": str(tmp_path),
    }
    study = write_study(tmp_path, cluster={"class": "distributed.LocalCluster", "params": params})
    with Executor(make_plan(load_inputs(backfold.Study(study).spec))) as executor:
        client = executor.runner()._client
        address, key = client.scheduler.address, client.security.tls_client_key
        assert address.startswith("tls://127.0.0.1:")
        assert os.stat(key).st_mode & 0o077 == 0
        with pytest.raises(OSError, match=r"(?i)connect|closed"):
            distributed.Client(address.replace("tls:", "tcp:"), timeout=1, set_as_default=False)
    assert not os.path.exists(key)


def test_the_cluster_of_a_killed_run_is_closed(tmp_path):
    (tmp_path / "own.py").write_text(
        "import distributed, pathlib\n"
        "class Own(distributed.LocalCluster):\n"
        "    def close(self, *args):\n"
        f"        pathlib.Path({str(tmp_path / 'closed')!r}).touch()\n"
        "        return super().close(*args)\n"
    )
    params = {"n_workers": 1, "threads_per_worker": 1, "local_directory": str(tmp_path)}
    study = write_study(tmp_path, cluster={"class": "own.Own", "params": params})
    (tmp_path / "hold").touch()
    run, processes = start_module("backfold", "run", study, "--out", tmp_path / "out"), []
    try:
        wait_until(lambda: held(tmp_path) or run.poll() is not None)
        processes = family_of(run.pid)
        run.kill()
        wait_until(lambda: not any(map(is_running, processes)), 60)
    finally:
        kill(processes)
        run.wait()
    assert (tmp_path / "closed").exists()


def test_params_that_cannot_be_pickled_are_refused():
    cluster = {"class": "distributed.LocalCluster", "params": {"name": threading.Lock()}}
    study = {"data": {"time": "time", "target": "y", "horizon": 1}, "store": None, "cluster": cluster}
    models = {"ridge": {"steps": [{"class": "sklearn.linear_model.Ridge"}]}}
    with pytest.raises(InputError, match="picklable"):
        backfold.Study(study | {"models": models}, make_regression(200)).run()


def test_a_class_that_would_open_the_scheduler_to_the_world_is_refused(tmp_path):
    stand_in = type("EC2Cluster", (), {"__module__": "dask_cloudprovider.aws.ec2"})
    own = type("Own", (stand_in,), {})

    def params_for(**params):
        study = write_study(tmp_path, cluster={"class": "own.Own", "params": params})
        return safe_params(own, backfold.Study(study).spec.cluster, tmp_path, tmp_path)

    with pytest.raises(InputError, match="security_groups"):
        params_for(region="eu-west-1")
    assert params_for(security_groups=["sg-1"]) == {"security_groups": ["sg-1"]}


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ({"address": "tcp://127.0.0.1:1", "class": "a.B"}, "not both"),
        ({"address": "tcp://127.0.0.1:1", "workers": 2}, "no effect"),
        ({"address": "tcp://127.0.0.1:1", "tls": {"ca_file": "a", "cert": "b"}}, "tls://"),
        ({"address": "tls://127.0.0.1:1", "tls": {"ca_file": "a", "cert": "b"}}, "certificates"),
        ({"address": "tls://127.0.0.1:1"}, "cluster.tls"),
        ({"address": "smoke://127.0.0.1:1"}, "address"),
        ({"tls": {"ca_file": "a", "cert": "b"}}, "without `address`"),
        ({"adapt": {"maximum": 2}}, "without `class`"),
        ({"class": "a.B", "adapt": {"minimum": 3, "maximum": 2}}, "above"),
        ({"class": "no_such.Cluster"}, "Cannot import"),
        ({"class": "builtins.dict"}, "no Dask cluster"),
        ({"class": "builtins.int", "params": {"size": 1}}, "cluster.params"),
        ({"workers": 0, "fit_timeout": 5}, "without worker processes"),
        ({"fit_timeout": "soon"}, "no duration"),
        ({"fit_timeout": 0}, "greater than 0"),
    ],
)
def test_a_bad_cluster_section_gets_one_message(tmp_path, cluster, message):
    with pytest.raises(InputError, match=message):
        backfold.Study(write_study(tmp_path, cluster=cluster)).run()


def test_an_override_keeps_the_settings_that_still_apply():
    tls = {"ca_file": "a", "cert": "b"}
    given = Cluster.checked({"address": "tls://127.0.0.1:1", "tls": tls, "fit_timeout": "2minutes"})
    assert given.moved(2, None) == Cluster(workers=2, fit_timeout=120)
    assert given.moved(0, None) == Cluster(workers=0)
    assert given.moved(None, "tls://127.0.0.1:2").tls == given.tls
