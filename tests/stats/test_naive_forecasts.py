"""Each built-in baseline's saved forecasts, against a slow calculation row by row."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import backfold as bf

WINDOW = 4
DAYS = pd.date_range("2021-01-04", periods=60)
HOURS = pd.date_range("2021-03-25", periods=130, freq="h", tz="Europe/Paris")


class Case(NamedTuple):
    times: pd.Index
    keys: dict
    season: object
    phase: object
    """What times a whole number of seasons apart have in common; by default, in steps."""
    ends: object = None
    """Of times, for a horizon that is a duration."""


def weekday(time):
    return time.day_of_week


def hour(time):
    return time.hour


def same_hour_tomorrow(time):
    return (time.tz_localize(None) + pd.Timedelta(days=1)).tz_localize(time.tz, True, "shift_forward")


CASES = {
    "one step": Case(DAYS, {"horizon": 1}, "1W", weekday),
    "more steps than a season": Case(DAYS, {"horizon": 9}, "1W", weekday),
    "plain numbers": Case(pd.Index(np.arange(60) * 10), {"horizon": 2}, 5, None),
    "a duration": Case(DAYS, {"horizon": "60h"}, "1W", weekday, lambda time: time + pd.Timedelta("60h")),
    "label_end": Case(DAYS, {"label_end": "end"}, 7, None),
    "horizon 0": Case(DAYS, {"horizon": 0}, "1W", weekday),
    "business days": Case(
        pd.bdate_range("2021-01-04", periods=60),
        {"horizon": "3D"},
        "1W",
        weekday,
        lambda time: time + pd.Timedelta(days=3),
    ),
    "a clock change": Case(HOURS, {"horizon": "1D"}, "1D", hour, same_hour_tomorrow),
    "month ends": Case(
        pd.date_range("2015-01-31", periods=60, freq="ME"), {"horizon": 1}, "1Y", lambda time: time.month
    ),
}


def ragged(times, seed=0):
    """Entities that start late, skip times and lack some labels, in no order."""
    random = np.random.default_rng(seed)
    table = pd.MultiIndex.from_product([range(len(times)), list("abc")], names=["step", "e"]).to_frame(False)
    kept = (random.random(len(table)) < 0.8) & ((table["e"] != "c") | (table["step"] > len(times) // 2))
    table = table[kept | (table["e"] == "a")].sample(frac=1, random_state=seed).reset_index(drop=True)
    x, y = random.normal(size=(2, len(table)))
    return table.assign(
        t=times[table["step"]],
        end=times[np.minimum(table["step"] + random.integers(9, size=len(table)), len(times) - 1)],
        x=x,
        y=np.where((random.random(len(table)) < 0.1) & (table["step"] < len(times) - 15), np.nan, y),
        w=random.uniform(0.1, 3, len(table)),
    )


def saved(table, folder, baselines, cv=None, model="x", **keys):
    """The run's forecasts, by the baseline's name."""
    usual = {"time": "t", "entity": "e", "target": "y", "checks": [], "workers": 0, "out": folder}
    models = {"made": {"column": model}}
    summary = bf.backtest(table, models, cv or bf.PurgedKFold(2), baselines=baselines, **usual | keys).summary
    return {
        one["name"]: pd.read_parquet(folder / f"details/baseline_{one['key']}_predictions.parquet")
        for one in summary["baselines"]
        if one["key"] != "constant"
    }


def from_past_labels(case):
    return ["last_value", {"moving_average": WINDOW}, {"seasonal": case.season}]


def first_read_at(table, case, delay=1):
    """For each row, the first time step at which its label is known; past the last one if never."""
    times, found = list(case.times), []
    for row in table.itertuples():
        if case.ends or "label_end" in case.keys:
            end = case.ends(row.t) if case.ends else row.end
            found.append(max(row.step + 1, sum(time < end for time in times)))
        else:
            own = sorted(set(table["step"][(table["e"] == row.e) & (table["step"] > row.step)]))
            later = own + list(range(max([row.step, *own]) + 1, 2 * len(times)))
            found.append(later[(case.keys["horizon"] or delay) - 1])
    return np.array(found)


def by_hand(table, case, delay=1):
    """For each row with an earlier label: the labels that each baseline averages."""
    rows = table.assign(known=first_read_at(table, case, delay)).dropna(subset="y")
    rows["phase"] = rows["t"].map(case.phase) if case.phase else rows["step"] % case.season
    rows, found = list(rows.sort_values(["known", "step"]).itertuples()), {}
    for row in rows:
        if past := [one for one in rows if one.e == row.e and one.known <= row.step]:
            same = [one for one in past if one.phase == row.phase]
            used = {"last_value": past[-1:], "moving_average": past[-WINDOW:], "seasonal": same[-1:]}
            found[row.Index] = {name: [one.y for one in labels] for name, labels in used.items() if labels}
    return pd.DataFrame.from_dict(found, "index").sort_index()


def assert_forecasts(found, expected, column="prediction"):
    found = found.set_index("row")[column].sort_index()
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_forecasts_from_past_labels(case, tmp_path):
    table = ragged(case.times)
    found = saved(table, tmp_path, from_past_labels(case), **case.keys)
    for name, labels in by_hand(table, case).items():
        assert_forecasts(found[name], labels.dropna().map(np.mean))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_labels_that_had_not_ended_change_no_forecast(case, tmp_path):
    table, now = ragged(case.times, seed=1), 2 * len(case.times) // 3
    changed = table.assign(y=table["y"] + 100 * (first_read_at(table, case) > now))
    before, after = (saved(one, tmp_path, from_past_labels(case), **case.keys) for one in (table, changed))
    for name in before:
        moved = (before[name]["prediction"] - after[name]["prediction"]).abs() > 1e-9
        assert table["step"][before[name]["row"][moved]].min() > now


def test_a_label_that_ends_after_the_table_is_not_read_at_its_last_time(tmp_path):
    steps = [*range(60), *range(0, 56, 2), 59]
    table = pd.DataFrame(
        {"t": DAYS[steps], "e": ["a"] * 60 + ["b"] * 29, "x": np.sin(steps), "y": np.array(steps, float)}
    )
    found = saved(table, tmp_path, ["last_value"], horizon=3)["last_value"].set_index("row")["prediction"]
    assert (found[59], found[88]) == (56, 50)


@pytest.mark.parametrize("lag", [1, 3])
def test_at_horizon_0_labels_are_read_as_late_as_a_feature_repeats_them(lag, tmp_path):
    case, table = CASES["horizon 0"], ragged(DAYS).dropna().sort_values("t")
    table = table.assign(x=table.groupby("e")["y"].shift(lag).fillna(0)).reset_index(drop=True)
    case = case._replace(times=DAYS[DAYS.isin(table["t"])])
    table["step"] = case.times.get_indexer(table["t"])
    found = saved(table, tmp_path, from_past_labels(case), model="w", features=["x"], horizon=0)
    for name, labels in by_hand(table, case, lag).items():
        assert_forecasts(found[name], labels.dropna().map(np.mean))


@pytest.mark.parametrize("horizon", [0, 1])
def test_rows_of_one_time_never_read_each_other(horizon, tmp_path):
    step, random = np.repeat(range(60), 2), np.random.default_rng(0)
    table = pd.DataFrame(
        {"t": DAYS[step], "e": "a", "x": random.normal(size=120), "y": random.normal(size=120)}
    )
    found = saved(table, tmp_path, ["last_value", {"moving_average": 2}], horizon=horizon)
    pairs = table["y"].to_numpy().reshape(-1, 2)[step[2:] - 1]
    assert_forecasts(found["moving_average"], pd.Series(pairs.mean(axis=1), range(2, 120)))
    last = found["last_value"].sort_values("row")["prediction"].to_numpy()
    assert (last[:, None] == pairs).any(axis=1).all()


def with_classes(table):
    table = table.dropna().reset_index(drop=True)
    names = np.array(["down", "flat", "up"])
    return table.assign(
        y=names[np.digitize(table["y"], [-0.5, 0.5])], x=names[np.digitize(table["x"], [-1, 1])]
    )


def test_classes_are_forecast_by_their_shares(tmp_path):
    case, table = CASES["a duration"], with_classes(ragged(DAYS))
    case = case._replace(times=DAYS[DAYS.isin(table["t"])])
    table["step"] = case.times.get_indexer(table["t"])
    found = saved(table, tmp_path, from_past_labels(case), **case.keys)
    for name, labels in by_hand(table, case).items():
        for one in ("down", "flat", "up"):
            shares = labels.dropna().map(lambda own, one=one: own.count(one) / len(own))
            assert_forecasts(found[name], shares, f"probability_{one}")


def held_out(table, folder, baselines, **keys):
    """The forecasts, and the rows that were trained on."""
    found = saved(table, folder, baselines, bf.Holdout(train="45%"), label_end="end", weight="w", **keys)
    start = pd.read_parquet(folder / "predictions.parquet")["time"].min()
    return found, table[table["end"] < start].dropna()


def test_an_entitys_mean_is_that_of_its_weighted_training_rows_or_else_of_all(tmp_path):
    found, train = held_out(ragged(DAYS), tmp_path, ["entity_mean"])
    assert set(train["e"]) == {"a", "b"}
    groups = {"a": train[train["e"] == "a"], "b": train[train["e"] == "b"], "c": train}
    expected = {name: np.average(rows["y"], weights=rows["w"]) for name, rows in groups.items()}
    assert found["entity_mean"].set_index("entity")["prediction"].to_dict() == pytest.approx(expected)


def test_a_score_of_probabilities_gets_no_share_of_0_or_1(tmp_path):
    case, table = CASES["label_end"], ragged(DAYS)
    table = table.assign(y=(table["y"] > 0).where(table["y"].notna()).astype(float), x=0.5)
    found, train = held_out(table, tmp_path, from_past_labels(case), metrics=["neg_log_loss"])
    labels, weight = by_hand(table, case), train["w"] / train["w"].mean()
    overall = np.average(train["y"], weights=weight)
    tested = sorted(found["last_value"]["row"])
    expected = labels["moving_average"][tested].map(lambda own: (sum(own) + overall) / (len(own) + 1))
    assert_forecasts(found["moving_average"], expected)
    for name in ("last_value", "seasonal"):
        # What followed the same label in the training rows, with one more row of the overall share.
        last = labels[name].str[0]
        same = [last.reindex(train.index) == label for label in (0, 1)]
        shares = [((weight * train["y"])[one].sum() + overall) / (weight[one].sum() + 1) for one in same]
        assert_forecasts(found[name], last[tested].dropna().map(dict(enumerate(shares))))
