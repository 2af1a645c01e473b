"""`client=`: a Dask client of the caller's."""

import time
from pathlib import Path

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.cluster import worker_state

KEYS = {"time": "time", "target": "y", "horizon": 1, "grid": {"alpha": [1, 100]}, "checks": []}


def run(**keys):
    return bf.backtest(bf.make_regression(300), Ridge(), bf.Expanding(3), **KEYS | keys)


def held(client):
    """The scheduler's tasks, the plugins, and each worker's data, runs and files."""

    def on_worker(dask_worker):
        files = sorted(Path(dask_worker.local_directory).iterdir())
        return sorted(dask_worker.data), sorted(dask_worker.plugins), list(worker_state._states), files

    def on_scheduler(dask_scheduler):
        return sorted(dask_scheduler.tasks), sorted(dask_scheduler.plugins), sorted(dask_scheduler.clients)

    return client.run_on_scheduler(on_scheduler), client.run(on_worker)


@pytest.mark.parametrize(
    "kind", [{"processes": False, "protocol": "tcp://"}, {"processes": True, "security": True}]
)
def test_a_client_is_used_and_left_as_it_was(kind, recwarn):
    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(**options, **kind, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        own = client.submit(sum, [1, 2])
        own.result()
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1B"}):
            before, result = held(client), run(client=client)
        assert not [one for one in recwarn if "large graph" in str(one.message)]
        deadline = time.monotonic() + 10
        while held(client) != before and time.monotonic() < deadline:
            time.sleep(0.05)
        assert held(client) == before
        assert own.result() == 3
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] > 2
        with pytest.raises(bf.InputError, match="Remove `workers`"):
            run(client=client, workers=1)
    here = run(workers=0)
    pd.testing.assert_frame_equal(result.predictions, here.predictions)
    pd.testing.assert_frame_equal(*(one.predict(bf.make_regression(20)) for one in (result, here)))
    with pytest.raises(bf.InputError, match="is closed"):
        run(client=client)


def test_only_a_client_is_taken():
    with pytest.raises(bf.InputError, match="an address as `scheduler=`"):
        run(client="tcp://127.0.0.1:8786")
