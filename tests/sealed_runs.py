"""The study of `sweeps`, with a sealed period and a saved model."""

import pandas as pd

import backfold
from sweeps import write_study


def sealed_study(folder, **keys):
    return write_study(
        folder, split={"scheme": "purged_kfold", "splits": 4, "sealed": 60}, deploy=True, **keys
    )


def assert_opened_as_here(folder):
    """Compares the run in `out` with one in this process."""
    there = backfold.Result.load(folder / "out")
    here = backfold.Study(folder / "study.yaml").run(workers=0, open_sealed=True, refit=True)
    table = pd.read_parquet(folder / "data.parquet")
    assert len(there.tables["sealed"]) == 60
    for name in ("scores", "sealed"):
        pd.testing.assert_frame_equal(there.tables[name], here.tables[name], check_exact=True)
    pd.testing.assert_frame_equal(there.predict(table, trust=True), here.predict(table), check_exact=True)
