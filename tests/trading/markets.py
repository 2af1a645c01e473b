"""Small seeded markets with awkward calendars, rules to trade them by, and a short way to run them."""

import warnings

import numpy as np
import pandas as pd

import backfold as bf

KINDS = ("complete", "listings", "halts", "calendars", "clocks", "sparse", "universe", "everything")


def tilted(rows):
    """Levered, with ties to a further column."""
    return rows["signal"].clip(-1, 1) * rows["size"] / rows.groupby("time")["signal"].transform("size")


RULES = (
    "sign",
    "long_only",
    "proportional",
    "long_short",
    {"top": "40%", "bottom": 1},
    {"top": 2},
    {"bottom": "20%"},
    {"top": 9, "bottom": "50%"},
    tilted,
)


def pick(random, *options):
    return options[random.integers(len(options))]


def market(random, kind, steps=70):
    """Rows without a label are no decisions."""

    def has(*kinds):
        return kind in kinds or (kind == "everything" and random.random() < 0.5)

    weekends, clocks, sparse = has("calendars"), has("clocks"), has("sparse")
    days = pd.date_range("2021-01-04", periods=steps, freq="D" if weekends else "B")
    tables = []
    for number in range(5):
        rows = pd.DataFrame(
            {
                "time": days + pd.Timedelta(hours=7 * (clocks and number % 2)),
                "entity": f"e{number}",
                "price": 50 * np.exp(random.normal(0, 0.04, steps).cumsum()),
                "view": random.normal(size=steps).round(pick(random, 0, 0, 3)),
                "y": random.normal(size=steps),
                "spread": random.uniform(1, 40, steps),
                "fee": random.uniform(0, 900, steps),
                "primary": random.choice([-2, 0, 1, 1, np.nan], steps),
                "size": random.uniform(0.5, 2, steps),
                "index": 100 + np.sin(np.arange(steps)),
                "universe": True,
            }
        )
        rows.loc[(random.random(steps) < 0.1) & (rows.index > 2) & (number > 0), "spread"] = np.nan
        kept = (days.day_of_week < 5) | (number < 2)
        if number and has("listings"):
            kept[: pick(random, 0, random.integers(steps // 2))] = False
            kept[random.integers(steps // 2, steps) :] = False
        if number and has("halts"):
            for start in random.integers(steps, size=3):
                halt = slice(start, start + pick(random, 1, 2, 5, 6, 7, 13))
                if random.random() < 0.5:
                    kept[halt] = False
                else:
                    rows.iloc[halt, rows.columns.get_loc("price")] = np.nan
        if number and has("universe"):
            rows["universe"] = (random.random(steps) < 0.1).cumsum() % 2 == number % 2
        if sparse:
            rows.loc[(days.day_of_week != 4) & (random.random(steps) < pick(random, 1, 0.9)), "y"] = np.nan
        tables.append(rows[kept])
    return pd.concat(tables).sort_values("time", kind="stable", ignore_index=True)


def rules(random, position):
    chosen = {
        "price": "price",
        "position": position,
        "lag": pick(random, 0, 1, 1, 2),
        "periods_per_year": 250,
    }
    holding = [("hold", span) for span in (1, 2, 7, "1D", "4D")] + [("rebalance", span) for span in (3, "1W")]
    optional = {
        "cost_bps": pick(random, 0, 12, "spread"),
        "borrow_bps": pick(random, 0, 300, "fee"),
        "target_volatility": pick(random, 0, 0, 0.1, 1.5),
        "side": pick(random, None, None, None, "primary"),
        "benchmark": pick(random, None, None, "index"),
        "columns": callable(position) and ["size"],
    }
    return chosen | dict([pick(random, *holding)]) | {key: value for key, value in optional.items() if value}


def drawn(seed, position=None):
    """Successive seeds cross every kind of market with every position rule."""
    random = np.random.default_rng(seed)
    table = market(random, KINDS[seed % len(KINDS)])
    return random, table, rules(random, position or RULES[seed % len(RULES)])


def with_bars(random, table, within_bars):
    """The table with highs, lows and events, and a label with barriers 5% away."""
    high, low = np.exp(random.exponential(0.015, (2, len(table))))
    table = table.assign(high=table["price"] * high, low=table["price"] / low, event=table["y"].notna())
    label = {"kind": "triple_barrier", "column": "price", "upper": 0.05, "lower": 0.05, "when": "event"}
    return table, label | ({"high": "high", "low": "low"} if within_bars else {})


def holdings(result):
    """(times, entities)"""
    held = result.holdings.astype({"entity": str}).pivot(index="time", columns="entity", values="weight")
    return held.reindex(result.returns["time"]).fillna(0)


def trade(table, trading, cv=None, models=None, **keys):
    """Trades the column `view`, by default from the table's second step."""
    usual = {"time": "time", "entity": "entity", "target": "y", "horizon": 0, "checks": [], "workers": 0}
    usual |= {"baselines": "constant", "deploy": False, "trading": {"price": "price"} | trading}
    if "universe" in table and not table["universe"].all():
        usual["universe"] = "universe"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return bf.backtest(table, models or {"view": {"column": "view"}}, cv or bf.Holdout(1), **usual | keys)
