"""Which workers get a run's data, by what the scheduler says of them."""

import time

import pytest

from backfold.cluster.payloads.remote_payload import Footprint
from backfold.cluster.runners.admission import Admission
from backfold.errors import ClusterLost, InputError


def worker(megabytes=0, host="a", status="running"):
    return {"memory_limit": megabytes * 10**6, "host": host, "status": status}


@pytest.fixture
def admission():
    admission = Admission()
    admission.footprint = Footprint(data=200 * 10**6, memory=600 * 10**6, staged=False)
    return admission


def die_loading(admission, dying, others):
    admission.update(dying | others)
    for address in dying:
        admission.workers[address].loading_since = time.monotonic()
    admission.update(others)


def test_small_workers_alone_end_the_run_with_the_sizes_of_the_largest(admission):
    admission.update({"tiny": worker(300), "small": worker(400)})
    assert isinstance(error := admission.failure(), InputError)
    assert "limit of 400 MB is too low for the data (200 MB). Give each worker 1,215 MB" in str(error)
    assert "cluster.staging" in str(error)


def test_large_workers_carry_on_and_are_waited_for_once_one_has_loaded(admission, caplog):
    admission.update({"small": worker(400), "large": worker(900), "unlimited": worker()})
    assert (admission.usable(), admission.failure()) == (["large", "unlimited"], None)
    admission.accept(admission.workers["large"])
    admission.update({"small": worker(400)})
    assert (admission.usable(), admission.failure()) == ([], None)
    assert caplog.text.count("400 MB is too low") == 1


def test_three_deaths_in_a_row_end_the_run_on_whichever_hosts(admission):
    for host in "abc":
        assert admission.failure() is None
        die_loading(admission, {host: worker(host=host)}, {})
    assert isinstance(admission.failure(), ClusterLost)


def test_a_host_that_is_lost_with_many_loading_workers_is_one_death(admission):
    die_loading(admission, {name: worker() for name in "abcdefgh"}, {})
    admission.update({"new": worker()})
    assert (admission.usable(), admission.failure()) == (["new"], None)


def test_deaths_between_successes_are_forgiven(admission):
    for name in "abcdef":
        die_loading(admission, {name: worker()}, {})
        admission.update({"good": worker()})
        assert admission.usable() == ["good"]
        admission.accept(admission.workers["good"])


def test_a_host_whose_workers_keep_dying_is_left_out_while_others_work(admission):
    admission.update(others := {"good": worker(host="b")})
    admission.accept(admission.workers["good"])
    for name in "xyz":
        die_loading(admission, {name: worker()}, others)
    admission.update(others | {"again": worker(), "new": worker(host="c")})
    assert (admission.usable(), admission.failure()) == (["good", "new"], None)


def test_a_paused_worker_counts_as_none_until_it_resumes(admission, caplog):
    admission.update({"one": worker(1000, status="paused")})
    assert (admission.usable(), admission.failure()) == ([], None)
    assert "paused a worker near its memory limit of 1,000 MB" in caplog.text
    admission.update({"one": worker(1000)})
    assert admission.usable() == ["one"]


def die_fitting(admission, dying, others):
    admission.update(dying | others)
    for address in dying:
        admission.accept(admission.workers[address])
    admission.update(others)


def test_five_deaths_in_a_row_while_fitting_end_the_run_unless_a_call_is_answered(admission, caplog):
    for _ in range(2):
        admission.answered()
        for number in range(4):
            die_fitting(admission, {f"{number}{letter}": worker() for letter in "abc"}, {})
        assert admission.failure() is None
    assert caplog.text.count("Two workers in a row") == 1
    die_fitting(admission, {"last": worker()}, {})
    assert isinstance(error := admission.failure(), ClusterLost)
    assert "5 workers in a row" in str(error)


def test_a_long_fit_on_a_sound_worker_outlasts_the_deaths_of_others(admission):
    admission.update(sound := {"sound": worker()})
    admission.accept(admission.workers["sound"])
    for number in range(9):
        die_fitting(admission, {str(number): worker()}, sound)
    assert admission.failure() is None
