"""Which rows are traded: all that could be known to count at their time, labelled or not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import backfold as bf
from backfold.data.build import build_table, prepare_input
from backfold.study.spec import StudySpec
from tables import run

BUILT_IN = {"target": "made", "label": {"kind": "forward_return", "column": "price"}}
TRADING = {"price": "price", "lag": 0}
HORIZON = 5


def with_target(table, horizon=HORIZON):
    return table.assign(y=table.groupby("e")["price"].shift(-horizon) / table["price"] - 1)


def martingales(steps=160, entities=12, seed=0, swing=0.05, horizon=HORIZON, staggered=False):
    """Each stock is delisted once it has lost half."""
    random, times, parts = np.random.default_rng(seed), pd.bdate_range("2020-01-01", periods=steps), []
    for entity in range(entities):
        first = max(0, random.integers(-steps // 4, steps - 50)) if staggered else 0
        price = np.cumprod(1 + swing * random.choice([-1, 1], steps - first))
        price = price[: np.argmax(np.r_[price, 0] < 0.5) + 1]
        own = {"t": times[first:][: len(price)], "e": f"s{entity:03}", "price": price}
        parts.append(pd.DataFrame(own | {"x0": -np.log(price), "x1": random.normal(size=len(price))}))
    return with_target(pd.concat(parts).sort_values(["t", "e"], ignore_index=True), horizon)


def study(table, models, split, data=None, **keys):
    columns = {"time": "t", "entity": "e", "target": "y", "horizon": HORIZON, "features": ["x0", "x1"]}
    usual = {"checks": [], "cluster": {"workers": 0}, "store": None}
    return bf.Study({"data": columns | (data or {}), "models": models, "split": split} | usual | keys, table)


def table_of(frame, **data):
    columns = {"time": "t", "entity": "e", "target": "y", "horizon": HORIZON, "features": ["x1"]}
    spec = StudySpec.checked(
        {"data": columns | data, "models": {"m": {"column": "x1"}}, "trading": TRADING | {"hold": 1}}
    )
    return build_table(spec, prepare_input(spec, frame), False)


def unlabelled_rows(frame, **data):
    table = table_of(frame, **data)
    return set() if table.timeline.labelled is None else set(table.row[~table.timeline.labelled])


def long(rows):
    return np.ones(len(rows))


def cheap(rows):
    return (rows["price"] < 0.6) * 1.0


def noisy(rows, size):
    return (rows["x0"] + size * rows["x1"]).where(rows["x1"] < 2)


@pytest.mark.parametrize("data", [{}, BUILT_IN], ids=["own", "built-in"])
@pytest.mark.parametrize("hold", [1, 5])
@pytest.mark.parametrize("split", [{"scheme": "holdout"}, {"scheme": "purged_kfold", "splits": 3}], ids=str)
def test_the_book_takes_the_loss_before_a_delisting(data, hold, split):
    times = pd.bdate_range("2020-01-01", periods=100)
    prices = {"A": [100.0] * 100, "B": [100.0] * 87 + [50, 20, 10]}
    parts = [pd.DataFrame({"t": times[: len(own)], "e": e, "price": own}) for e, own in prices.items()]
    table = with_target(pd.concat(parts, ignore_index=True))
    trading = TRADING | {"hold": hold}
    result = study(table, {"m": {"function": long}}, split, data | {"features": None}, trading=trading).run()
    assert (1 + result.returns["net"]).prod() - 1 == pytest.approx(0.75 * 0.7 * 0.75 - 1)


@pytest.mark.parametrize("data", [{}, BUILT_IN], ids=["own", "built-in"])
def test_buying_the_cheap_among_delisted_martingales_is_no_skill(data):
    ratios, verdicts = [], []
    for seed in range(4):
        table = martingales(750, 80, seed, 0.03, 21, staggered=True)
        result = study(
            table,
            {"m": {"function": cheap}},
            {"scheme": "purged_kfold", "splits": 4},
            data | {"horizon": 21, "features": None},
            trading=TRADING | {"hold": 1},
            metrics=["net_sharpe"],
        ).run()
        ratios.append(result.headline["value"])
        returns = (table.groupby("e")["price"].shift(-1) / table["price"] - 1).fillna(0)
        earned = (returns * cheap(table)).groupby(table["t"]).mean()
        assert ratios[-1] == pytest.approx(earned.mean() / earned.std() * 252**0.5, abs=0.03)
        verdicts.append(result.summary["verdict"])
    # Twice the standard error of the mean of four ratios, each over three years.
    assert abs(np.mean(ratios)) < 0.58
    # The test's level lets one in twenty pass by chance.
    assert verdicts.count("skill") <= 1


SPLITS = [
    {"scheme": "cpcv", "groups": 4, "embargo": 2},
    {"scheme": "expanding", "splits": 3, "unseen": 4},
    {"scheme": "rolling", "train": 50, "test": 30, "step": 20},
    {"scheme": "purged_kfold", "splits": 3, "sealed": 30},
]
CHECKS = ["shuffled", "walk_forward", "nested", "permutation", "importance"]
RIDGES = {"m": {"estimator": Ridge(), "grid": {"alpha": [1, 1000]}}}
CLASSIFIERS = {"m": {"estimator": LogisticRegression(), "grid": {"C": [0.001, 1]}}}
RULES = {"rule": {"function": noisy, "grid": {"size": [0.1, 1]}}}


@pytest.mark.parametrize(
    ("split", "models", "data"),
    [
        (SPLITS[0], RIDGES, {}),
        (SPLITS[1], CLASSIFIERS, {"target": "rose"}),
        (SPLITS[2], RIDGES, BUILT_IN | {"weight": "uniqueness"}),
        (SPLITS[3], RIDGES | RULES, {}),
    ],
)
def test_unlabelled_rows_change_nothing_but_the_trades(tmp_path, split, models, data):
    table = martingales()
    table.loc[table.sample(8, random_state=0).index, "price"] = np.nan
    table = with_target(table).assign(rose=lambda rows: (rows["y"] > 0).where(rows["y"].notna()) * 1.0)
    plain, traded = (
        study(table, models, split, data, checks=CHECKS, permutations=20, **keys).run(
            tmp_path / name, open_sealed="sealed" in split
        )
        for name, keys in {"plain": {}, "traded": {"trading": TRADING}}.items()
    )
    for name, expected in plain.tables.items():
        found = traded.tables[name][expected.columns]
        pd.testing.assert_frame_equal(found, expected, obj=name, rtol=1e-7, atol=1e-10)
    for key in ("headline", "rows", "audit", "notes"):
        assert traded.summary[key] == plain.summary[key]
    assert traded.summary["data"]["fingerprint"] == plain.summary["data"]["fingerprint"]
    pd.testing.assert_frame_equal(traded.predict(table)[["prediction"]], plain.predict(table)[["prediction"]])
    assert len(traded.tables["unlabelled_predictions"])
    assert (tmp_path / "traded/details/shuffled_unlabelled_predictions.parquet").exists()
    assert ("sealed_unlabelled_predictions" in traded.tables) == ("sealed" in split)


@pytest.mark.parametrize(("split", "workers"), [(SPLITS[0], 1), (SPLITS[2], 0), (SPLITS[3], 0)])
def test_every_row_of_the_tested_time_is_traded_once(split, workers):
    table = martingales()
    result = study(
        table,
        RIDGES,
        split,
        trading=TRADING | {"position": "long_short"},
        metrics=["net_sharpe", "r2"],
        checks=CHECKS,
        permutations=20,
        cluster={"workers": workers},
    ).run()
    last = pd.Timestamp(result.summary["sealed"]["start"]) if "sealed" in split else pd.Timestamp.max
    for name in ("", "headline_", "shuffled_"):
        labelled = result.tables[f"{name}predictions"]
        rows = pd.concat([labelled, result.tables[f"{name}unlabelled_predictions"]])
        expected = table.index[(table["t"] >= rows["time"].min()) & (table["t"] < last)]
        assert labelled["target"].notna().all()
        assert all(sorted(own["row"]) == list(expected) for _, own in rows.groupby("path"))


def test_a_missing_price_leaves_the_rows_before_it_decisions():
    table = martingales(swing=0.001, entities=2)
    table.loc[100, "price"] = np.nan
    table = with_target(table)
    expected = {100 - 2 * HORIZON, *table.index[-2 * HORIZON :]}
    assert unlabelled_rows(table) == unlabelled_rows(table, **BUILT_IN) == expected
    ends = table.groupby("e")["t"].shift(-HORIZON).where(table["y"].notna())
    assert unlabelled_rows(table.assign(end=ends), horizon=None, label_end="end") == expected


def test_a_sparse_target_gains_only_the_rows_that_were_due():
    table = martingales(entities=30)
    fridays = table["t"].dt.day_of_week == 4
    labelled_steps = table["t"].isin(table["t"][table["y"].notna()])
    due = set(table.index[fridays & labelled_steps & table["y"].isna()])
    assert due
    assert unlabelled_rows(table.assign(y=table["y"].where(fridays))) == due
    events = table.assign(y=table["y"].where(table["x1"] > 0.5), event=table["x1"] > 0.5)
    assert not unlabelled_rows(events)
    assert unlabelled_rows(events, universe="event") == set(table.index[events["event"] & table["y"].isna()])


@pytest.mark.parametrize(
    "spelling",
    [(True, False), (1, 0), (1.0, np.nan), (" Yes", "no"), ("TRUE", None), ("1", ""), (True, None)],
)
def test_rows_outside_the_universe_give_prices_and_nothing_else(spelling):
    table = martingales(swing=0.01, entities=3)
    inside = table["x1"] > 0
    built = table_of(table.assign(u=[spelling[not one] for one in inside]), universe="u", **BUILT_IN)
    assert list(built.row) == list(table.index[inside])
    np.testing.assert_allclose(built.target, table["y"][inside])
    assert (len(built.prices), built.prices.member.sum()) == (len(table), inside.sum())


@pytest.mark.parametrize(("value", "message"), [(2, "holds 2"), ("maybe", "'maybe'"), (0, "true in no row")])
def test_a_universe_that_is_not_true_or_false_is_refused(value, message):
    with pytest.raises(bf.InputError, match=message):
        table_of(martingales().assign(u=value), universe="u")


def test_the_universe_holds_without_trading_and_for_the_saved_model(tmp_path):
    table = martingales().drop(columns="price").assign(u=lambda rows: rows["x1"] > -0.5)
    result = study(table, RIDGES, SPLITS[0], {"universe": "u", "features": None}).run(tmp_path)
    members = table[table["u"]]
    assert result.summary["data"]["features"] == ["x0", "x1"]
    assert result.summary["data"]["outside_universe"] == len(table) - len(members)
    assert set(result.predictions["row"]) == set(members.dropna().index)
    assert list(result.predict(table)["row"]) == list(members.index)
    ends = table.groupby("e")["t"].shift(-HORIZON)
    assert list(result.predictions["label_end"]) == list(ends[result.predictions["row"]])


@pytest.mark.parametrize("shift", [1, -3])
def test_a_universe_that_prepare_makes_from_later_rows_is_a_leak(shift):
    def prepare(rows):
        return rows.assign(u=rows.groupby("e")["x1"].shift(shift) > 0)

    result = study(martingales(), RIDGES, SPLITS[0], {"universe": "u", "prepare": prepare}).run()
    leaks = [one["features"] for one in result.summary["audit"] if one["severity"] == "leak"]
    assert leaks == [["u"]] * (shift < 0)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda rows: rows[rows.groupby("t")["x1"].rank() <= 7],
        lambda rows: rows.dropna(),
        lambda rows: rows[rows.groupby("e")["price"].cummin() > 0.7],
    ],
    ids=["filter", "dropna", "leaves for good"],
)
@pytest.mark.parametrize("keys", [{"trading": TRADING}, BUILT_IN], ids=["trading", "label"])
def test_a_prepare_that_hides_prices_is_refused(prepare, keys):
    with pytest.raises(bf.InputError, match=r"data\.universe"):
        run(martingales(), Ridge(), prepare=prepare, horizon=HORIZON, **keys)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda rows: rows[rows.groupby("e").cumcount() > 10],
        lambda rows: rows.drop_duplicates(["t", "e"]),
        lambda rows: rows.dropna(subset="price"),
        lambda rows: rows[rows["t"].dt.day_of_week != 2],
        lambda rows: rows[rows["t"] < "2020-06-01"],
        lambda rows: rows[rows["e"] != "s003"],
        lambda rows: rows.groupby(["e", rows["t"].dt.to_period("W")]).tail(1),
    ],
)
def test_prepare_may_drop_rows_that_hide_no_price(prepare):
    table = martingales(staggered=True)
    table.loc[table.sample(8, random_state=0).index, "price"] = np.nan
    assert len(table_of(table, prepare=prepare).prices) == prepare(table)["price"].count()


def test_prepare_may_drop_the_last_rows_of_two_calendars():
    days = pd.date_range("2020-01-01", periods=200)
    parts = [
        pd.DataFrame({"t": own, "e": e}) for e, own in {"a": days, "b": days[days.day_of_week < 5]}.items()
    ]
    table = with_target(pd.concat(parts, ignore_index=True).assign(price=1.0, x1=0.0), 21)
    assert len(table_of(table, prepare=lambda rows: rows.dropna(), horizon=21).prices) == len(table) - 42
