import json
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import backfold
from backfold.store import fits
from backfold.store.fits import FitStore, prune
from backfold.store.storage_path import StoragePath
from buckets import s3_bucket
from sweeps import FITS, assert_same, calm_scores, fits_made, wait_until, write_study

CANDIDATE = bytes(16)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return calm_scores(tmp_path_factory.mktemp("undisturbed"))


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.xdist_group("s3"))])
def root(request, tmp_path):
    if request.param == "disk":
        yield StoragePath.at(str(tmp_path))
    else:
        with s3_bucket() as url:
            yield StoragePath.at(url)


def opened(root, limit=10**9):
    return FitStore(root, "lineage", limit)


def put(store, number, seconds=1.0):
    forecast = np.full((1, 1, 1000), float(number))
    store.put((key(number), b"scores"), [CANDIDATE], np.array([[number]]), [CANDIDATE], forecast, seconds)


def key(number):
    return number.to_bytes(16, "little")


def stored(root, numbers):
    """The numbers whose scores are there, and those whose forecasts are. Each must be the right one."""
    store = opened(root)
    results = list(store.find({key(number) for number in numbers}))
    scores = [int(result.scores_by_candidate()[1][0, 0]) for result in results]
    assert [key(number) for number in scores] == [result.forecast_key for result in results]
    forecasts = {number: store.forecast(key(number), CANDIDATE, 1) for number in scores}
    kept = [number for number, forecast in forecasts.items() if forecast is not None]
    assert all((forecasts[number][0] == number).all() for number in kept)
    return sorted(scores), sorted(kept)


def test_fits_become_durable_by_themselves_and_in_one_batch(root):
    store = opened(root)
    for number in range(5):
        put(store, number)
    wait_until(lambda: stored(root, range(5)) == ([0, 1, 2, 3, 4],) * 2)
    assert len(root.sizes()) == 2
    assert fits.FLUSH_SECONDS <= 2.5


def test_writers_at_once_lose_nothing(root):
    def write(first):
        store = opened(root)
        for number in range(first, first + 4):
            put(store, number)
            store.flush()

    threads = [threading.Thread(target=write, args=(first,)) for first in (0, 4, 8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert stored(root, range(12)) == (list(range(12)),) * 2


def test_pruning_drops_cheap_forecasts_then_old_scores(root):
    store = opened(root)
    for number, seconds in enumerate([5, 1, 9]):
        put(store, number, seconds)
        store.flush()
    root.write("ledger/kept.json", b"{}")
    left = prune(root, 10**9)[1]
    assert prune(root, left - 1) == (8000, left - 8000)
    assert stored(root, range(3)) == ([0, 1, 2], [0, 2])
    prune(root, left - 24_001)
    assert stored(root, range(3)) == ([1, 2], [])
    prune(root, 0)
    assert list(root.sizes()) == ["ledger/kept.json"]


def test_a_store_keeps_to_its_limit_as_it_is_written(tmp_path):
    root = StoragePath.at(str(tmp_path))
    store = opened(root, 50_000)
    for number in range(40):
        put(store, number)
        store.flush()
        assert sum(root.sizes().values()) <= 55_000
    assert 39 in stored(root, range(40))[0]


@pytest.mark.parametrize("suffix", [".arrow", ".forecasts"])
@pytest.mark.parametrize("damage", ["flipped", "cut", "emptied", "deleted"])
def test_damaged_results_are_fitted_again(tmp_path, undisturbed, suffix, damage):
    study = write_study(tmp_path)
    whole = backfold.Study(study).run(workers=0)
    files = list((tmp_path / ".backfold/fits").rglob(f"*{suffix}"))
    for file in files:
        content = np.frombuffer(file.read_bytes(), np.uint8).copy()
        content[len(content) // 200 :: 64] ^= damage == "flipped"
        file.write_bytes(content[: {"cut": 100, "emptied": 0}.get(damage)].tobytes())
        if damage == "deleted":
            file.unlink()
    again = backfold.Study(study).run(workers=0)
    assert files
    assert fits_made(tmp_path) > FITS
    assert again.summary["fits"]["reused"] == (0 if suffix == ".arrow" else FITS)
    assert_same(again.scores, undisturbed)
    pd.testing.assert_frame_equal(again.predictions, whole.predictions)
    assert backfold.Study(study).run(workers=0).summary["fits"]["reused"] == FITS


_FILLING = """
import json, resource, sys
import backfold
from backfold.cluster.progress import Progress
from backfold.run.state import Run
from backfold.run.steps import complete

class Filling(Progress):
    def begin(self, *_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))

run = complete(Run(backfold.Study(sys.argv[1]).spec, progress=Filling()))
print(json.dumps({"scores": run.tables["scores"]["value"].tolist(), "notes": run.summary["notes"]}))
"""


def test_a_disk_that_fills_costs_only_the_storing(tmp_path, undisturbed):
    pytest.importorskip("resource", reason="File sizes cannot be limited on this system.")
    study = write_study(tmp_path, cluster={"workers": 0})
    done = subprocess.run([sys.executable, "-B", "-c", _FILLING, study], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    full = json.loads(done.stdout)
    assert full["scores"] == undisturbed["value"].tolist()
    assert any("could not be stored" in note for note in full["notes"])
    assert not list(tmp_path.rglob("*.partial"))
    assert_same(backfold.Study(study).run().scores, undisturbed)


def test_small_forecasts_are_read_together_and_in_any_order(tmp_path, monkeypatch):
    store, reads, read = opened(StoragePath.at(str(tmp_path))), [], StoragePath.read
    monkeypatch.setattr(fits, "FLUSH_SECONDS", 600)
    monkeypatch.setattr(StoragePath, "read", lambda *args: reads.append(args) or read(*args))
    for number in range(100):
        put(store, number)
    store.flush()
    for number in [*range(100), 32, 99, 0]:
        assert store.forecast(key(number), CANDIDATE, 1)[0].tolist() == [[number] * 1000]
    assert len(reads) < 12
