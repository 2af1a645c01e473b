import numpy as np
import pandas as pd
import pytest

from backfold.data.timeline import Clock, Timeline
from backfold.data.weights import time_decay, uniqueness
from backfold.errors import InputError
from backfold.study.spans import Span


def timeline(time, end, entity=None):
    return Timeline(np.array(time), np.array(end), np.arange(max(end) + 1), Clock(np.dtype(int)), entity)


def test_the_published_example():
    np.testing.assert_allclose(uniqueness(timeline([0, 2, 4], [3, 4, 6])), [5 / 6, 3 / 4, 1])


def test_labels_known_at_once_share_only_their_own_time():
    np.testing.assert_allclose(uniqueness(timeline([0, 1, 1, 2], [0, 1, 1, 2])), [1, 0.5, 0.5, 1])


@pytest.mark.parametrize("seed", range(5))
def test_uniqueness_of_some_rows_matches_a_brute_force(seed):
    random = np.random.default_rng(seed)
    time = np.sort(random.integers(0, 40, 80))
    rows = timeline(time, time + random.integers(1, 9, 80), random.integers(0, 3, 80))
    rows = rows.take(np.flatnonzero(random.random(80) < 0.6))
    expected = [
        np.mean(
            [1 / np.sum((rows.entity == k) & (rows.time < t) & (t <= rows.end)) for t in range(a + 1, b + 1)]
        )
        for a, b, k in zip(rows.time, rows.end, rows.entity, strict=True)
    ]
    np.testing.assert_allclose(uniqueness(rows), expected)


def test_decay_counts_from_the_newest_row_given():
    rows = timeline([0, 2, 4, 4, 9], [0, 2, 4, 4, 9]).take(slice(4))
    np.testing.assert_allclose(time_decay(rows, Span(2)), [0.25, 0.5, 1, 1])
    with pytest.raises(InputError, match="duration"):
        time_decay(rows, Span.parse("2D"))


@pytest.mark.parametrize("half_life", ["2D", "48h"])
def test_decay_by_duration(half_life):
    days = pd.to_datetime(["2021-01-01", "2021-01-05", "2021-01-07"])
    clock = Clock(days.dtype)
    ticks = clock.ticks(days)
    np.testing.assert_allclose(
        time_decay(Timeline(ticks, ticks, ticks, clock), Span.parse(half_life)), [0.125, 0.5, 1]
    )
