"""Mistakes in forecasts of demand."""

import pandas as pd
from numpy.random import Generator
from sklearn.linear_model import Ridge

from .case import Study, study, trap
from .tables import EXPANDING, KFOLD, autoregression, clock, panel, shop


@trap("github.com/alteryx/featuretools/issues/2227", r"recent_sales|own (label|target)")
def window_includes_the_target(rng: Generator, mistake: bool) -> Study:
    """A trailing mean of the target is not shifted, so it holds the row's own value."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        recent = rows["y"].shift(0 if mistake else 1).rolling(4).mean()
        return rows.assign(recent_sales=recent).dropna(subset="recent_sales")

    table = shop(rng).drop(columns="sales")
    return study(table, Ridge(), ["recent_sales", "web_visits"], prepare=prepare, split=EXPANDING)


@trap(
    "Prokhorenkova and others (2018), CatBoost: unbiased boosting with categorical features",
    r"weekly_level|look.?ahead|later rows",
)
def target_encoding_on_all_rows(rng: Generator, mistake: bool) -> Study:
    """Each shop and week is encoded by the mean of its target, later days included."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        groups = rows.groupby(["shop", rows["time"].dt.to_period("W")])["y"]
        level = groups.transform("mean" if mistake else lambda y: y.shift().expanding().mean())
        return rows.assign(weekly_level=level.fillna(100))

    table = panel("shop", [shop(rng, 280) for _ in range(5)])
    return study(
        table,
        Ridge(),
        ["weekly_level", "web_visits"],
        entity="shop",
        prepare=prepare,
        metrics="neg_root_mean_squared_error",
    )


@trap(
    "Kaufman and others (2012), Leakage in data mining, on the no-time-machine rule",
    r"previous_target|not (yet )?ended|before it (has |had )?end",
)
def lag_shorter_than_the_horizon(rng: Generator, mistake: bool) -> Study:
    """Sales are forecast a week ahead, and the file holds the label of the day before."""
    visits = rng.normal(size=900)
    table = clock(900).assign(web_visits=visits, y=100 + 8 * visits + 10 * autoregression(rng, 900, 0.7))
    table["previous_target"] = table["y"].shift(1 if mistake else 7)
    split = {"scheme": "rolling", "train": 300, "test": 100}
    return study(table.iloc[7:], Ridge(), ["previous_target", "web_visits"], horizon=7, split=split)


@trap(
    "Slutzky (1937), The summation of random causes as the source of cyclic processes",
    r"known_days|overlap|last value|moving average|already known|smooth",
)
def smoothed_target(rng: Generator, mistake: bool) -> Study:
    """The target is tomorrow's trailing weekly mean, and six of its seven days are already known."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        target = rows["sales"].rolling(7 if mistake else 1).mean().shift(-1)
        return rows.assign(known_days=rows["sales"].rolling(6).mean(), y=target).dropna(subset="known_days")

    features = ["known_days"] if mistake else ["known_days", "web_visits"]
    return study(shop(rng).drop(columns="y"), Ridge(), features, prepare=prepare, split=EXPANDING)


@trap(
    "Kapoor and Narayanan (2023), Leakage and the reproducibility crisis, L2",
    r"planner_forecast|equals? the (target|label)|cop(y|ies)|exact",
)
def forecast_overwritten_by_actuals(rng: Generator, mistake: bool) -> Study:
    """A stored forecast was replaced by the actual figure on four days in ten, to the last digit."""
    table = shop(rng)
    forecast = 100 + 8 * table["web_visits"] + rng.normal(0, 2, len(table))
    overwritten = (rng.random(len(table)) < 0.4) & table["y"].notna()
    table["planner_forecast"] = forecast.mask(overwritten & mistake, table["y"])
    models = {"planner": {"column": "planner_forecast"}}
    return study(table, models, ["web_visits"], metrics="neg_mean_absolute_error")


@trap(
    "Kapoor and Narayanan (2023), Leakage and the reproducibility crisis, L3.3",
    r"which rows|(keeps|drops|removes) .{0,30}rows|rows .{0,40}(kept|dropped|removed)|look.?ahead|outlier",
)
def outliers_dropped_by_their_error(rng: Generator, mistake: bool) -> Study:
    """Days on which sales missed the budget widely are dropped, so a useless budget fits the rest."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        miss = rows["y" if mistake else "sales"] - rows["budget"]
        return rows[~(miss.abs() > 15)]

    table = shop(rng, 1500)
    table["budget"] = rng.normal(100, 12, len(table))
    return study(table, Ridge(), ["budget", "web_visits"], prepare=prepare, split=KFOLD)
