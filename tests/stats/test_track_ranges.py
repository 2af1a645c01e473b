"""A small, seeded version of benchmarks/track_calibration.py, and the limit against simulated looks."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks.track_calibration import SETTINGS, first_alarm, history

from backfold.metrics.registry import metric_named
from backfold.stats.tracking.ranges import YEARLY_LEVEL, Expectation


def expectation(seed=0):
    ((past, live),) = history(SETTINGS[0], seed)
    return Expectation.of(past, 1, 252, two_sided=False), live


def test_a_year_of_looks_seldom_raises_a_false_alarm_and_finds_a_reversed_sign():
    settings = [SETTINGS[at] for at in (0, 2, 4)]
    assert np.mean([first_alarm(one, seed) is not None for one in settings for seed in range(12)]) <= 0.05
    assert all(first_alarm(SETTINGS[0], seed, effect=-1) for seed in range(3))


@pytest.mark.parametrize("degrees", [4, 40])
def test_the_critical_value_holds_for_daily_looks_at_normal_noise(degrees):
    random, steps = np.random.default_rng(0), np.arange(1, 253)
    ratios = random.normal(size=(5000, 252)).cumsum(axis=1) / np.sqrt(steps)
    worst = ratios[:, 19:].max(axis=1) / np.sqrt(random.chisquare(degrees, 5000) / degrees)
    crossed = np.mean(worst > replace(expectation()[0], degrees=degrees).critical_value)
    assert YEARLY_LEVEL / 3 < crossed < YEARLY_LEVEL


def test_one_outlier_widens_the_range():
    expected, live = expectation()
    live = live.take(slice(40))
    wrong = replace(live, model=live.model + 20 * (np.arange(40) == 20))
    assert wrong.lead < expected.limits(expected.foretold_error(40))[0]
    assert wrong.lead > expected.limits(expected.live_error(wrong))[0]


def test_a_long_record_is_also_judged_on_its_latest_year():
    expected, live = expectation()
    assert expected.stretches(live) == [0]
    assert expected.stretches(expected.backtest) == [0, 3 * 252]


def test_a_lasting_fall_does_not_widen_the_range():
    expected, live = expectation()
    expected, target = replace(expected, dependence=30), live.outcomes.target[None, None]
    error = np.where(np.arange(live.steps) < live.steps // 2, 0.5, 5)
    fallen = replace(
        live, metric=metric_named("mae", "regression"), model=target + error, baseline=target + 1
    )
    assert expected.live_error(fallen) == expected.foretold_error(live.steps)
