"""How a launched cluster is given its arguments, its size and its end. Stand-ins play the cloud's classes."""

import json

import dask
import pytest
from dask_jobqueue import SLURMCluster

import backfold
from backfold.cluster.runners.launch_params import safe_params
from backfold.errors import ClusterLost
from backfold.study.cluster import Cluster
from sweeps import assert_same, wait_until, write_study

HANGING = """
import asyncio, pathlib
from distributed import SpecCluster
from distributed.deploy.spec import ProcessInterface

MACHINE = pathlib.Path(__file__).with_name("machine")

class Machine(ProcessInterface):
    async def start(self):
        MACHINE.write_text("running")
        self.stopped = asyncio.Event()
        try:
            await asyncio.Event().wait()
        finally:
            self.stopped.set()

    async def close(self):
        await asyncio.wait_for(self.stopped.wait(), 30)
        MACHINE.write_text("terminated")

class Cloud(SpecCluster):
    def __init__(self):
        super().__init__(scheduler={"cls": Machine})
"""
SERVICE = """
import pathlib, distributed

FOLDER = pathlib.Path(__file__).parent

class Service:
    def __init__(self):
        self.own = distributed.LocalCluster(
            n_workers=1, threads_per_worker=2, processes=False, protocol="tcp://", host="127.0.0.1",
            dashboard_address="127.0.0.1:0", local_directory=str(FOLDER),
        )
        self.scheduler_address, self.close = self.own.scheduler_address, self.own.close

    def adapt(self, minimum, maximum):
        (FOLDER / f"asked-{minimum}-{maximum}").touch()
"""


def params_of(maker, folder, **params):
    section = Cluster.checked({"class": "a.B", "params": params, "idle_timeout": 90.5})
    return safe_params(maker, section, folder, folder)


def test_a_job_queues_own_settings_are_kept(tmp_path):
    options = {"interface": "ib0", "port": 8790, "allowed_failures": 5}
    settings = {"jobqueue.slurm.scheduler-options": options, "jobqueue.slurm.shared-temp-directory": "/keys"}
    private = {"dashboard_address": "127.0.0.1:0"}
    with dask.config.set(settings):
        plain = params_of(SLURMCluster, tmp_path)
        given = params_of(SLURMCluster, tmp_path, scheduler_options={"host": "login", "port": 1})
    assert plain == {
        "scheduler_options": private | options,
        "shared_temp_directory": "/keys",
        "security": True,
    }
    assert given["scheduler_options"] == private | {"host": "login", "port": 1, "allowed_failures": 5}
    assert params_of(SLURMCluster, tmp_path)["shared_temp_directory"] == str(tmp_path)


def test_the_kubernetes_operator_is_given_the_idle_timeout(tmp_path):
    kube = type("KubeCluster", (), {"__module__": "dask_kubernetes.operator.kubecluster.kubecluster"})
    spec = {"metadata": {"name": "own"}, "spec": {"idleTimeout": 0, "worker": {"replicas": 2}}}
    (file := tmp_path / "spec.yaml").write_text(json.dumps(spec))
    assert params_of(kube, tmp_path) == {"idle_timeout": 91}
    assert params_of(kube, tmp_path, idle_timeout=5) == {"idle_timeout": 5}
    for given in (spec, str(file)):
        made = params_of(kube, tmp_path, custom_cluster_spec=given)["custom_cluster_spec"]
        assert made == {"metadata": {"name": "own"}, "spec": {"idleTimeout": 91, "worker": {"replicas": 2}}}


def test_a_launch_that_hangs_is_given_up_and_its_machine_terminated(tmp_path):
    (tmp_path / "hanging.py").write_text(HANGING)
    study = write_study(tmp_path, cluster={"class": "hanging.Cloud", "worker_timeout": 3})
    with pytest.raises(ClusterLost, match=r"no scheduler after 3 s .* image"):
        backfold.Study(study).run()
    assert (tmp_path / "machine").read_text() == "terminated"


@pytest.mark.slow
def test_a_service_is_asked_for_as_many_workers_as_there_is_work_for(tmp_path, calm, midway):
    (tmp_path / "service.py").write_text(SERVICE)
    run = midway(write_study(tmp_path, cluster={"class": "service.Service", "adapt": {"maximum": 64}}))
    # Of 24 fits, those that are not done or held wait for a thread.
    wait_until(lambda: any(tmp_path.glob("asked-*")))
    wait_until(lambda: max(int(file.name.split("-")[1]) for file in tmp_path.glob("asked-*-64")) > 4)
    (tmp_path / "hold").unlink()
    assert_same(run.result().scores, calm)
    assert max(int(file.name.split("-")[1]) for file in tmp_path.glob("asked-*")) <= 24 / 2
