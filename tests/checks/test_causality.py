import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import backfold


def prices(entities="a", steps=200):
    random = np.random.default_rng(0)
    days = pd.bdate_range("2020", periods=steps)
    frame = pd.concat(
        [
            pd.DataFrame({"t": days, "e": name, "p": 99 + random.normal(size=steps).cumsum()})
            for name in entities
        ],
        ignore_index=True,
    )
    return frame.assign(gappy=np.where(frame.index % 97 == 50, np.nan, random.normal(size=len(frame))))


def honest(frame):
    price = frame.groupby("e")["p"]
    return frame.assign(
        y=price.shift(-5) - frame["p"],
        change=price.diff(),
        spread=price.transform(lambda p: p.rolling(10).std()),
        filled=frame.groupby("e")["gappy"].ffill(),
        place=frame.groupby("t")["p"].rank(),
        day=frame["t"].dt.day_name(),
    ).drop(columns="gappy")


def careless(frame):
    price = frame.groupby("e")["p"]
    return honest(frame).assign(
        tomorrow=price.shift(-1),
        centred=price.transform(lambda p: p.rolling(5, center=True).mean()),
        scaled=frame["p"] / frame["p"].mean(),
        backfilled=frame.groupby("e")["gappy"].bfill(),
    )


LOOKING_AHEAD = ["backfilled", "centred", "scaled", "tomorrow"]


def findings(frame, prepare, split=None, **data):
    study = {
        "data": {"time": "t", "target": "y", "horizon": 5, "entity": "e", "prepare": prepare} | data,
        "models": {"m": {"estimator": DecisionTreeRegressor()}},
        "split": split or {},
        "checks": ["causality"],
        "store": None,
    }
    found = backfold.Study(study, frame).plan().findings
    return [one for one in found if one.kind in ("looks_ahead", "causality")]


def named(found):
    assert all(one.severity == "leak" for one in found)
    return sorted(name for one in found for name in one.features)


@pytest.mark.parametrize("entities", ["a", "abc"])
@pytest.mark.parametrize("finish", [lambda frame: frame, pd.DataFrame.dropna])
def test_each_feature_that_looks_ahead_is_named(entities, finish):
    frame = prices(entities).sample(frac=1, random_state=0)
    assert findings(frame, lambda rows: finish(honest(rows))) == []
    assert named(findings(frame, lambda rows: finish(careless(rows)))) == LOOKING_AHEAD


def test_rows_that_share_a_time_are_compared_as_a_set():
    keys = {"entity": None, "features": ["change", "spread", "place", "tomorrow"]}
    assert named(findings(prices("ab"), careless, **keys)) == ["tomorrow"]


def test_prepare_may_make_the_time_column():
    frame = prices("ab")

    def timed(make):
        return lambda rows: make(rows.assign(t=pd.to_datetime(rows["text"])).drop(columns="text")).dropna()

    frame = frame.assign(text=frame.pop("t").astype(str))
    assert findings(frame, timed(honest)) == []
    assert {"centred", "scaled", "tomorrow"} <= set(named(findings(frame, timed(careless))))


@pytest.mark.parametrize("label", ["left", "right"])
def test_bars_made_by_prepare_raise_no_false_alarm(label):
    def weekly(frame):
        bars = frame.resample("7D", on="t", label=label)["p"].agg(["last", "max"]).reset_index()
        return bars.assign(y=bars["last"].shift(-1)).dropna()

    assert findings(prices(steps=400), weekly, entity=None, horizon=1) == []


def test_prepare_is_not_rerun_on_the_sealed_period():
    frame, latest = prices(), []

    def noting(rows):
        latest.append(rows["t"].max())
        return careless(rows)

    assert named(findings(frame, noting, {"sealed": 40}, cleared=["scaled"])) == [
        "backfilled",
        "centred",
        "tomorrow",
    ]
    assert max(latest[1:]) == frame["t"][154]


def test_what_could_not_be_checked_is_said():
    def unseeded(frame):
        return honest(frame).assign(dice=np.random.default_rng().random(len(frame)))

    calls = iter([1])

    def only_once(frame):
        next(calls)
        return honest(frame)

    assert [(one.severity, one.features) for one in findings(prices(), unseeded)] == [("warning", ("dice",))]
    assert "failed on every" in findings(prices(), only_once)[0].text


@pytest.mark.parametrize("time", ["t", "day"])
def test_the_order_of_tied_rows_is_no_look_ahead(time):
    def counted(rows):
        rows = rows.assign(t=rows[time])
        return rows.assign(weighted=rows["x"] * rows.groupby("t").cumcount())

    x, y = np.random.default_rng(0).normal(size=(2, 400))
    table = pd.DataFrame({time: np.arange(100).repeat(4), "x": x, "y": y})
    keys = {"time": "t", "target": "y", "horizon": 0, "features": ["weighted"], "prepare": counted}
    result = backfold.backtest(table, DecisionTreeRegressor(), checks=["causality"], workers=0, **keys)
    kinds = {finding["kind"] for finding in result.summary["audit"]}
    assert "ties" in kinds
    assert not kinds & {"looks_ahead", "causality"}
