"""The driver, the scheduler and each worker on a host of their own, over mutual TLS, with faults between."""

import json
import re
import subprocess
import sys
from contextlib import suppress

import distributed
import psutil
import pytest

import backfold
from namespaces import Network
from sweeps import FITS, assert_same, calm_scores, family_of, held, kill, wait_until, write_study

pytestmark = pytest.mark.slow
# Dask's own are 30 s each. It allows no less than 11 s for the first.
IMPATIENT = {
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "10s",
}
# With `write_study`'s columns, about 90 MB.
MANY_ROWS = 1_000_000


class Site:
    def __init__(self, folder, network, env):
        self.folder, self.network, self._env = folder, network, env
        security = distributed.Security.temporary()
        (folder / "cert.pem").write_text(security.tls_client_cert)
        (folder / "key.pem").write_text(security.tls_client_key)
        self._tls = {"ca_file": "cert.pem", "cert": "cert.pem", "key": "key.pem"}
        self.driver, self.scheduler = network.add_host(), network.add_host()
        self._address = f"tls://{self.scheduler.address}:8786"
        self._dask(self.scheduler, "scheduler")
        wait_until(lambda: "Scheduler at" in self.log(self.scheduler))

    def _dask(self, host, *args):
        flags = [f"--tls-{key.replace('_', '-')}={self.folder / name}" for key, name in self._tls.items()]
        flags += [f"--host={host.address}", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
        (home := self.folder / host.address).mkdir(exist_ok=True)
        with (self.folder / f"{host.address}.log").open("a") as log:
            command = (sys.executable, "-m", "dask", *args, *flags)
            host.dask = host.start(*command, cwd=home, env=self._env, stdout=log, stderr=log)

    def log(self, host):
        return (self.folder / f"{host.address}.log").read_text()

    def add_worker(self, *flags, host=None, disk=None):
        host = host or self.network.add_host()
        (local := self.folder / host.address / "disk").mkdir(parents=True, exist_ok=True)
        if disk:
            host.run(f"mount -t tmpfs -o size={disk} none {local}")
        flags = flags or ["--no-nanny"]
        self._dask(host, "worker", self._address, "--nthreads=1", f"--local-directory={local}", *flags)
        wait_until(
            lambda: f"Starting worker compute stream, tls://{host.address}:" in self.log(self.scheduler)
        )
        return host

    def start_run(self, holding=0, rows=300, **keys):
        """Returns once so many fits are being held up."""
        study = write_study(
            self.folder, rows=rows, cluster={"address": self._address, "tls": self._tls, **keys}
        )
        if holding:
            (self.folder / "hold").touch()
        command = (sys.executable, "-m", "backfold", "run", study, "--out", self.folder / "out")
        with (self.folder / "said").open("w") as said:
            self.run = self.driver.start(*command, env=self._env, stdout=subprocess.DEVNULL, stderr=said)
        self.wait_for(lambda: len(held(self.folder)) >= holding)

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.run.poll() is not None)
        assert self.run.poll() is None, self.said()

    def wait_for_stored_fits(self):
        self.wait_for(lambda: backfold.Study(self.folder / "study.yaml").plan().summary["fits"]["reusable"])

    def release(self):
        (self.folder / "hold").unlink()

    def said(self):
        return " ".join((self.folder / "said").read_text().split())

    def assert_ends_with(self, calm):
        assert self.run.wait(240) == 0, self.said()
        assert "Traceback" not in self.said()
        assert_same(backfold.Result.load(self.folder / "out").scores, calm)

    def assert_stops(self, message):
        assert self.run.wait(240) in (1, 2), self.said()
        assert "Traceback" not in self.said()
        assert len(re.findall(message, self.said())) == 1, self.said()

    def assert_resumes(self, calm):
        self.start_run()
        self.assert_ends_with(calm)
        assert 0 < json.loads((self.folder / "out/summary.json").read_text())["fits"]["reused"] < FITS


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return calm_scores(tmp_path_factory.mktemp("calm"))


@pytest.fixture
def network(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("net")) as network:
        yield network


@pytest.fixture
def site(tmp_path, network):
    return Site(tmp_path, network, IMPATIENT)


def test_a_slow_link_and_partitions_that_heal_change_nothing(tmp_path, network):
    site, rows = Site(tmp_path, network, {}), 10_000
    network.delay(far := network.add_host(), 150)
    network.delay(site.driver, 50)
    site.add_worker(host=far)
    site.start_run(holding=1, rows=rows)
    sockets = site.scheduler.run(f"ss --tcp --info dst {far.address}")
    assert min(map(float, re.findall(r"minrtt:([\d.]+)", sockets))) >= 290
    network.partition(site.scheduler)
    site.release()
    site.wait_for(lambda: site.scheduler.dropped() >= 15 and far.dropped() + site.driver.dropped())
    network.heal()
    site.assert_ends_with(calm_scores(tmp_path / "calm", rows=rows))


def test_the_fits_of_a_worker_that_is_cut_off_go_to_another(site, network, calm):
    workers = [site.add_worker(), site.add_worker()]
    site.start_run(holding=2)
    network.partition(workers[0])
    site.release()
    site.assert_ends_with(calm)
    assert f"Remove worker addr: tls://{workers[0].address}" in site.log(site.scheduler)


def test_a_run_whose_only_worker_is_cut_off_stops_and_resumes(site, network, calm):
    worker = site.add_worker()
    site.start_run(holding=1, worker_timeout=5)
    site.wait_for_stored_fits()
    network.partition(worker)
    site.release()
    site.assert_stops("no worker for 5 s")
    site.add_worker()
    site.assert_resumes(calm)


def test_a_driver_that_is_cut_off_stops_and_resumes(site, network, calm):
    site.add_worker()
    site.start_run(holding=1)
    site.wait_for_stored_fits()
    network.partition(site.driver)
    site.release()
    site.assert_stops("connection to the Dask scheduler was lost")
    network.heal()
    site.assert_resumes(calm)


@pytest.mark.parametrize("lost", [True, False], ids=["and is lost", "and cannot pass it on"])
def test_one_host_alone_holds_the_data(site, network, calm, lost):
    holder, other = site.add_worker(), network.add_host()
    site.start_run(holding=1)
    network.partition(holder, other)
    site.add_worker(host=other)
    site.wait_for(holder.dropped)
    assert [file.relative_to(site.folder).parts[0] for file in site.folder.rglob("arrays")] == [
        holder.address
    ]
    if lost:
        network.partition(holder)
        holder.kill_processes()
    site.release()
    site.assert_ends_with(calm)


def test_a_full_disk_is_named_and_another_worker_carries_on(site, calm):
    full = site.add_worker(disk="8k")
    site.start_run()
    site.assert_stops(rf"cannot write the data \(1 MB\) in .* on {full.address}: No space left")
    site.add_worker()
    site.start_run()
    site.assert_ends_with(calm)
    assert site.said().count("Not all workers are used. A worker cannot write") == 1


def test_a_memory_limit_that_is_too_low_is_named_and_the_advised_one_is_enough(site, tmp_path):
    small = site.add_worker("--memory-limit=400MB")
    site.start_run(rows=MANY_ROWS)
    site.assert_stops(r"memory limit of 400 MB is too low for the data \(\d\d MB\)")
    large = site.add_worker("--memory-limit={}MB".format(*re.findall(r"(\d+) MB or more", site.said())))
    site.start_run(rows=MANY_ROWS)
    site.assert_ends_with(calm_scores(tmp_path / "calm", rows=MANY_ROWS))
    assert "Restarting" not in site.log(small) + site.log(large)


def test_deaths_at_a_limit_that_dask_does_not_know_are_bounded_and_explained(site):
    worker = site.add_worker("--memory-limit=0")
    site.start_run(rows=MANY_ROWS)
    killed = set()

    def enforce_limit():
        """As a container's runtime would. The nanny then restarts the worker."""
        for process in family_of(worker.dask.pid)[1:]:
            with suppress(psutil.NoSuchProcess):
                if process.memory_info().rss > 330e6:
                    killed.add(process.pid)
                    kill([process])
        return site.run.poll() is not None

    wait_until(enforce_limit)
    site.assert_stops(r"Workers died while they loaded the data \(\d\d MB\).* Give each worker \d+ MB")
    assert 3 <= len(killed) <= 5
