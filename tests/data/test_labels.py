import numpy as np
import pandas as pd
import pytest

from backfold.data.labels.functions import (
    direction,
    event_within,
    forward_return,
    forward_value,
    triple_barrier,
)
from backfold.errors import InputError
from backfold.study.label import Label

START = pd.Timestamp("2021-01-01", tz="UTC")
ROLES = {"time": "time", "entity": "name"}


def panel(seed):
    """Entities with gaps, different lifetimes and missing prices, in no order."""
    random = np.random.default_rng(seed)
    parts = []
    for name, days in zip("abc", (60, 45, 4), strict=True):
        day = np.flatnonzero(random.random(days) < 0.75)
        price = 100 * np.exp(0.02 * random.standard_normal(len(day)).cumsum())
        price[random.random(len(day)) < 0.08] = np.nan
        parts.append(pd.DataFrame({"day": day, "name": name, "price": price}))
    frame = pd.concat(parts, ignore_index=True).sample(frac=1, random_state=seed)
    return frame.assign(time=START + pd.to_timedelta(frame["day"], unit="D"))


def windows(frame, horizon, column, stop_short=False):
    """For each row: its value, its past, its (day, value) window, and who lasts until the horizon."""
    days = sorted(set(frame["day"]))
    rows = list(zip(frame["name"], frame["day"], frame[column], strict=True))
    for name, day, value in rows:
        own = sorted((d, v) for n, d, v in rows if n == name)
        later = sorted({d for d, _ in own if d > day})
        if isinstance(horizon, int):
            ahead = later + [d for d in days if d > own[-1][0]]
            due = ahead[horizon - 1] if len(ahead) >= horizon else np.inf
        else:
            due = day + int(horizon[:-1])
            due = due if stop_short else next((d for d in later if d >= due), due)
        past = [v for d, v in own if d <= day and not np.isnan(v)]
        yield value, past, [(d, v) for d, v in own if day < d <= due], due, due <= own[-1][0], due <= days[-1]


def assert_labels(made, frame, expected):
    targets, ends = np.array(expected, dtype=float).T
    assert made.index.equals(frame.index)
    np.testing.assert_allclose(made["target"], targets)
    known = ~np.isnan(targets)
    assert known.sum() > 10
    np.testing.assert_array_equal((made["label_end"] - START).dt.days[known], ends[known])
    assert (made["label_end"] >= frame["time"]).all()


pytestmark = pytest.mark.filterwarnings("error")
cases = pytest.mark.parametrize(("seed", "horizon"), list(enumerate([1, 3, 8, 13, "1D", "4D", "17D"])))


@cases
def test_changes_match_a_brute_force(seed, horizon):
    frame = panel(seed)
    pairs = [
        (now, window[-1][1] if lasts else np.nan, due)
        for now, _, window, due, lasts, _ in windows(frame, horizon, "price")
    ]
    for function, keys, rule in [
        (forward_return, {}, lambda a, b: b / a - 1),
        (forward_return, {"log": True}, lambda a, b: np.log(b / a)),
        (forward_value, {}, lambda a, b: b),
        (direction, {}, lambda a, b: (b > a) + 0 * a * b),
        (direction, {"threshold": 0.01}, lambda a, b: (b > 1.01 * a) + 0 * a * b),
    ]:
        made = function(frame, "price", horizon=horizon, **ROLES, **keys)
        assert_labels(made, frame, [(rule(now, later), due) for now, later, due in pairs])


@cases
def test_events_match_a_brute_force(seed, horizon):
    frame = panel(seed)
    frame = pd.concat([frame, frame.head(15)])
    frame["alarm"] = np.random.default_rng(seed).choice([0, 1, np.nan], len(frame), p=[0.87, 0.1, 0.03])
    expected = []
    for _, _, window, due, lasts, table_lasts in windows(frame, horizon, "alarm", stop_short=True):
        seen = [value for _, value in window]
        quiet = lasts and all(value == 0 for value in seen)
        expected.append((1 if 1 in seen and table_lasts else 0 if quiet else np.nan, due))
    assert_labels(event_within(frame, "alarm", horizon=horizon, **ROLES), frame, expected)


@cases
@pytest.mark.parametrize(
    "keys",
    [
        {"upper": 0.03, "lower": 0.02},
        {"lower": 0.04},
        {"upper": 2, "lower": 1, "volatility": 4, "at_horizon": "sign"},
    ],
)
def test_barriers_match_a_brute_force(seed, horizon, keys):
    frame, expected = panel(seed), []
    for now, past, window, due, lasts, table_lasts in windows(frame, horizon, "price"):
        scale = 1
        if "volatility" in keys:
            scale = np.std(np.diff(past[-5:]) / past[-5:-1], ddof=1) if len(past) >= 5 else np.nan
        label = (np.nan, due)
        if lasts and not np.isnan(window[-1][1]):
            label = ((1 if window[-1][1] > now else -1) if "at_horizon" in keys else 0, due)
        for day, price in reversed(window):
            if price / now - 1 >= keys.get("upper", np.inf) * scale:
                label = (1, day)
            if price / now - 1 <= -keys["lower"] * scale:
                label = (-1, day)
        expected.append(label if table_lasts and not np.isnan(now * scale) else (np.nan, due))
    assert_labels(triple_barrier(frame, "price", horizon=horizon, **ROLES, **keys), frame, expected)


def test_barriers_on_a_long_series():
    price = np.exp(0.01 * np.random.default_rng(0).standard_normal(70_000).cumsum())
    frame = pd.DataFrame({"t": np.arange(len(price)), "price": price})
    made = triple_barrier(frame, "price", time="t", horizon=21, upper=0.03, lower=0.03)[:-21]
    paths = np.lib.stride_tricks.sliding_window_view(price, 22)
    touched = np.abs(paths / paths[:, :1] - 1) >= 0.03
    np.testing.assert_array_equal(
        made["label_end"] - made.index, np.where(touched.any(1), touched.argmax(1), 21)
    )


def test_a_price_on_the_barrier_touches_it():
    frame = pd.DataFrame({"t": [0, 1], "price": [100, 110]})
    assert triple_barrier(frame, "price", time="t", horizon=1, upper=0.1)["target"][0] == 1


def test_the_last_rows_never_become_class_zero():
    prices = pd.DataFrame({"price": np.arange(1.0, 11)}, pd.date_range("2021", periods=10, name="day"))
    target = direction(prices, "price", time="day", horizon=3)["target"]
    np.testing.assert_array_equal(target, [1] * 7 + [np.nan] * 3)


@pytest.mark.parametrize(
    ("time", "price", "horizon", "message"),
    [
        ([1, 1], [1, 2], 1, "share the time 1"),
        ([1, 2], [1, 0], 1, "above 0"),
        ([1, 2], ["a", "b"], 1, "must hold numbers"),
        ([1, None], [1, 2], 1, "'t' is empty in 1 rows"),
        ([1, 2], [1, 2], 0, "horizon"),
        ([1, 2], [1, 2], "1D", "duration"),
    ],
)
def test_bad_tables(time, price, horizon, message):
    with pytest.raises(InputError, match=message):
        forward_return(pd.DataFrame({"t": time, "p": price}), "p", time="t", horizon=horizon)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"kind": "event", "log": True}, "no effect"), ({"kind": "triple_barrier"}, "upper")],
)
def test_bad_sections(keys, message):
    with pytest.raises(InputError, match=message):
        Label.checked({"column": "p", **keys})
