from concurrent.futures import ThreadPoolExecutor

import pytest

import backfold
from sweeps import calm_scores, held, wait_until


@pytest.fixture(scope="session")
def calm(tmp_path_factory):
    return calm_scores(tmp_path_factory.mktemp("calm"))


@pytest.fixture
def midway(tmp_path):
    """Starts a run in a thread, and returns its future once so many fits are being held up."""

    def start(study, waiting=1, **options):
        (tmp_path / "hold").touch()
        future = pool.submit(backfold.Study(study).run, **options)
        wait_until(lambda: len(held(tmp_path)) >= waiting or (future.done() and future.result()))
        return future

    with ThreadPoolExecutor() as pool:
        yield start
        (tmp_path / "hold").unlink(missing_ok=True)
