import tempfile

import numpy as np
import pytest

from backfold.data import spilling
from backfold.data.spilling import SpilledArrays


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(spilling, "HELD_BYTES", 100)


def test_arrays_come_back_as_they_were_and_only_the_first_stay_in_memory():
    random, kept = np.random.default_rng(0), SpilledArrays()
    given = [
        np.arange(5.0),
        random.normal(size=(700, 3)).T,
        np.arange(9000, dtype=np.int32)[::2],
        np.empty(0),
    ]
    for key, array in enumerate(given):
        kept[key] = array
    for key, array in enumerate(given):
        np.testing.assert_array_equal(kept[key], array, strict=True)
    assert [kept[key] is array for key, array in enumerate(given)] == [True, False, False, True]
    assert kept.keep(1, lambda: 1 / 0).shape == (3, 700)


def test_without_a_disk_they_stay_in_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    kept, array = SpilledArrays(), np.ones(1000)
    kept["a"] = array
    assert kept["a"] is array
