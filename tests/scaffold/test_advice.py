from itertools import product

import numpy as np
import pytest

from backfold.data.synthetic import make_regression
from backfold.errors import InputError
from backfold.scaffold.advice import advise_embargo, advise_scheme
from backfold.study.spans import Span


@pytest.mark.parametrize(("window", "stride", "steps"), [(1, 1, 0), (20, 1, 19), (100, 30, 3), (10, 10, 0)])
def test_shared_windows(window, stride, steps):
    assert advise_embargo(window=window, stride=stride).steps == steps


def test_the_larger_of_the_two_lengths_wins():
    y = make_regression(20_000, horizon=5, signal=0)["y"]
    assert [advise_embargo(y, window=window).steps for window in (2, 10)] == [4, 9]


def test_entities_are_measured_apart():
    frame = make_regression(4000, entities=5, horizon=4, signal=0)
    levels = frame["entity"].str[1:].astype(int) * 10
    assert advise_embargo(frame["y"] + levels, entity=frame["entity"]).steps == 3


def test_a_series_that_never_decorrelates_is_capped():
    advice = advise_embargo(np.arange(1000.0))
    assert (advice.steps, advice.capped) == (50, True)
    assert "5%" in advice.reasons[0]


@pytest.mark.parametrize(
    "series", [[], [1], [0.1] * 100, [np.nan] * 5, np.random.default_rng(0).random(2000)]
)
def test_nothing_to_measure(series):
    assert advise_embargo(series).steps == 0


@pytest.mark.parametrize("keys", [{"stride": 0}, {"series": ["a"]}, {"series": [1, 2], "entity": [1]}])
def test_bad_input(keys):
    with pytest.raises(InputError):
        advise_embargo(**keys)


@pytest.mark.parametrize(
    ("traits", "name"),
    [
        ({"overlapping": True, "autocorrelated": True}, "cpcv"),
        ({"market": True, "need_spread": False}, "purged_kfold"),
        ({"autocorrelated": True}, "blocked"),
        ({}, "expanding"),
        ({"old_data_helps": False}, "rolling"),
        ({"need_spread": False}, "holdout"),
    ],
)
def test_schemes(traits, name):
    advice = advise_scheme(**traits)
    assert advice.scheme.scheme == name
    assert name in advice.reasons[0]


def test_windows_follow_production():
    scheme = advise_scheme(market=True, window="2y", retrain_every="1mo", embargo=3).scheme
    assert (scheme.scheme, scheme.train, scheme.test) == ("rolling", Span(24, "months"), Span(1, "months"))
    assert scheme.embargo == Span(3)


def test_every_mix_of_traits_gives_a_valid_scheme():
    traits = ["tuning", "overlapping", "market", "autocorrelated", "old_data_helps", "need_spread"]
    for *flags, window, every in product(*[(False, True)] * 6, (None, 100), (None, 10)):
        advice = advise_scheme(**dict(zip(traits, flags, strict=True)), window=window, retrain_every=every)
        assert advice.nested == flags[0]
