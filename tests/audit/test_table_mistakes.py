"""Mistakes that lie in the table itself, each beside honest tables that are like it."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import backfold
from backfold.audit.auditing import audit
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.study.spec import StudySpec

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
N = 1500
T = pd.Series(np.arange(N))


def noise(seed, rows=N):
    return pd.Series(np.random.default_rng(seed).normal(size=rows))


def persistent(seed, rho):
    return pd.Series(lfilter([1], [1, -rho], noise(seed)))


def table(y=None, **features):
    frame = pd.DataFrame({"t": T, "u": noise(98), "v": noise(99), **features})
    return frame if y is None else frame.assign(y=y)


def planned(frame, split=None, trading=None, **data):
    kind = data.get("label", {}).get("kind")
    classes = kind == "direction" if kind else frame["y"].dtype.kind != "f"
    study = {
        "data": {"time": "t", "target": "y"} | ({} if "label_end" in data else {"horizon": 0}) | data,
        "models": {"m": {"estimator": (DecisionTreeClassifier if classes else DecisionTreeRegressor)()}},
        "split": split or {},
        "trading": trading,
    }
    return make_plan(load_inputs(StudySpec.checked(study), frame))


def leaks(frame, **keys):
    found = [one for one in audit(planned(frame, **keys)) if one.severity == "leak"]
    assert all("`data.cleared`" in one.text for one in found)
    return [(one.kind, *one.features) for one in found]


A, B = noise(1), noise(2)
SALES = 100 + 10 * np.sin(T * 2 * np.pi / 7) + 5 * persistent(3, 0.6)
COUNTS = pd.Series(np.random.default_rng(4).poisson(SALES / 20), dtype=float)
RETURN = 0.01 * noise(5)
PRICE = 50 * np.exp(RETURN.cumsum())
FRAUD = noise(6) + A > 1.9
GROUP = pd.Series(np.random.default_rng(7).integers(0, 150, N))
PLAIN = 100 + 5 * A

OF_THE_PAST = {
    "mean": lambda y: y.rolling(7).mean(),
    "rounded total": lambda y: y.rolling(28).sum().round(2),
    "long mean": lambda y: y.rolling(168).mean(),
    "deviation": lambda y: y.rolling(14).std(),
    "exponential": lambda y: y.ewm(span=20).mean(),
    "expanding": lambda y: y.expanding().mean(),
}


@pytest.mark.parametrize("y", [SALES, COUNTS, FRAUD], ids=["sales", "counts", "classes"])
@pytest.mark.parametrize("window", OF_THE_PAST)
def test_a_window_of_the_target_must_be_shifted(y, window):
    x = OF_THE_PAST[window](y.astype(float))
    assert leaks(table(y, x=x)) == [("later_values", "x")]
    assert leaks(table(y, x=x), cleared=["x"]) == []
    assert leaks(table(y, x=x.shift())) == []


@pytest.mark.parametrize(
    ("x", "kind"),
    [
        (SALES.rolling(5, center=True).mean(), "later_values"),
        (SALES.rolling(9, center=True).median(), "later_values"),
        (SALES.rolling(9, center=True).max(), "later_values"),
        (SALES.shift(-100), "later_values"),
        (SALES.where(B < 1.3).bfill(), "later_values"),
        (SALES.shift(-2), "later_values"),
        (SALES.where(T % 10 == 0).bfill(), "later_values"),
        (SALES.groupby(T // 30).transform("mean"), "group_statistic"),
        (SALES.groupby(T // 10).transform("sum"), "group_statistic"),
        (SALES.groupby(GROUP).transform("mean"), "group_statistic"),
        (SALES.shift(-3).groupby(GROUP).transform("mean"), "group_statistic"),
        (SALES.where(T % 5 == 0).interpolate(), "interpolated"),
        (SALES.rolling(121, center=True).mean(), "later_values"),
        (SALES.where(T % 5 == 0).ffill().rolling(9).mean(), None),
        (SALES, None),
        (SALES.rolling(9).median(), None),
        (SALES.rolling(200).max(), None),
        (SALES.where(T % 10 == 0).ffill(), None),
        (SALES.groupby(T // 30).transform("mean").shift(30), None),
        (SALES.groupby(GROUP).transform(lambda y: y.expanding().mean()), None),
        (SALES.shift(-3) + 2 * B, None),
    ],
)
def test_columns_made_from_later_values_of_a_shifted_target(x, kind):
    assert leaks(table(SALES.shift(-3), x=x), horizon=3) == [(kind, "x")] * bool(kind)


@pytest.mark.parametrize(
    ("horizon", "lag", "leaking"), [(5, 1, True), (5, 4, True), (5, 5, False), ("7D", 5, False)]
)
def test_a_lag_of_a_label_must_reach_past_its_horizon(horizon, lag, leaking):
    y = PRICE.shift(-5) / PRICE - 1
    frame = table(y, x=y.shift(lag)).assign(t=pd.bdate_range("2015", periods=N))
    assert leaks(frame, horizon=horizon) == [("later_values", "x")] * leaking


@pytest.mark.parametrize("y", [PLAIN, FRAUD], ids=["values", "classes"])
def test_smoothed_and_leave_one_out_target_encodings(y):
    groups = y.astype(float).groupby(GROUP % 50)
    total, count = groups.transform("sum"), groups.transform("count")
    frame = table(
        y,
        shop="shop " + (GROUP % 50).astype(str),
        smoothed=(total + 10 * y.mean()) / (count + 10),
        others=(total - y) / (count - 1),
        earlier=groups.transform(lambda y: y.shift().expanding().mean()),
    )
    assert leaks(frame) == [("group_statistic", "smoothed"), ("group_statistic", "others")]


def test_the_price_behind_a_given_target_is_found_among_the_features():
    frame = table(PRICE.shift(-20) > PRICE, close=PRICE)[:-20]
    assert (leaks(frame, horizon=1), leaks(frame, horizon=20)) == ([("long_labels",)], [])
    centred = PRICE.rolling(5, center=True)
    assert leaks(frame.assign(z=(PRICE - centred.mean()) / PRICE), horizon=20) == [("later_values", "z")]


def test_windows_and_means_in_a_panel():
    frame = table(PLAIN * (1 + T % 30), e=T % 30).assign(t=T // 30)
    by_shop = frame.groupby("e")["y"]
    frame = frame.assign(
        unshifted=by_shop.transform(lambda y: y.rolling(4).mean()),
        shifted=by_shop.transform(lambda y: y.shift().rolling(4).mean()),
        shop=by_shop.transform("mean"),
        size=100.0 * (1 + frame["e"]),
        today=frame.groupby("t")["y"].transform("mean"),
        yesterday=by_shop.shift().groupby(frame["t"]).transform("mean"),
    )
    assert {name for _, name in leaks(frame, entity="e")} == {"unshifted", "shop", "today"}


@pytest.mark.parametrize("kind", ["forward_return", "direction"])
@pytest.mark.parametrize(
    ("x", "found"),
    [
        (PRICE.rolling(11, center=True).mean(), "later_values"),
        (PRICE.rolling(11, center=True).mean() / PRICE - 1, "later_values"),
        (RETURN.shift(-1) + 0.01 * A, "known_move"),
        (RETURN.rolling(20, center=True).std(), "later_values"),
        (RETURN.rolling(20).std(), None),
        (PRICE.rolling(11).mean() / PRICE - 1, None),
        (RETURN.shift(-1) + 0.03 * A, None),
        (RETURN, None),
        (PRICE, None),
    ],
)
def test_columns_that_know_later_prices(kind, x, found):
    frame = table(x=x, close=PRICE)
    assert leaks(frame, horizon=5, label={"kind": kind, "column": "close"}) == [(found, "x")] * bool(found)


def test_a_good_forecast_of_demand_is_no_known_move():
    frame = table(x=SALES.shift(-1) - SALES + 4 * A, sales=SALES)
    assert leaks(frame, horizon=1, label={"kind": "direction", "column": "sales"}) == []


@pytest.mark.parametrize(
    ("price", "leaking"),
    [
        (PRICE * (1 + 0.01 * np.sign(A)), True),
        (PRICE.ewm(alpha=0.5).mean(), True),
        (PRICE.where(A > 0).ffill().bfill(), True),
        (PRICE, False),
    ],
)
def test_trading_at_once_needs_a_price_that_can_be_traded(price, leaking):
    frame = table(price.shift(-1) / price - 1, close=price)
    found = [
        ("untradable_price",)
        in leaks(frame, horizon=1, trading={"price": "close", "lag": lag}, cleared=names)
        for lag, names in [(0, []), (1, []), (0, ["close"])]
    ]
    assert found == [leaking, False, False]


@pytest.mark.parametrize(
    ("x", "leaking"),
    [
        (B.where(FRAUD), True),
        (B.where(FRAUD & (B > 0)), True),
        (B.mask(FRAUD & (B > 0)), True),
        (B.abs().where(FRAUD & (B > -0.5), 0), True),
        (np.where(FRAUD & (B > -0.5), "disputed", np.where(A > 0, "paid", "sent")), True),
        (B.where(A > 1), False),
        (B.where(~FRAUD & (B > 1)), False),
        (np.where(A > 1.5, "abroad", "home"), False),
        ("shop " + GROUP.astype(str), False),
    ],
)
def test_columns_that_are_filled_in_after_the_event(x, leaking):
    assert leaks(table(FRAUD, x=x)) == [("recorded_afterwards", "x")] * leaking


@pytest.mark.parametrize(
    ("y", "steps"),
    [
        (A.rolling(10).mean().bfill(), 10),
        (A.rolling(10).max().bfill(), 10),
        ((A > 2.1).rolling(12).max() > 0, 12),
        (SALES, None),
        (COUNTS, None),
        (SALES.where(T % 5 == 0).ffill(), None),
        (persistent(1, 0.97) > 2, None),
        (T % 7 < 3, None),
    ],
)
def test_an_understated_horizon_is_a_leak(y, steps):
    assert leaks(table(y), horizon=1) == [("long_labels",)] * bool(steps)
    assert leaks(table(y), horizon=1, cleared=["y"]) == leaks(table(y), horizon=steps or 1) == []


def test_an_interpolated_target_is_a_leak():
    assert ("interpolated",) in leaks(table(SALES.where(T % 4 == 0).interpolate()), horizon=1)
    for honest in (SALES.round(), (100 + A.cumsum()).round(1), T * 0.1):
        assert leaks(table(honest), horizon=1) == []


def test_copies_leak_if_they_cross_folds_or_change_the_mix_of_classes():
    frame = table(FRAUD)
    copies = frame[FRAUD].sample(400, replace=True, random_state=0)
    for extra in (copies, copies.assign(t=np.arange(400) * 3)):
        assert ("duplicates",) in leaks(pd.concat([frame, extra]))
        assert leaks(pd.concat([frame, extra]), cleared=["y"]) == []
    assert leaks(pd.concat([frame, frame[::5]])) == []
    static = {f"x{i}": noise(i).to_numpy()[GROUP] for i in range(6)}
    assert leaks(table(FRAUD, **static), features=list(static)) == []


def test_a_counter_leaks_where_it_can_interpolate_a_wandering_level():
    walk, trend = table(A.cumsum(), n=T), table(0.01 * T + A, n=T)
    assert leaks(walk) == [("counter", "n")]
    assert leaks(walk, split={"scheme": "expanding"}) == leaks(walk, cleared=["n"]) == leaks(trend) == []
    assert leaks(walk.assign(last=walk["y"].shift())) == []


def payments(seed=0, days=400, a_day=30):
    random = np.random.default_rng(seed)
    time = pd.date_range("2022", periods=days).repeat(a_day)
    x = random.normal(size=len(time))
    fraud = random.random(len(x)) < 1 / (1 + np.exp(3.4 - x))
    return pd.DataFrame({"t": time, "x": x, "y": fraud.astype(int), "e": np.arange(len(x)) % a_day})


def days(counts):
    return pd.to_timedelta(counts, "D")


@pytest.mark.parametrize("keys", [{"horizon": "30D"}, {"horizon": 30}, {"horizon": 30, "entity": "e"}, {}])
@pytest.mark.parametrize("reported", ["at the end", "over time"])
@pytest.mark.parametrize("values", [(0, 1), ("fine", "fraud"), (0.0, 12.5)])
def test_labels_that_had_not_ended_are_left_out_and_known_ones_kept(keys, reported, values):
    frame = payments().assign(end=lambda frame: frame["t"] + days(30))
    keys = {"features": ["x"]} | (keys or {"label_end": "end"})
    delay = 30 if reported == "at the end" else np.random.default_rng(1).integers(1, 31, len(frame))
    seen = frame["y"] * (frame["t"] + days(delay) <= frame["t"].max())
    unfinished, known = (planned(frame.assign(y=np.take(values, y)), **keys) for y in (seen, frame["y"]))
    assert (len(unfinished.table), len(known.table)) == (370 * 30, 400 * 30)
    named = [
        [one.text[:12] for one in audit(plan) if one.kind == "immature_labels"]
        for plan in (unfinished, known)
    ]
    assert named == [["The last 900"], []]


@pytest.mark.parametrize("keys", [{"horizon": "30D"}, {"label_end": "end"}])
def test_last_rows_where_only_the_events_are_labelled_are_left_out(keys):
    frame = payments()
    frame["end"] = frame["t"] + days(np.where(frame["y"], 2, 30))
    frame["y"] = frame["y"].where(frame["end"] <= frame["t"].max())
    assert len(planned(frame, features=["x"], **keys).table) == 370 * 30


def test_rows_that_were_dropped_do_not_make_a_fair_lag_look_short():
    frame = table(SALES.shift(-7), now=SALES, high=SALES.rolling(9).max(), held=SALES.where(B > 0).ffill())
    assert leaks(frame[A < 1.3], horizon=7) == []


def test_the_highest_count_and_the_rate_so_far_must_wait_for_the_horizon():
    frame = table(COUNTS, high=COUNTS.rolling(7).max().shift(), rate=COUNTS.expanding().mean().shift())
    assert leaks(frame, horizon=1) == []
    assert leaks(frame, horizon=4) == [("later_values", "high"), ("later_values", "rate")]


@pytest.mark.parametrize(("centred", "kinds"), [(True, ["later_values"]), (False, [])])
def test_a_column_of_predictions_is_audited_where_there_is_no_feature(centred, kinds):
    frame = table(SALES.shift(-1), forecast=SALES.rolling(5, center=centred, min_periods=1).mean())
    study = {"data": {"time": "t", "target": "y", "horizon": 1}, "models": {"m": {"column": "forecast"}}}
    assert [one.kind for one in audit(make_plan(load_inputs(StudySpec.checked(study), frame)))] == kinds


def test_the_mean_of_the_known_labels_of_tied_rows_is_fair():
    frame = table(FRAUD).assign(t=T // 5)
    frame["rate"] = frame["y"].groupby(frame["t"]).transform("mean").shift(5)
    assert leaks(frame, horizon=1) == []


def test_a_total_that_is_cut_short_is_left_out():
    total = SALES[::-1].rolling(30, min_periods=1).sum()[::-1].shift(-1, fill_value=0)
    assert len(planned(table(total), horizon=30).table) == N - 30
    assert len(planned(table(total)[:-30], horizon=30).table) == N - 30


def test_immature_labels_give_the_scores_of_empty_ones():
    frame = payments().drop(columns="e")
    late = frame["t"] > frame["t"].max() - days(30)
    keys = {"time": "t", "target": "y", "horizon": "30D", "workers": 0, "checks": []}
    filled, empty = (
        backfold.backtest(frame.assign(y=frame["y"].mask(late, value)), LogisticRegression(), **keys).summary
        for value in (0, np.nan)
    )
    assert (filled["headline"], filled["decay"]) == (empty["headline"], empty["decay"])


@pytest.mark.parametrize("split", [{}, {"scheme": "expanding"}])
def test_outcomes_that_are_confirmed_early_are_named(split):
    frame = payments()
    early, alike = np.where(frame["y"], 5, 90), np.random.default_rng(0).integers(5, 90, len(frame))
    found = [
        [one.kind for one in audit(plan) if "`data.horizon`" in one.text]
        for delay in (early, alike)
        for plan in [planned(frame.assign(end=frame["t"] + days(delay)), split, label_end="end")]
    ]
    assert found == [["early_outcomes"], []]


def test_the_label_of_a_season_earlier_is_no_leak_however_strong_the_season():
    random = np.random.default_rng(0)
    sales = pd.Series(
        (np.array([5, 4, 4, 5, 6, 8, 3]) * 100 + random.normal(0, 4, (130, 7)).cumsum(0)).ravel()
    )
    table = pd.DataFrame({"t": range(910), "week_before": sales.shift(6), "y": sales.shift(-1)}).iloc[6:]
    study = {"data": {"time": "t", "target": "y", "horizon": 1}, "models": {"m": {"estimator": Ridge()}}}
    found = backfold.Study(study | {"store": None}, table).plan().findings
    assert [one.text for one in found if one.severity == "leak"] == []


def test_a_target_that_only_rises_is_given_by_its_own_value_and_not_by_its_last():
    level = (6 + noise(1)).cumsum()
    assert leaks(table(level.shift(-1), x=level), split={"scheme": "expanding"}, horizon=1) == []
    found = leaks(table(level.shift(-1), x=2 * level.shift(-1)), split={"scheme": "expanding"}, horizon=1)
    assert ("gives_target", "x") in found


def test_only_a_window_of_labels_is_told_to_lag():
    centred = SALES.rolling(5, center=True).mean()
    made = planned(
        table(sales=SALES, x=centred), horizon=3, label={"kind": "forward_value", "column": "sales"}
    )
    given = planned(table(SALES.shift(-3), x=centred), horizon=3)
    texts = [next(one.text for one in audit(plan) if one.kind == "later_values") for plan in (made, given)]
    assert ["lagged by at least" in text for text in texts] == [False, True]


def test_a_trailing_mean_of_rounded_values_is_no_interpolation():
    level = (10 * np.sin(T / 8) + 0.3 * noise(1)).round(1)
    smooth = level.rolling(52, min_periods=1).mean() - level
    filled = persistent(2, 0.9).round(1).where(T % 4 == 0).interpolate()
    found = audit(planned(table(noise(3), smooth=smooth, filled=filled), horizon=1))
    assert [one.features for one in found if one.kind == "interpolated"] == [("filled",)]
