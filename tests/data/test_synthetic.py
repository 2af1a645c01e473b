import numpy as np
import pytest

from backfold.data.synthetic import make_classification, make_regression
from backfold.errors import InputError


def fit(frame):
    x = frame.filter(regex=r"^x").to_numpy()
    coefficients = np.linalg.lstsq(x, frame["y"])[0]
    return coefficients, 1 - np.var(frame["y"] - x @ coefficients) / np.var(frame["y"])


def test_the_seed_decides():
    assert make_regression(seed=1).equals(make_regression(seed=1))
    assert not make_regression(seed=1).equals(make_regression(seed=2))


@pytest.mark.parametrize("signal", [0, 0.3, 1])
def test_signal_is_the_r2(signal):
    frame = make_regression(5000, entities=10, horizon=3, signal=signal)
    assert fit(frame)[1] == pytest.approx(signal, abs=0.02)
    assert frame["y"].var() == pytest.approx(1, abs=0.07)
    assert not frame.duplicated(["time", "entity"]).any()


def test_labels_overlap_for_the_horizon_and_no_longer():
    y = make_regression(30_000, horizon=4, signal=0)["y"]
    assert [y.autocorr(lag) for lag in range(1, 6)] == pytest.approx([0.75, 0.5, 0.25, 0, 0], abs=0.04)


@pytest.mark.parametrize(("drift", "likeness"), [(0, 1), (1, 0), (2, -1)])
def test_drift_turns_the_coefficients(drift, likeness):
    frame = make_regression(10_000, signal=1, drift=drift)
    assert fit(frame.head(100))[0] @ fit(frame.tail(100))[0] == pytest.approx(likeness, abs=0.05)


def test_classes_are_even_and_noise_changes_its_share():
    clean, noisy = (make_classification(20_000, classes=3, label_noise=share)["y"] for share in (0, 0.2))
    assert np.bincount(clean) / len(clean) == pytest.approx([1 / 3] * 3, abs=0.02)
    assert (clean != noisy).mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(
    "keys", [{"signal": 2}, {"classes": 1}, {"entities": 0}, {"drift": 1, "features": 1}]
)
def test_bad_settings(keys):
    with pytest.raises(InputError, match=next(iter(keys))):
        make_classification(**keys)
