"""The simulator against an account of shares and cash, day by day."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import backfold as bf
from account import Simulation
from tables import scores
from trading.markets import KINDS, RULES, drawn, holdings, market, pick, rules, trade, with_bars


def by_hand(table, trading, tested, scale=1.0, untested=()):
    """The account for these predictions, and the times from the first until all is closed."""
    signals = tested.assign(signal=tested.get("signal", tested["prediction"]), scale=scale)
    signals = signals[["time", "entity", "prediction", "signal", "scale"]]
    account = Simulation(table.merge(signals, how="left"), trading, untested)
    active = account.returns.index[np.array(account.busy) | account.decided]
    return account, slice(active[0], active[-1])


def decisions(result):
    names = {"predictions", "unlabelled_predictions"} & set(result.summary["tables"])
    return pd.concat([getattr(result, name) for name in names])


def assert_close(found, expected):
    assert list(found.index) == list(expected.index)
    for name, column in expected.items():
        np.testing.assert_allclose(found[name], column, rtol=1e-8, atol=1e-10, err_msg=name)


def assert_agrees(result, table, trading, scale=1.0):
    account, record = by_hand(table, trading, decisions(result), scale)
    expected, held = account.returns[record].copy(), account.holdings[record]
    expected.iloc[0, expected.columns.get_loc("benchmark")] = 0
    assert_close(result.returns.set_index("time"), expected)
    assert_close(holdings(result).reindex(columns=held.columns, fill_value=0), held)
    profit = result.entities.set_index("entity")["profit"]
    assert profit.to_dict() == pytest.approx(account.profits[record].sum()[profit.index].to_dict(), abs=1e-9)


def training_scale(table, result):
    trained = table[(table["time"] < result.predictions["time"].min()) & table["universe"]]
    return np.sqrt((trained["y"] ** 2).mean())


@pytest.mark.parametrize("seed", range(len(KINDS) * len(RULES)))
def test_returns_holdings_and_profits_equal_the_account(seed):
    random, table, trading = drawn(seed)
    result = trade(table, trading, bf.Holdout(pick(random, 1, "35%")))
    assert_agrees(result, table, trading, training_scale(table, result))


@pytest.mark.parametrize("seed", range(8))
def test_a_ruined_account_stays_empty(seed):
    def reckless(rows):
        return 30 * np.sign(rows["signal"])

    random = np.random.default_rng(seed)
    table = market(random, KINDS[seed % len(KINDS)])
    trading = rules(random, reckless) | {"target_volatility": None, "side": None, "cost_bps": 0}
    result = trade(table, trading)
    assert_agrees(result, table, trading)
    after = result.returns[(result.returns["net"] == -1).cummax()]
    assert after["net"].tolist() == [-1] + [0] * (len(after) - 1)
    assert not after["exposure"].any()


@pytest.mark.parametrize(
    ("classes", "named", "long", "short"),
    [
        ([0, 1], {}, 1, 0),
        (["up", "down"], {}, "up", "down"),
        (["a", "b"], {"long_class": "a"}, "a", "b"),
        ([-1, 0, 1], {}, 1, -1),
        (["a", "b", "c"], {"long_class": "b", "short_class": "c"}, "b", "c"),
    ],
)
@pytest.mark.parametrize("side", [None, "primary"])
def test_classes_trade_on_the_difference_of_two_probabilities(classes, named, long, short, side):
    random = np.random.default_rng(0)
    table = market(random, "halts")
    table["y"] = random.choice(classes, len(table))
    trading = rules(random, "proportional") | named | {"side": side}
    result = trade(table, trading, bf.Holdout(20), GaussianNB(), features=["view"])
    tested = table["time"] >= result.predictions["time"].min()
    model = GaussianNB().fit(table.loc[~tested, ["view"]], table.loc[~tested, "y"])
    chances = pd.DataFrame(model.predict_proba(table[["view"]]), columns=model.classes_)
    account, record = by_hand(table, trading, table.assign(prediction=chances[long] - chances[short])[tested])
    assert_close(result.returns.set_index("time"), account.returns[record].drop(columns="benchmark"))


def barrier_exits(table, horizon, within_bars):
    """For barriers 5% away. The label of a row that runs out of bars never ends."""
    exits = {}
    for _, rows in table.groupby("entity"):
        bars = list(rows.itertuples())
        for number, row in enumerate(bars):
            upper, lower = row.price * 1.05, row.price * 0.95
            for waited, bar in enumerate(bars[number + 1 : number + 1 + horizon], 1):
                high, low = (bar.high, bar.low) if within_bars else (bar.price, bar.price)
                touched = [max(upper, low)] * (high >= upper) + [min(lower, high)] * (low <= lower)
                if touched or waited == horizon:
                    price = row.price if len(touched) == 2 else touched[0] if touched else np.nan
                    exits[row.Index] = bar.time, price if within_bars else np.nan
                    break
    return pd.DataFrame.from_dict(exits, "index", columns=["label_end", "exit_price"])


@pytest.mark.parametrize("seed", range(16))
def test_barrier_exits_equal_the_account(seed):
    random, table, trading = drawn(seed, pick(np.random.default_rng(seed), *RULES[:2], *RULES[3:]))
    trading = {key: value for key, value in trading.items() if key not in ("hold", "rebalance")}
    table, barriers = with_bars(random, table.dropna(subset="price"), within_bars=seed % 3 > 0)
    models = {"rule": lambda rows: np.sign(rows["view"]).replace(0, 1).astype(int)}
    result = trade(table.drop(columns="y"), trading, bf.Holdout("2W"), models, label=barriers, horizon=4)
    assert_agrees(result, table.join(barrier_exits(table, 4, "high" in barriers)), trading)


@pytest.mark.parametrize("seed", range(16))
def test_candidates_scored_together_each_get_their_own_sharpe_ratio(seed):
    random, table, trading = drawn(seed, [rule for rule in RULES if rule != "proportional"][seed // 2 % 8])
    views = {"view": table["view"], "against": -table["view"], "other": table["size"] - 1, "flat": 0.0}
    cv = pick(random, bf.CPCV(5, 2, embargo="17D"), bf.Expanding(3), bf.PurgedKFold(3, embargo="17D"))
    table = table.assign(**views)
    models = {name: {"column": name} for name in views}
    result = trade(table, trading, cv, models, metrics=["net_sharpe", "rank_ic"])
    found, labelled = scores(result), table.loc[table["y"].notna() & table["universe"], "time"]
    times = table["time"].unique()
    for split, tested in decisions(result).groupby("split"):
        rows = tested[["time", "entity"]].merge(table)
        # A step with no label is the split's own if it lies between two that are.
        own = pd.Series(labelled.isin(rows["time"]).to_numpy(), labelled).groupby(level=0).any()
        before, after = (own.reindex(times, method=way, fill_value=False) for way in ("ffill", "bfill"))
        for candidate, name in enumerate(views):
            signals = rows.assign(prediction=rows[name])
            account, record = by_hand(table, trading, signals, untested=times[~(before & after)])
            net = account.returns["net"][account.recorded][record]
            expected = net.mean() / net.std() * 250**0.5 if net.std() else np.nan
            assert found[candidate, split] == pytest.approx(expected, rel=1e-7, nan_ok=True)


@pytest.mark.parametrize("seed", range(6))
def test_a_stored_score_is_not_reused_after_what_it_read_has_changed(seed, tmp_path):
    random, table, trading = drawn(seed, RULES[-1] if seed % 2 else None)
    trading |= {"cost_bps": "spread", "borrow_bps": "fee", "side": "primary"}

    def scored(store):
        keys = {"features": ["view"], "metrics": ["net_sharpe"], "store": store}
        return scores(trade(table, trading, bf.Expanding(3), Ridge(), **keys))

    scored(tmp_path)
    for column in ("price", "spread", "fee", "primary", "size"):
        changed = table["time"].isin(random.choice(table["time"], 3)) & (table["entity"] != "e0")
        table.loc[changed, column] *= {"primary": -1, "price": pick(random, 1.1, np.nan)}.get(column, 3)
        np.testing.assert_allclose(scored(tmp_path), scored(None), rtol=1e-10, err_msg=column)


@pytest.mark.parametrize("seed", range(8))
def test_appended_rows_reuse_the_fits_and_rescore_the_trades_that_were_open(seed, tmp_path):
    _, table, trading = drawn(seed)
    cv, keys = bf.Rolling(train="2W", test="2W"), {"features": ["view"], "metrics": ["net_sharpe"]}
    earlier = trade(table[table["time"] < "2021-03-01"], trading, cv, Ridge(), store=tmp_path, **keys)
    later = trade(table, trading, cv, Ridge(), store=tmp_path, **keys)
    assert later.summary["fits"]["reused"] >= scores(earlier).size - 1 > 0
    np.testing.assert_allclose(scores(later), scores(trade(table, trading, cv, Ridge(), **keys)), rtol=1e-10)
