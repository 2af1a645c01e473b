"""A scheduler that cannot be reached, and a worker that reaches the scheduler but cannot be reached by it."""

import socket
from concurrent.futures import ThreadPoolExecutor

import dask
import distributed
import pytest

import backfold
from backfold.cluster.credentials import LOOPBACK
from backfold.cluster.runners import loading, remote
from backfold.errors import ClusterLost
from backfold.run.previewing import planned
from backfold.sweep.executor import Executor
from sweeps import assert_same, write_study

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(monkeypatch):
    """Its worker gives out the address of a port that is bound here, and takes no connection."""
    monkeypatch.setattr(loading, "_FETCH_SECONDS", 0.5)
    loopback = LOOPBACK | {"protocol": "tcp://", "processes": False}
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "2s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with distributed.LocalCluster(1, threads_per_worker=2, **loopback, contact_address=address) as one:
            yield one


def test_alone_it_ends_the_run_and_is_named(tmp_path, cluster):
    with (
        distributed.Client(cluster, set_as_default=False) as client,
        pytest.raises(backfold.InputError, match=r"cannot connect to the worker tcp://127\.0\.0\.1:\d+"),
    ):
        backfold.Study(write_study(tmp_path)).run(client=client)


def test_another_worker_does_its_work(tmp_path, cluster, calm, caplog):
    del cluster.new_spec["options"]["contact_address"]
    cluster.scale(2)
    with distributed.Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        assert_same(backfold.Study(write_study(tmp_path)).run(client=client).scores, calm)
    assert caplog.text.count("Not all workers are used. The scheduler cannot connect") == 1


def test_threads_share_one_attempt_to_reach_a_scheduler(tmp_path, monkeypatch):
    attempts, connect = [], remote.RemoteRunner._connect
    monkeypatch.setattr(remote.RemoteRunner, "_connect", lambda self: (attempts.append(1), connect(self)))
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
        closed.bind(("127.0.0.1", 0))
        study = write_study(tmp_path, cluster={"address": f"tcp://127.0.0.1:{closed.getsockname()[1]}"})
        with Executor(planned(backfold.Study(study).spec).plan) as executor, ThreadPoolExecutor(4) as pool:
            errors = [one.exception() for one in [pool.submit(executor.runner) for _ in range(4)]]
    assert len(attempts) == 1
    assert all(isinstance(one, ClusterLost) and "Cannot reach" in str(one) for one in errors)
    assert " at 0x" not in str(errors[0])
