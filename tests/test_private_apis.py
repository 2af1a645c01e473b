"""Each test fails if a library moves or changes an undocumented API that backfold uses."""

import enum
import io
import pickle
import subprocess
import sys

import cloudpickle
import dask
from catboost import CatBoostRegressor
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, make_scorer
from sklearn.preprocessing import MinMaxScaler

from backfold.private_apis import (
    client_has_left,
    dask_defaults,
    is_valid,
    metadata_requests,
    output_config,
    override_reduction_in_pools,
    reduce_class_by_value,
    scorer_parts,
    set_catboost_params,
    tuple_parameters,
)


def copied(kind):
    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value):
            return reduce_class_by_value(value) if value is kind else super().reducer_override(value)

    Pickler(sink := io.BytesIO()).dump(kind)
    return pickle.loads(sink.getvalue())


def test_a_class_by_value_loads_as_a_new_class():
    class Model:
        size = 3

    class Side(enum.Enum):
        LONG = 1

    members, _ = reduce_class_by_value(Model)[2]
    assert members["size"] == copied(Model).size == 3
    assert copied(Model) is not Model
    assert copied(Side) is not Side
    assert copied(Side).LONG.value == 1


def test_the_picklers_of_pools_take_a_reducer_until_they_are_restored():
    from multiprocessing.reduction import ForkingPickler

    from joblib.pool import CustomizablePickler

    def copies():
        CustomizablePickler(sink := io.BytesIO()).dump(copied)
        return [pickle.loads(one) for one in (sink.getvalue(), ForkingPickler.dumps(copied))]

    restore = override_reduction_in_pools(
        lambda _, value: (int, ("7",)) if value is copied else NotImplemented
    )
    try:
        assert copies() == [7, 7]
    finally:
        restore()
    assert copies() == [copied, copied]


def test_the_fork_server_starts_at_once_with_its_socket_in_the_folder_of_multiprocessing():
    script = """
import os, psutil
from backfold.private_apis import multiprocessing_folder, start_fork_server

start_fork_server()
assert psutil.Process().children()
assert len(os.listdir(multiprocessing_folder())) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_parameters_are_validated_without_a_fit():
    assert is_valid(Ridge(1))
    assert not is_valid(Ridge(-1))


def test_parameters_that_take_only_a_tuple_are_found():
    assert tuple_parameters(MinMaxScaler()) == ["feature_range"]


def test_the_output_that_was_set_is_found_in_a_clone():
    assert output_config(MinMaxScaler()) is None
    assert output_config(clone(MinMaxScaler().set_output(transform="pandas"))) == {"transform": "pandas"}


def test_requests_that_were_set_are_found_in_a_clone():
    with config_context(enable_metadata_routing=True):
        assert metadata_requests(Ridge()) is None
        assert metadata_requests(clone(Ridge().set_fit_request(sample_weight=True))) is not None


def test_a_fitted_catboost_takes_parameters_and_stays_fitted():
    model = CatBoostRegressor(iterations=1, silent=True, allow_writing_files=False).fit([[0], [1]], [0, 1])
    set_catboost_params(model, {"eval_fraction": 0.2})
    assert model.get_params()["eval_fraction"] == 0.2
    assert model.tree_count_ == 1


def test_a_scorer_gives_back_what_it_was_made_of():
    scorer = make_scorer(log_loss, greater_is_better=False, response_method="predict_proba", labels=[0, 1])
    assert scorer_parts(scorer) == (log_loss, -1, {"labels": [0, 1]}, "predict_proba")
    assert scorer_parts(log_loss) is None


def test_the_defaults_of_dask_are_a_copy_without_the_settings_in_force():
    import distributed  # noqa: F401

    with dask.config.set({"distributed.scheduler.allowed-failures": 99}):
        dask_defaults()["distributed"]["scheduler"].clear()
        assert dask_defaults()["distributed"]["scheduler"]["allowed-failures"] == 3


def test_a_worker_can_tell_that_a_client_has_left():
    from distributed import Client, LocalCluster

    from sweeps import wait_until

    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
        (worker,) = cluster.workers.values()
        with Client(cluster, set_as_default=False) as client:
            assert not client_has_left(worker, client.id)
        wait_until(lambda: client_has_left(worker, client.id))
        assert not client_has_left(worker, "unknown")
