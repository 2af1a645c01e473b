"""Gaps that were interpolated before the file was saved, beside honest columns that also run straight."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import backfold
from backfold.audit.auditing import audit
from backfold.audit.straight_lines import on_a_line
from backfold.data.build import prepare_input
from backfold.data.input_sample import sample_input
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.scaffold.request import Request
from backfold.scaffold.starter import write_starter
from backfold.study.loading import load_study
from backfold.study.spec import StudySpec

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
N = 1500
T = pd.Series(np.arange(N))
LEVEL = {"kind": "forward_value", "column": "close"}


def noise(seed):
    return pd.Series(np.random.default_rng(seed).normal(size=N))


def gaps(share=0.15, length=1):
    starts = pd.Series(np.random.default_rng(1).random(N) < share / length)
    return (starts.rolling(length, min_periods=1).max() > 0) & T.between(1, N - 2)


CLOSE = 200 + noise(0).cumsum()
NEAR = 1.3 * CLOSE + 0.1 * noise(2)


def spec(split=None, **data):
    data = {"time": "t", "target": "y", "horizon": 1} | data
    models = {"m": {"estimator": DecisionTreeRegressor()}}
    return StudySpec.checked({"data": data, "models": models, "split": split or {}})


def findings(study, frame=None):
    return [one for one in audit(make_plan(load_inputs(study, frame))) if one.kind == "interpolated"]


def found(columns, **keys):
    frame = pd.DataFrame({"t": T, **columns})
    return [(one.severity, *one.features) for one in findings(spec(**keys), frame)]


def premium(rows):
    return rows.assign(premium=rows["x"] / rows["close"], unrelated=np.sin(rows["t"] ** 2))


@pytest.mark.parametrize(("share", "length"), [(0.05, 1), (0.15, 1), (0.4, 4)])
@pytest.mark.parametrize("decimals", [12, 2, 1])
def test_a_series_near_the_target_leaks_if_interpolated_and_not_if_filled_forwards(share, length, decimals):
    gappy, keys = NEAR.mask(gaps(share, length)), {"label": LEVEL, "features": ["close", "x"]}
    assert found({"close": CLOSE, "x": gappy.interpolate().round(decimals)}, **keys) == [("leak", "x")]
    assert found({"close": CLOSE, "x": gappy.ffill().round(decimals)}, **keys) == []


def test_the_false_skill_becomes_a_leak_with_its_cause_and_fix():
    frame = pd.DataFrame({"t": T, "close": CLOSE, "x": NEAR.mask(gaps(0.4)).interpolate().round(2)})
    keys = {"time": "t", "target": "y", "horizon": 1, "label": LEVEL, "features": ["close", "x"]}
    leaking, cleared = (
        backfold.backtest(frame, Ridge(), **keys, cleared=names, workers=0).summary for names in ([], ["x"])
    )
    assert (leaking["verdict"], cleared["verdict"]) == ("leak_suspected", "skill")
    assert all(word in leaking["audit"][0]["text"] for word in ("'x'", "interpolated", "`ffill`"))


@pytest.mark.parametrize("decimals", [2, 1])
def test_lines_are_found_where_their_first_rows_have_no_label(decimals):
    measured = CLOSE.mask(gaps()).round(decimals)
    assert found({"y": measured.shift(-1), "x": measured.interpolate().round(decimals)}) == [("leak", "x")]
    assert found({"y": measured.shift(-1), "x": measured.ffill()}) == []


def test_a_column_that_prepare_reads_leaks_through_the_features_that_it_reaches():
    columns = {"close": CLOSE, "x": NEAR.mask(gaps()).interpolate().round(2)}
    keys = {"label": LEVEL, "prepare": premium}
    assert found(columns, **keys, features=["premium", "unrelated"]) == [("leak", "premium")]
    assert found(columns, **keys, features=["premium", "unrelated"], cleared=["premium"]) == []
    assert found(columns, **keys, features=["close", "unrelated"]) == []


def test_the_price_behind_a_given_return_leaks():
    def prepare(rows):
        return rows.assign(move=rows["close"].pct_change()).dropna()

    close = CLOSE.mask(gaps()).interpolate().round(2)
    columns = {"close": close, "y": close.pct_change().shift(-1)}
    assert found(columns, prepare=prepare, features=["move"]) == [("leak", "move")]


@pytest.mark.parametrize("options", [{"price": True}, {"label": "forward_value"}])
def test_a_first_study_of_an_interpolated_panel(tmp_path, options):
    days = pd.bdate_range("2015", periods=N // 3)
    frame = pd.DataFrame({"date": np.tile(days, 3), "name": np.repeat(list("abc"), N // 3)})
    frame.assign(close=CLOSE.mask(gaps()).interpolate().round(2)).to_csv(tmp_path / "t.csv", index=False)
    write_starter(Request(str(tmp_path / "t.csv"), tmp_path / "s.yaml", horizon=1, **options))
    leaks = [one.text for one in findings(load_study(tmp_path / "s.yaml")) if one.severity == "leak"]
    assert leaks[0].startswith("'close' looks ahead")
    assert leaks[-1].startswith("The label's column was interpolated")


def test_lines_that_say_nothing_more_of_the_target_get_a_warning():
    x = (50 + noise(3).cumsum()).mask(gaps()).interpolate().round(2)
    assert found({"y": noise(4), "x": x}) == [("warning", "x")]
    assert found({"y": x.diff() + noise(4), "x": x}) == [("warning", "x")]


def test_lines_in_a_sealed_period_are_not_read():
    columns = {"y": CLOSE.diff().shift(-1), "x": NEAR.mask(gaps(0.4) & (T > 1100)).interpolate()}
    assert found(columns) == [("leak", "x")]
    assert found(columns, split={"sealed": "30%"}) == []


def test_trailing_means_of_a_forward_filled_series_are_honest():
    close = (100 * CLOSE).round().mask(gaps(0.5)).ffill()
    means = {f"mean_{rows}": close.rolling(rows).mean() for rows in (2, 7, 60)}
    assert on_a_line(means["mean_7"].to_numpy(), np.zeros(N, int)).any()
    assert found({"close": close, **means}, label=LEVEL, features=["close", *means]) == []


@pytest.mark.parametrize("scale", [1, 4, 30, 300])
def test_honest_readings_do_not_lie_on_lines(scale):
    random, walk = np.random.default_rng(5), scale * CLOSE
    honest = {
        "whole numbers": walk.round(),
        "converted": ((walk.round() - 32) / 1.8).round(2),
        "finer later": walk.round().where(T < N / 2, walk.round(3)),
        "calm and wild": (scale * noise(6) * np.exp(lfilter([0.3], [1, -0.98], noise(7)))).cumsum().round(),
        "counter": random.poisson(scale, N).cumsum(),
        "drift with jumps": (scale * (0.3 + noise(6) * gaps())).cumsum().round(),
        "calendar": pd.bdate_range("2015", periods=N).day_of_year * scale,
        "tide": (30 * scale * np.sin(T / 9)).round(),
        "smooth": (scale * lfilter([0.03], np.poly([0.9] * 3), noise(8))).round(),
    }
    run = np.zeros(N, int)
    assert [name for name, x in honest.items() if on_a_line(np.asarray(x, float), run).any()] == []


def test_a_large_input_is_sampled_in_unbroken_runs_from_end_to_end():
    frame = pd.DataFrame({"t": np.arange(60_000) // 20, "e": np.arange(60_000) % 20, "y": 0.0})
    study = spec(entity="e")
    sample = sample_input(frame, prepare_input(study, frame), study.data)
    assert (len(sample.row), sample.row[0], sample.row[-1]) == (20_000, 0, 59_999)
    assert set(np.diff(sample.row)[np.diff(sample.run) == 0]) == {20}
