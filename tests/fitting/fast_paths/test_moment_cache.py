import numpy as np
import pytest
from sklearn.linear_model import Ridge

from backfold.fitting.fast_paths import moment_cache
from backfold.fitting.fast_paths.moment_cache import MomentCache
from backfold.fitting.fast_paths.moments import Matrix
from backfold.splits.rows import Rows
from differential import data, planned


def table_of(rows, **roles):
    frame = data(rows=rows)
    # Sums that were updated by subtraction would keep the rounding of this outlier for ever.
    frame.loc[100, "x0"] = 1e12
    frame["x1"] += frame["t"]
    return planned(frame, [Ridge()], **roles).table


@pytest.mark.parametrize("roles", [{}, {"weight": "w", "half_life": 700}])
def test_a_window_is_as_exact_after_many_steps_and_in_any_order(roles, monkeypatch):
    table = table_of(12_000, **roles)
    windows = [Rows.between(start, start + 5000) for start in range(0, 7000, 13)]
    rolled = list(map(MomentCache(table, True, None).of, windows))
    monkeypatch.setattr(moment_cache, "_CACHE_BYTES", 0)
    forgetful = MomentCache(table, True, None)
    for number in np.random.default_rng(0).permutation(len(windows))[:30]:
        index, made = windows[number].index(table.timeline), rolled[number]
        np.testing.assert_array_equal(forgetful.of(windows[number]).scatter, made.scatter)
        rows, weight = (
            np.c_[table.features.numbers[index], table.target[index]],
            table.training_weights(index),
        )
        wanted = np.cov(rows.T, aweights=weight, ddof=0)
        sizes = np.sqrt(np.outer(wanted.diagonal(), wanted.diagonal()))
        np.testing.assert_allclose(made.scatter / made.weight / sizes, wanted / sizes, rtol=0, atol=1e-12)
        assert made.weight == pytest.approx(len(index) if weight is None else weight.sum(), rel=1e-12)


def test_a_step_reads_few_rows_however_long_the_window(monkeypatch):
    table, read, moments = table_of(60_000), [], Matrix.moments
    monkeypatch.setattr(
        Matrix, "moments", lambda rows, *rest: read.append(len(rows.index)) or moments(rows, *rest)
    )
    cache = MomentCache(table, False, None)
    cache.of(Rows.between(0, 50_000))
    read.clear()
    starts = range(50, 10_000, 50)
    for start in starts:
        cache.of(Rows.between(start, start + 50_000))
    assert sum(read) < 600 * len(starts)
