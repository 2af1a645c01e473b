"""Studies whose labels backfold makes: breaks in their prices are named, and honest ones raise no leak."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from backfold.audit.auditing import audit
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.study.spec import StudySpec

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
RETURN = {"kind": "forward_return", "column": "close"}
BARS = {"kind": "triple_barrier", "column": "close", "high": "high", "low": "low", "open": "open"}
BARS |= {"upper": 2, "lower": 1.5, "width": "vol"}


def bars(seed=0, days=700):
    """Random walks, of which two end early."""
    random, parts = np.random.default_rng(seed), []
    for number, name in enumerate("ABCDEF"):
        path = 100 * np.exp(random.normal(0, 0.005, days * 8).cumsum()).reshape(days, 8)
        prices = {"open": path[:, 0], "high": path.max(1), "low": path.min(1), "close": path[:, -1]}
        own = pd.DataFrame(
            {"t": pd.bdate_range("2020-01-01", periods=days), "e": name, "sector": "xy"[number % 2], **prices}
        )
        parts.append(own[: days - 150 * max(number - 3, 0)])
    return pd.concat(parts, ignore_index=True)


def prepare(rows):
    close = rows.groupby("e")["close"]
    move = close.pct_change()
    side = np.sign(rows["close"] - close.transform(lambda own: own.rolling(10).mean()))
    return rows.assign(
        move=move,
        momentum=close.pct_change(10),
        vol=move.groupby(rows["e"]).transform(lambda own: own.rolling(20).std()),
        side=side,
        crossed=side.groupby(rows["e"]).diff().abs() > 0,
        jumped=move.abs() > 0.015,
    ).fillna({"move": 0, "momentum": 0, "vol": 0.014, "side": 0})


def planned(frame, label, trading=None, **data):
    model = Ridge() if not label or label["kind"] == "forward_return" else LogisticRegression()
    data = {"time": "t", "entity": "e", "target": "y", "horizon": 5, "label": label} | data
    study = {"data": data, "models": {"m": {"estimator": model}}, "trading": trading}
    return make_plan(load_inputs(StudySpec.checked(study), frame))


def found(kind, *study, **data):
    return [one for one in audit(planned(*study, **data)) if one.kind == kind]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "label",
    [
        RETURN,
        RETURN | {"when": "crossed"},
        RETURN | {"relative_to": "cross_section"},
        RETURN | {"relative_to": "sector", "when": "jumped"},
        RETURN | {"kind": "direction", "relative_to": "sector"},
        RETURN | {"kind": "direction", "side": "side", "when": "crossed"},
        BARS,
        BARS | {"when": "jumped", "at_horizon": "sign"},
        BARS | {"when": "crossed", "side": "side"},
    ],
)
def test_honest_studies_raise_nothing(seed, label):
    trading = {"price": "close", "lag": 0, "side": label.get("side")}
    findings = audit(planned(bars(seed), label, trading, prepare=f"{__file__}:prepare"))
    assert [one.text for one in findings if one.severity != "note"] == []


def foreseeing(rows):
    move = rows.groupby("e")["close"].shift(-5) / rows["close"] - 1
    return prepare(rows).assign(later=move.clip(lower=0))


@pytest.mark.parametrize("key", ["when", "side", "width"])
def test_a_labels_column_that_looks_ahead_is_a_leak(key):
    data = {"prepare": f"{__file__}:foreseeing", "features": ["move", "momentum"]}
    (one,) = found("looks_ahead", bars(), BARS | {key: "later"}, **data)
    assert one.features == ("later",)
    assert not found("looks_ahead", bars(), BARS | {key: "later"}, cleared=["later"], **data)


def test_prices_and_flags_are_no_default_features():
    label = BARS | {"when": "crossed", "side": "side"}
    names = planned(prepare(bars()), label).table.features.names
    assert names == ["sector", "move", "momentum", "vol", "side", "jumped"]
    assert "side" in planned(prepare(bars()), label | {"when": "side"}).table.features.names


def jumping(factor):
    frame = prepare(bars())
    frame.loc[(frame["e"] == "C") & (frame["t"] >= "2021-03-01"), "close"] *= factor
    return frame


@pytest.mark.parametrize(
    ("factor", "words"), [(1 / 4, "4-for-1"), (1 / 2, "2-for-1"), (10, "1-for-10 reverse")]
)
def test_a_split_is_named(factor, words):
    frame = jumping(factor)
    given = frame.assign(y=frame["move"].shift(-1).where(frame["e"] != "C"))
    for study in [(frame, RETURN), (frame, RETURN, {"price": "close"}), (given, None, {"price": "close"})]:
        (one,) = found("unadjusted_split", *study)
        assert one.severity == "warning"
        assert f"at 2021-03-01 for 'C', as in a {words} split" in one.text
        assert "Use adjusted prices" in one.text


@pytest.mark.parametrize("factor", [0.7, 0.6, 0.4, 1.6])
def test_a_crash_is_no_split(factor):
    assert not found("unadjusted_split", jumping(factor), RETURN)


def test_counts_that_double_are_no_split():
    frame = prepare(bars()).assign(close=lambda rows: np.random.default_rng(0).poisson(5, len(rows)) + 1)
    assert not found("unadjusted_split", frame, RETURN | {"kind": "direction"})


@pytest.mark.parametrize(("horizon", "severity"), [(1, "warning"), ("1D", "note")])
def test_a_hole_is_named(horizon, severity):
    frame = prepare(bars())
    frame = frame[(frame["e"] != "B") | ~frame["t"].between("2020-06-02", "2021-05-12")]
    (one,) = found("hole", frame, RETURN, horizon=horizon)
    assert one.severity == severity
    assert "between 2020-06-01 and 2021-05-13 for 'B'" in one.text
