"""Opening the sealed period starts no further cluster."""

import os

import backfold
from sealed_runs import assert_opened_as_here, sealed_study


def test_the_sealed_period_and_the_saved_model_are_fitted_on_the_runs_worker(tmp_path):
    backfold.Study(sealed_study(tmp_path)).run(tmp_path / "out", workers=1, open_sealed=True)
    (process,) = set((tmp_path / "log").read_text().split())
    assert int(process) != os.getpid()
    assert_opened_as_here(tmp_path)
