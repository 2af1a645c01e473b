"""A `dask scheduler` and `dask worker`s of their own, in other folders, over mutual TLS."""

import json
import logging
import subprocess

import distributed
import fsspec
import psutil
import pytest

import backfold
from backfold.cluster.runners import loading
from backfold.errors import ClusterLost, InputError
from buckets import s3_bucket
from sweeps import (
    FITS,
    assert_same,
    calm_scores,
    family_of,
    held,
    is_running,
    kill,
    start_module,
    wait_until,
    write_study,
)

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def write_keys(folder):
    security = distributed.Security.temporary()
    (folder / "cert.pem").write_text(security.tls_client_cert)
    (folder / "key.pem").write_text(security.tls_client_key)
    return {"ca_file": f"{folder}/cert.pem", "cert": f"{folder}/cert.pem", "key": f"{folder}/key.pem"}


class ExternalCluster:
    def __init__(self, folder):
        self.folder, self.workers, self.scheduler = folder, [], None
        self.tls = write_keys(folder)
        self._flags = [f"--tls-{key.replace('_', '-')}={path}" for key, path in self.tls.items()]
        self._flags += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]

    def section(self, workers=1, **keys):
        """The study's `cluster`, once so many workers are there."""
        if self.scheduler is None:
            (file := self.folder / "scheduler.json").unlink(missing_ok=True)
            self.scheduler = self._start("scheduler", "--port=0", f"--scheduler-file={file}")
            wait_until(lambda: file.exists() and file.read_text().endswith("}"))
            self.address = json.loads(file.read_text())["address"]
        while len(self.workers) < workers:
            self.add_worker()
        with self.client() as client:
            wait_until(lambda: len(client.nthreads()) == len(self.workers))
        return {"address": self.address, "tls": self.tls, **keys}

    def client(self):
        files = dict(
            zip(("tls_ca_file", "tls_client_cert", "tls_client_key"), self.tls.values(), strict=True)
        )
        return distributed.Client(self.address, security=distributed.Security(**files), set_as_default=False)

    def add_worker(self, threads=2, **options):
        flags = ("--no-nanny", f"--nthreads={threads}", "--local-directory=.")
        self.workers.append(self._start("worker", self.address, *flags, **options))
        return self.workers[-1]

    def remove(self, process):
        kill(family_of(process.pid))
        process.wait()
        if process is self.scheduler:
            self.scheduler = None
        else:
            self.workers.remove(process)

    def clear(self):
        for process in filter(None, [*self.workers, self.scheduler]):
            self.remove(process)

    def _start(self, *args, **options):
        return start_module("dask", *args, *self._flags, cwd=self.folder, **QUIET, **options)


@pytest.fixture(scope="module")
def bucket():
    with s3_bucket() as url:
        yield url


@pytest.fixture(scope="module")
def external(tmp_path_factory, bucket):
    external = ExternalCluster(tmp_path_factory.mktemp("external"))
    yield external
    external.clear()


def test_workers_read_the_data_from_s3_themselves_and_keep_nothing(
    tmp_path, external, bucket, midway, caplog
):
    rows, s3 = 120_000, fsspec.filesystem("s3")
    data = {"path": f"{bucket}/data.parquet", "time": "time", "target": "y", "horizon": 1}
    study = write_study(tmp_path, rows=rows, data=data, store=f"{bucket}/store", cluster=external.section())
    s3.put_file(tmp_path / "data.parquet", data["path"])
    (tmp_path / "data.parquet").unlink()
    run = midway(study, waiting=2)
    with external.client() as client:
        largest = max(client.nbytes(summary=False).values())
    staged = s3.find(f"{bucket}/store/backfold-snapshots")
    copies = list(external.folder.rglob("arrays"))
    (tmp_path / "hold").unlink()

    assert_same(run.result().scores, calm_scores(tmp_path / "calm", rows=rows))
    assert largest < 2 * rows * 8
    assert (len(staged), len(copies)) == (1, 1)
    assert "Staging" not in caplog.text
    s3.invalidate_cache()
    assert not s3.find(f"{bucket}/store/backfold-snapshots")
    assert not list(external.folder.rglob("arrays"))
    assert backfold.Study(study).run().summary["fits"]["reused"] == FITS


def test_workers_that_cannot_reach_the_staged_data_get_it_anyway(
    tmp_path, external, calm, monkeypatch, caplog
):
    monkeypatch.setattr(loading, "STAGED_BYTES", 0)
    study = write_study(tmp_path, cluster=external.section(staging="memory://only-here"))
    with caplog.at_level(logging.WARNING):
        assert_same(backfold.Study(study).run().scores, calm)
    assert "through the scheduler" in caplog.text


def test_bad_candidates_cost_no_worker_and_the_winner_is_deployed(tmp_path, external, calm):
    # The good fits are stored first, so that a loaded machine cannot take them past the short limit.
    study = write_study(tmp_path, ["kill"], cluster=external.section(fit_timeout=600), deploy=True)
    result = backfold.Study(study).run(tmp_path / "out")
    assert_same(result.scores, calm)
    assert result.failures["cause"].str.contains("signal 9").sum() == result.summary["fits"]["failed"] == 4
    timed = backfold.Study(write_study(tmp_path, ["hang"], cluster=external.section(fit_timeout=2))).run()
    assert_same(timed.scores, calm)
    assert timed.failures["cause"].str.contains("fit_timeout").sum() == timed.summary["fits"]["failed"] == 4
    assert len(result.predict(tmp_path / "data.parquet")) == 300
    assert all(worker.poll() is None for worker in external.workers)


def test_a_worker_outlives_the_process_that_keeps_its_sandboxes(tmp_path, external, calm, midway):
    run = midway(write_study(tmp_path, cluster=external.section()), waiting=2)
    psutil.Process(held(tmp_path)[0]).parents()[1].kill()
    (tmp_path / "hold").unlink()
    assert_same(run.result().scores, calm)
    assert all(worker.poll() is None for worker in external.workers)
    assert not list(external.folder.rglob("arrays"))


def test_a_certificate_of_another_authority_is_refused(tmp_path, external):
    study = write_study(tmp_path, cluster=external.section() | {"tls": write_keys(tmp_path)})
    with pytest.raises(InputError, match=r"cluster\.tls"):
        backfold.Study(study).run()


def test_a_worker_is_added_and_then_all_are_replaced(tmp_path, external, calm, midway):
    run = midway(write_study(tmp_path, cluster=external.section()), waiting=2)
    external.add_worker(threads=1)
    wait_until(lambda: len(held(tmp_path)) == 3 or run.done())
    sandboxes = [process for worker in external.workers for process in family_of(worker.pid)]
    for worker in list(external.workers):
        worker.kill()
        worker.wait()
    external.workers.clear()
    wait_until(lambda: not any(map(is_running, sandboxes)))
    (tmp_path / "hold").unlink()
    external.add_worker()
    assert_same(run.result().scores, calm)


def test_other_versions_are_refused_up_front_and_in_late_joiners(tmp_path, external, midway):
    (info := tmp_path / "other/scikit_learn-0.1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: scikit-learn\nVersion: 0.1\n")
    study = write_study(tmp_path, cluster=external.section())
    run = midway(study, waiting=2)
    odd = external.add_worker(env={"PYTHONPATH": str(info.parent)})
    try:
        with pytest.raises(InputError, match=r"scikit-learn is 0\.1 there"):
            run.result(120)
        made = (tmp_path / "log").read_text()
        with pytest.raises(InputError, match=r"The worker tls.*scikit-learn is 0\.1 there"):
            backfold.Study(study).run()
        assert (tmp_path / "log").read_text() == made
    finally:
        external.remove(odd)


def test_a_lost_scheduler_and_a_lack_of_workers_end_the_run_which_can_be_repeated(
    tmp_path, external, calm, midway
):
    run = midway(study := write_study(tmp_path, cluster=external.section()), waiting=2)
    wait_until(lambda: backfold.Study(study).plan().summary["fits"]["reusable"])
    external.remove(external.scheduler)
    with pytest.raises(ClusterLost, match="scheduler was lost"):
        run.result(120)
    external.clear()
    (tmp_path / "hold").unlink()
    with pytest.raises(ClusterLost, match="no worker for 1 s"):
        backfold.Study(write_study(tmp_path, cluster=external.section(0, worker_timeout=1))).run()
    result = backfold.Study(write_study(tmp_path, cluster=external.section())).run()
    assert_same(result.scores, calm)
    assert result.summary["fits"]["reused"]


@pytest.mark.slow
def test_workers_that_are_killed_whole_at_every_fit_end_the_run(tmp_path, external, midway, caplog):
    run, killed = midway(write_study(tmp_path, cluster=external.section())), 0
    while not run.done():
        (worker,) = external.workers
        wait_until(lambda: run.done() or {one.pid for one in family_of(worker.pid)} & set(held(tmp_path)))  # noqa: B023
        external.remove(worker)
        external.add_worker()
        killed += 1
        assert killed < 10
    with pytest.raises(ClusterLost, match=r"5 workers in a row .* wall time.* under way were: \d"):
        run.result()
    assert caplog.text.count("Two workers in a row") == 1


@pytest.mark.slow
def test_a_scheduler_that_dies_while_it_takes_the_table_has_the_size_named(tmp_path, external, monkeypatch):
    submit = loading.LoadingRunner._payload_task

    def kill_and_submit(*args):
        if external.scheduler:
            external.remove(external.scheduler)
        return submit(*args)

    monkeypatch.setattr(loading.LoadingRunner, "_payload_task", kill_and_submit)
    study = write_study(tmp_path, rows=200_000, cluster=external.section())
    try:
        with pytest.raises(ClusterLost, match=r"taking the data \(\d\d MB\).*Give it \d+ MB.*staging"):
            backfold.Study(study).run()
    finally:
        external.clear()
