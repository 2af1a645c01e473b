from functools import partial

import numpy as np
import pandas as pd
import pytest

from backfold.data.build import prepare_input
from backfold.data.labels.functions import (
    direction,
    event_within,
    forward_return,
    forward_value,
    triple_barrier,
)
from backfold.data.labels.labelling import label_rows
from backfold.errors import InputError
from backfold.study.label import Label
from backfold.study.spec import StudySpec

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


def endings(frame):
    """For each entity that is written off: its last price, the day of that, and the day of the write-off."""
    days, priced, ended = sorted(set(frame["day"])), frame.dropna(subset="price").sort_values("day"), {}
    for name, own in priced.groupby("name"):
        steps = [days.index(day) for day in own["day"]]
        allowed = max(5, 2 * max(np.diff(steps) - 1, default=0))
        later = [day for day in days[steps[-1] + 1 :] if day <= priced["day"].max()]
        if len(later) > allowed:
            ended[name] = own["price"].iloc[-1], own["day"].iloc[-1], later[allowed]
    return ended


def outcomes(frame, horizon):
    """For each row: its price, its past, its window, the price that its return runs to, and its end."""
    ended = endings(frame)
    for name, (now, past, window, due, lasts, table_lasts) in zip(
        frame["name"], windows(frame, horizon, "price"), strict=True
    ):
        later = window[-1][1] if lasts else np.nan
        if name in ended and due > ended[name][1] and table_lasts:
            later, due = ended[name][0], max(due, ended[name][2])
        yield now, past, window, later, due, table_lasts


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
    pairs = [(now, later, due) for now, _, _, later, due, _ in outcomes(frame, horizon)]
    for function, keys, rule in [
        (forward_return, {}, lambda a, b: b / a - 1),
        (forward_return, {"log": True}, lambda a, b: np.log(b / a)),
        (direction, {}, lambda a, b: (b > a) + 0 * a * b),
        (direction, {"threshold": 0.01}, lambda a, b: (b > 1.01 * a) + 0 * a * b),
    ]:
        made = function(frame, "price", horizon=horizon, **ROLES, **keys)
        assert_labels(made, frame, [(rule(now, later), due) for now, later, due in pairs])
    values = [
        (one[-1][1] if lasts else np.nan, due)
        for _, _, one, due, lasts, _ in windows(frame, horizon, "price")
    ]
    assert_labels(forward_value(frame, "price", horizon=horizon, **ROLES), frame, values)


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
    for now, past, window, later, due, table_lasts in outcomes(frame, horizon):
        scale = 1
        if "volatility" in keys:
            scale = np.std(np.diff(past[-5:]) / past[-5:-1], ddof=1) if len(past) >= 5 else np.nan
        label = (np.nan, due)
        if not np.isnan(later):
            label = ((1 if later > now else -1) if "at_horizon" in keys else 0, due)
        for day, price in reversed(window):
            if price / now - 1 >= keys.get("upper", np.inf) * scale:
                label = (1, day)
            if price / now - 1 <= -keys["lower"] * scale:
                label = (-1, day)
        expected.append(label if table_lasts and not np.isnan(now * scale) else (np.nan, due))
    assert_labels(triple_barrier(frame, "price", horizon=horizon, **ROLES, **keys), frame, expected)


def with_bars(frame, seed):
    random, size = np.random.default_rng(seed), len(frame)
    opening = frame["price"] * np.exp(random.normal(0, 0.015, size))
    return frame.assign(
        open=opening,
        high=np.maximum(opening, frame["price"]) * (1 + random.exponential(0.01, size)),
        low=np.minimum(opening, frame["price"]) * (1 - random.exponential(0.01, size)),
        width=random.choice([0.005, 0.01, 0.03, 0, np.nan], size, p=[0.3, 0.3, 0.3, 0.05, 0.05]),
        side=random.choice([2, -0.5, 0, np.nan], size, p=[0.45, 0.45, 0.05, 0.05]),
        when=random.random(size) < 0.8,
        group=random.choice(["x", "y", None], size, p=[0.8, 0.15, 0.05]),
        member=random.random(size) < 0.9,
    )


def first_touch(row, bars, keys):
    """The day, the label for a long position (0 for both barriers), the fill and the close; or None."""
    short = "side" in keys and row.side < 0
    top, bottom = (row.price * (1 + one * row.width) for one in ((1, -2) if short else (2, -1)))
    for bar in bars if row.width > 0 else ():
        if "open" in keys and (bar.open >= top or bar.open <= bottom):
            return bar.day, 1 if bar.open >= top else -1, bar.open, bar.price
        if bar.high >= top and bar.low <= bottom:
            return bar.day, 0, row.price, bar.price
        if bar.high >= top:
            return bar.day, 1, max(top, bar.low), bar.price
        if bar.low <= bottom:
            return bar.day, -1, min(bottom, bar.high), bar.price
    return None


def labelled_rows(frame, horizon, label, price="price", **trading):
    data = {"time": "time", "entity": "name", "target": "y", "horizon": horizon, "label": label}
    study = StudySpec.checked(
        {"data": data, "models": {"m": {"column": "day"}}, "trading": {"price": price, **trading}}
    )
    rows = prepare_input(study, frame)
    return label_rows(study, rows, study.data.label.read_columns | study.trading.read_columns), rows.row


BARS = {"upper": 2, "lower": 1, "width": "width", "high": "high", "low": "low", "when": "when"}
BARRIER = {"kind": "triple_barrier", "column": "price"}


@cases
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"open": "open", "at_horizon": "sign"},
        {"side": "side"},
        {"side": "side", "open": "open", "at_horizon": "sign"},
    ],
)
def test_bars_sides_and_exits_match_a_brute_force(seed, horizon, keys):
    frame, labels, exits = with_bars(panel(seed), seed), [], []
    bar = {(row.name, row.day): row for row in frame.itertuples()}
    for row, (now, _, window, later, end, table_lasts), (*_, due, lasts, _) in zip(
        frame.itertuples(), outcomes(frame, horizon), windows(frame, horizon, "price"), strict=True
    ):
        side = np.sign(row.side) if "side" in keys else 1
        touch = first_touch(row, [bar[row.name, day] for day, _ in window], keys)
        end, first, fill, later = touch or (end, 0, np.nan, later)
        label = first * side or ((1 if side * (later - now) > 0 else -1) if "at_horizon" in keys else 0)
        if "side" in keys:
            label = label > 0 and not (touch and not first)
        event = row.when and row.width > 0 and abs(side * now) > 0
        labels.append((label if event and table_lasts and not np.isnan(later) else np.nan, end))
        exits.append((end if touch else due if lasts else np.inf, fill, event))
    assert_labels(triple_barrier(frame, "price", horizon=horizon, **ROLES, **BARS, **keys), frame, labels)
    made, row = labelled_rows(frame, horizon, BARRIER | BARS | keys, side=keys.get("side"))
    days, fills, events = np.array(exits, float)[row].T
    within = np.isfinite(days)
    np.testing.assert_array_equal(made.exits["time"] <= made.timeline.steps[-1], within)
    np.testing.assert_array_equal(
        (made.timeline.clock.times(made.exits["time"][within]) - START).days, days[within]
    )
    np.testing.assert_allclose(made.exits["price"], fills)
    np.testing.assert_array_equal(made.events, events)


@cases
def test_later_rows_change_no_exit_event_or_label_that_has_ended(seed, horizon):
    frame = with_bars(panel(seed), seed).sort_values(["day", "name"])
    relative = {"kind": "forward_return", "column": "price", "relative_to": "cross_section"}
    for label in (BARRIER | BARS, relative):
        whole, _ = labelled_rows(frame, horizon, label)
        for day in (20, 35, 50):
            part, _ = labelled_rows(frame[frame["day"] <= day], horizon, label)
            count, cut = len(part.target), part.timeline.steps[-1]
            np.testing.assert_array_equal(part.events, whole.events[:count])
            if whole.exits is not None:
                ours, theirs = (one.exits[one.exits["time"] <= cut] for one in (part, whole))
                pd.testing.assert_frame_equal(ours, theirs)
            both = part.target.notna() & whole.target[:count].notna() & (whole.timeline.end[:count] <= cut)
            np.testing.assert_allclose(part.target[both], whole.target[:count][both])


def test_another_price_than_the_labels_has_no_fill():
    made, _ = labelled_rows(with_bars(panel(0), 0), 3, BARRIER | BARS, price="open")
    assert made.exits["price"].isna().all()


@cases
@pytest.mark.parametrize("relative_to", ["cross_section", "group"])
def test_relative_returns_match_a_brute_force(seed, horizon, relative_to):
    frame = with_bars(
        pd.concat([panel(seed), panel(seed + 50).replace({"a": "d", "b": "e", "c": "f"})]), seed
    )
    frame = frame.reset_index(drop=True).assign(cross_section=0)
    priced, peers = frame.dropna(subset="price"), {}
    for row, (now, _, _, later, end, _) in zip(frame.itertuples(), outcomes(frame, horizon), strict=True):
        group = getattr(row, relative_to)
        if row.member and pd.notna(group) and pd.notna(now):
            if np.isnan(later):
                # Only its next price shows that it has not ended.
                end = priced["day"][(priced["name"] == row.name) & (priced["day"] >= end)].min()
            peers.setdefault((row.day, group), {})[row.Index] = later / now - 1, end
    expected = np.full((len(frame), 2), np.nan)
    for section in peers.values():
        returns, ends = np.array(list(section.values())).T
        if np.isfinite(returns).sum() > 1 and np.isfinite(ends).all():
            expected[list(section)] = [(one - np.nanmean(returns), ends.max()) for one in returns]
    expected[~frame["when"], 0] = np.nan
    keys = {"horizon": horizon, "relative_to": relative_to, "universe": "member", "when": "when", **ROLES}
    assert_labels(forward_return(frame, "price", **keys), frame, expected)
    expected[:, 0] = (expected[:, 0] * np.sign(frame["side"]) > 1e-12) + 0 * expected[:, 0]
    expected[~(frame["side"].abs() > 0), 0] = np.nan
    assert_labels(direction(frame, "price", side="side", **keys), frame, expected)


def falling(days, empty_rows=0):
    own = [100, 50, 20, 10] + [np.nan] * empty_rows
    parts = {"B": pd.Series(own), "A": pd.Series(100.0, range(days))}
    return pd.concat(parts, names=["name", "time"]).rename("price").reset_index()


@pytest.mark.parametrize("empty_rows", [0, 2, 16])
def test_a_return_runs_to_the_last_price_and_ends_with_the_write_off(empty_rows):
    made = forward_return(falling(20, empty_rows), "price", horizon=2, **ROLES)
    np.testing.assert_allclose(made["target"][:4], [-0.8, -0.8, -0.5, 0])
    assert made["label_end"][:4].tolist() == [2, 3, 9, 9]


def test_an_entity_has_not_ended_until_others_have_had_prices_for_long_enough():
    waiting = falling(20, 16).assign(price=lambda rows: rows["price"].where(rows["time"] < 9))
    for frame in (falling(9), waiting):
        assert forward_return(frame, "price", horizon=2, **ROLES)["target"][2:4].isna().all()


@pytest.mark.parametrize(("closed", "labelled"), [(3, True), (11, True), (346, False)])
@pytest.mark.parametrize("function", [forward_return, forward_value, partial(triple_barrier, upper=0.1)])
def test_a_duration_does_not_reach_across_a_hole(closed, labelled, function):
    days = np.r_[np.arange(30), 29 + closed + np.arange(30)]
    frame = pd.DataFrame({"t": START + pd.to_timedelta(days, "D"), "price": np.repeat([100, 149], 30)})
    made = function(frame, "price", time="t", horizon="1D")
    assert np.flatnonzero(made["target"].isna()).tolist() == [29] * (not labelled) + [59]
    assert function(frame, "price", time="t", horizon=1)["label_end"][29] == frame["t"][30]


def test_monthly_rows_have_no_holes():
    frame = pd.DataFrame({"t": pd.date_range("2020", periods=12, freq="MS"), "price": 1.0})
    assert forward_return(frame, "price", time="t", horizon="1D")["target"].count() == 11


def test_when_keeps_the_horizon_in_all_rows():
    frame = with_bars(panel(0), 0)
    for function in (forward_return, forward_value, direction, event_within):
        every, some = (function(frame, "price", horizon=3, when=when, **ROLES) for when in (None, "when"))
        pd.testing.assert_frame_equal(some, every.assign(target=every["target"].where(frame["when"])))


@pytest.mark.parametrize(
    ("label", "changed", "message"),
    [
        (
            BARRIER | BARS,
            {"high": lambda rows: rows["high"] * 4, "low": lambda rows: rows["low"] * 4},
            "alike",
        ),
        (BARRIER | BARS, {"width": -1}, "negative"),
        (BARRIER | BARS, {"when": False}, "marks no row"),
        (BARRIER | BARS, {"when": "yes"}, "`when` column 'when' must hold numbers"),
        (BARRIER | BARS | {"side": "side"}, {}, "trading.side: side"),
        (BARRIER | BARS | {"volatility": 5}, {}, "not both"),
        (BARRIER | BARS | {"low": None}, {}, "both `high` and `low`"),
        ({"kind": "direction", "column": "price", "relative_to": "name"}, {}, "no two entities"),
    ],
)
def test_bad_columns(label, changed, message):
    with pytest.raises(InputError, match=message):
        labelled_rows(with_bars(panel(0), 0).assign(**changed), 3, label)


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
