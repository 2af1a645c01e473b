"""A store on a file system that needs its folders made, fills up, and goes away."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

import backfold
from backfold.cli import app
from backfold.cluster.payloads.payload import ARRAYS
from backfold.cluster.payloads.remote_payload import Staged
from backfold.errors import BackfoldError, InputError
from backfold.store import fits
from backfold.store.ledger import Ledger
from backfold.store.storage_path import StoragePath, StoreError, unique_name
from ftp_server import PASSWORD, FtpServer
from sweeps import FITS, assert_same, calm_scores, held, wait_until, write_study


@pytest.fixture
def server(tmp_path):
    with FtpServer(tmp_path / "served") as server:
        yield server


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return calm_scores(tmp_path_factory.mktemp("calm"))


def command(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False).output


def test_fits_are_reused_listed_refitted_and_pruned(tmp_path, server, calm):
    study = write_study(tmp_path, store=server.url)
    runs = [backfold.Study(study).run(workers=0, refit=refit) for refit in (False, False, True)]
    for run in runs:
        assert_same(run.scores, calm)
    assert [run.summary["fits"]["reused"] for run in runs] == [0, FITS, 0]
    assert [run.summary["history"]["revised"] for run in runs] == [None, 0, 0]
    assert "Runs: 3. Distinct candidates tried: 6." in command("history", study)

    folder = server.folder / "team/store/fits"
    old, recent = folder / f"a.{'0' * 20}-{'0' * 12}.partial", folder / f"a.{unique_name()}.partial"
    old.touch()
    recent.touch()
    command("prune", study)
    assert list(server.folder.rglob("*.partial")) == [recent]
    assert "now take 0B" in command("prune", study, "--to", 0)
    assert not list(folder.rglob("*.arrow"))


def test_threads_make_the_same_folders_and_replace_the_same_file(server):
    folder, content = StoragePath.at(server.url) / "a/b", np.arange(50_000).tobytes()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: folder.write(name, content), "xyxy"))
    assert folder.sizes() == {"x": len(content), "y": len(content)}
    assert folder.read("x", 8, 24) == content[8:24]
    assert folder.read_many(["y", "z"]) == [content, None]
    for _ in range(2):
        folder.remove("x")
    assert list(folder.sizes()) == ["y"]


def test_a_table_is_staged_and_fetched(tmp_path, server):
    array = np.random.default_rng(0).normal(size=(20_000, 4))
    staged = Staged.write(server.url, [array.data])
    staged.fetch(tmp_path)
    assert (tmp_path / ARRAYS).read_bytes() == array.tobytes()
    staged.remove()
    server.full = True
    with pytest.raises(StoreError, match="No space left"):
        Staged.write(server.url, [array.data])
    assert not list(server.folder.rglob("*.parquet"))


@pytest.mark.parametrize(("fault", "cause"), [("full", "No space left"), ("gone", "onnection")])
def test_a_fault_in_the_middle_of_a_run_costs_no_result(tmp_path, server, calm, caplog, fault, cause):
    study = backfold.Study(write_study(tmp_path, store=server.url))
    (tmp_path / "hold").touch()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(study.run, workers=0, out=tmp_path / "out")
        try:
            wait_until(lambda: run.done() or (held(tmp_path) and list(server.folder.rglob("*.forecasts"))))
            server.full = True
            if fault == "gone":
                server.stop()
        finally:
            (tmp_path / "hold").unlink()
    assert_same(run.result().scores, calm)
    assert (tmp_path / "out/report.html").exists()
    assert sum(cause in note for note in run.result().summary["notes"]) == 1
    said = [one for one in caplog.records if one.levelno >= logging.WARNING and cause in one.getMessage()]
    assert len(said) == 1
    assert PASSWORD not in caplog.text
    if fault == "full":
        assert not list(server.folder.rglob("*.partial"))
        server.full = False
        assert 0 < study.run(workers=0).summary["fits"]["reused"] < FITS


def test_a_store_that_is_gone_is_never_taken_for_an_empty_one(tmp_path, server):
    study = write_study(tmp_path, store=server.url)
    with pytest.raises(StoreError, match="Authentication failed"):
        Ledger(StoragePath.at(server.url.replace(PASSWORD, "wrong"))).runs()
    server.stop()
    for name in ("history", "prune"):
        with pytest.raises(BackfoldError, match="refused"):
            command(name, study)
    with pytest.raises(InputError, match="refused") as caught:
        backfold.Study(study).run(workers=0)
    assert PASSWORD not in str(caught.value)


def test_a_store_that_times_out_is_not_waited_for_again(tmp_path, monkeypatch):
    clock, tries = [0.0], []

    def silent(*args):
        tries.append(clock[0])
        clock[0] += 30
        raise StoreError(None, "timed out")

    monkeypatch.setattr(StoragePath, "write", silent)
    monkeypatch.setattr(fits, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    store = fits.FitStore(StoragePath.at(str(tmp_path)), "lineage", 2**30)
    for _ in range(10):
        store.put((b"f" * 16, b"s" * 16), [b"c" * 16], np.ones((1, 1)))
        store.flush()
        clock[0] += 100
    assert tries == [0, 630]
    assert "timed out" in store.fault
