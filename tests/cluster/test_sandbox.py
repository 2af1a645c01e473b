"""A sandbox whose parent is gone ends without a traceback."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from backfold.cluster import sandbox


def announce(context):
    context.worker_cache.announce("a fit")


@pytest.mark.parametrize("moment", ["failed start", "start", "idle", "unread answer", "fit"])
def test_it_ends_quietly_whenever_its_parent_does(monkeypatch, tmp_path, moment):
    def prepare(folder):
        if moment == "failed start":
            raise FileNotFoundError(folder)
        return SimpleNamespace(worker_cache=SimpleNamespace())

    monkeypatch.setattr(sandbox, "prepare_process", prepare)
    parent, child = multiprocessing.Pipe()
    if moment.endswith("start"):
        parent.close()
    with ThreadPoolExecutor(1) as thread:
        served = thread.submit(sandbox._serve, tmp_path, child)
        with parent:
            if moment == "unread answer":
                assert parent.poll(60)
            if moment in ("idle", "fit"):
                assert parent.recv() is None
            if moment == "fit":
                parent.send_bytes(pickle.dumps((announce, ())))
        assert served.exception(60) is None
