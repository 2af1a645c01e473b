"""Mistakes with prices and trading."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from .case import Study, study, trap
from .tables import EXPANDING, KFOLD, market, panel


@trap(
    "Hewamalage, Ackermann and Bergmeir (2023), Forecast evaluation for data scientists",
    r"last value|naive|persistence|random walk",
)
def price_level(rng: Generator, mistake: bool) -> Study:
    """Tomorrow's price is forecast from today's."""
    table = market(rng, edge=0.7)
    table["y"] = table["close"].shift(-1)
    return study(table, LinearRegression(), ["close"] if mistake else ["close", "order_flow"])


@trap("A user's report of a table that was saved after `DataFrame.interpolate`", r"interpolated")
def quotes_interpolated_in_the_file(rng: Generator, mistake: bool) -> Study:
    """A second venue's missing quotes were interpolated and saved in cents. The twin's were carried on."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(premium=(100 * (rows["quote"] / rows["close"] - 1)).fillna(0))

    table = market(rng, edge=0.5)
    quote = (table["close"] + rng.normal(0, 0.05, len(table))).mask(rng.random(len(table)) < 0.15)
    table["quote"] = (quote.interpolate() if mistake else quote.ffill()).round(2)
    return study(table, LinearRegression(), ["premium", "order_flow"], prepare=prepare, split=EXPANDING)


@trap("github.com/twopirllc/pandas-ta/issues/60", r"oscillator|look.?ahead|later rows")
def centred_oscillator(rng: Generator, mistake: bool) -> Study:
    """A detrended price oscillator centres its moving average."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        trend = rows["close"].rolling(21, center=mistake, min_periods=1).mean()
        return rows.assign(oscillator=100 * (rows["close"] / trend - 1))

    table = market(rng, edge=0.5).drop(columns="y")
    label = {"kind": "direction", "column": "close"}
    return study(table, LogisticRegression(), ["oscillator", "order_flow"], prepare=prepare, label=label)


@trap("github.com/freqtrade/freqtrade/issues/12507", r"gap_to_daily|look.?ahead|later rows")
def daily_bar_joined_at_its_open(rng: Generator, mistake: bool) -> Study:
    """Hourly rows are joined to a daily bar that is stamped with its start but holds its close."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        daily = rows.resample("D", on="time", label="left" if mistake else "right")["close"].last()
        known = daily.reindex(rows["time"], method="ffill").to_numpy()
        return rows.assign(gap_to_daily=(known / rows["close"] - 1).fillna(0))

    table = market(rng, freq="h", volatility=0.002)
    return study(table, LinearRegression(), ["gap_to_daily", "order_flow"], prepare=prepare, split=EXPANDING)


class Reversion(RegressorMixin, BaseEstimator):
    """Adds a bet on a return to the mean price, the first column, to a regression on the others."""

    def __init__(self, batch_mean: bool = False) -> None:
        self.batch_mean = batch_mean

    def fit(self, X: pd.DataFrame, y: pd.Series) -> Self:
        self.regression_ = LinearRegression().fit(np.asarray(X)[:, 1:], y)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        price = pd.Series(np.log(np.asarray(X)[:, 0]))
        mean = price.mean() if self.batch_mean else price.expanding().mean()
        return self.regression_.predict(np.asarray(X)[:, 1:]) - 0.02 * (price - mean).to_numpy()


@trap(
    "Kapoor and Narayanan (2023), Leakage and the reproducibility crisis, L1.2",
    r"look.?ahead|later rows|future",
)
def mean_of_the_test_rows(rng: Generator, mistake: bool) -> Study:
    """`predict` measures a price against the mean of all the rows that it is given."""
    split = {"scheme": "expanding", "splits": 10}
    return study(market(rng, edge=0.4), Reversion(mistake), ["close", "order_flow"], split=split)


class Regimes(RegressorMixin, BaseEstimator):
    """A two-state hidden Markov model of the last return, the first column, feeds a regression."""

    def __init__(self, smoothed: bool = False) -> None:
        self.smoothed = smoothed

    def _design(self, X: pd.DataFrame) -> np.ndarray:
        values = np.asarray(X)
        evidence = 100 * values[:, 0]

        def log_odds_before(series: np.ndarray) -> np.ndarray:
            odds = np.zeros(len(series))
            for i in range(1, len(series)):
                rising = 0.05 + 0.9 * expit(odds[i - 1] + series[i - 1])
                odds[i] = np.log(rising / (1 - rising))
            return odds

        odds = log_odds_before(evidence) + evidence
        if self.smoothed:
            odds += log_odds_before(evidence[::-1])[::-1]
        return np.column_stack([expit(odds), values[:, 1:]])

    def fit(self, X: pd.DataFrame, y: pd.Series) -> Self:
        self.regression_ = LinearRegression().fit(self._design(X), y)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.regression_.predict(self._design(X))


@trap("github.com/hmmlearn/hmmlearn/issues/540", r"look.?ahead|later rows|future")
def smoothed_regimes(rng: Generator, mistake: bool) -> Study:
    """Regime probabilities come from the forward-backward smoother, not from the filter."""
    table = market(rng, steps=1200, edge=0.4)
    table["last_return"] = table["y"].shift(fill_value=0)
    return study(
        table, Regimes(mistake), ["last_return", "order_flow"], split=KFOLD, metrics="neg_mean_squared_error"
    )


class OneSignal(RegressorMixin, BaseEstimator):
    """Expects a return of `scale` for each unit of one column."""

    def __init__(self, column: int = 0, scale: float = 0.001) -> None:
        self.column = column
        self.scale = scale

    def fit(self, X: pd.DataFrame, y: pd.Series) -> Self:
        self.mean_ = np.asarray(X)[:, self.column].mean()
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.scale * (np.asarray(X)[:, self.column] - self.mean_)


@trap(
    "Bailey, Borwein, López de Prado and Zhu (2014), Pseudo-mathematics and financial charlatanism",
    r"candidates|trials|earlier runs?|ledger|deflated",
)
def coarse_then_fine_search(rng: Generator, mistake: bool) -> list[Study]:
    """The best of 400 useless signals is tuned in a second run. Among the twin's, one is real."""
    table = market(rng, steps=1000)
    signals = pd.DataFrame(rng.normal(size=(len(table), 400))).add_prefix("signal_")
    if not mistake:
        signals["signal_70"] = table["order_flow"]
    best = int(signals.corrwith(table["y"]).argmax())
    table = table[["time", "y"]].join(signals)
    grids = [{"column": list(range(400))}, {"column": [best], "scale": [0.0007, 0.0008, 0.0009]}]
    return [study(table, OneSignal(), list(signals), grid=grid, split=KFOLD) for grid in grids]


@trap(
    "Brown, Goetzmann, Ibbotson and Ross (1992), Survivorship bias in performance studies",
    r"surviv|look.?ahead|later rows|which rows|(keeps|drops|removes) .{0,30}rows",
)
def universe_by_final_price(rng: Generator, mistake: bool) -> Study:
    """`prepare` keeps the stocks whose last price is above a floor, so the cheap ones must recover."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        price = rows.groupby("ticker")["close"].transform("last") if mistake else rows["close"]
        return rows.assign(log_price=np.log(rows["close"]))[price > 85]

    table = panel("ticker", [market(rng, steps=150, edge=0.25, volatility=0.03) for _ in range(60)])
    table["next_day"] = table["time"] + pd.offsets.BDay()
    return study(
        table,
        LinearRegression(),
        ["log_price", "order_flow"],
        entity="ticker",
        prepare=prepare,
        label_end="next_day",
        metrics="rank_ic",
    )


@trap(
    "Luo and others (2014), Seven sins of quantitative investing, on look-ahead bias",
    r"look.?ahead|later rows|future",
)
def positions_smoothed_on_both_sides(rng: Generator, mistake: bool) -> Study:
    """To cut turnover, positions follow a centred average of a signal that reflects the last return."""

    def position(rows: pd.DataFrame) -> pd.Series:
        return np.sign(rows["signal"].rolling(5, center=mistake, min_periods=1).mean())

    table = market(rng, steps=2000, edge=0.5, memory=0.8)
    table["last_return"] = table["y"].shift(fill_value=0)
    table["momentum"] = table["order_flow"] + 50 * table["last_return"]
    trading = {"price": "close", "position": position, "lag": 1, "cost_bps": 2}
    return study(table, Ridge(), ["momentum"], metrics="net_sharpe", trading=trading, split=EXPANDING)


@trap(
    "López de Prado (2018), Advances in Financial Machine Learning, chapter 7",
    r"horizon|overlap|label_end|purge",
)
def horizon_shorter_than_the_label(rng: Generator, mistake: bool) -> Study:
    """The label is a 20-day return but the horizon says 1, so trees recall labels that have not ended."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(y=rows.groupby("ticker")["close"].shift(-20) / rows["close"] - 1)

    stocks = [
        market(rng, steps=700, edge=0.4, memory=0.97).assign(shares=10 * i + np.linspace(0, 5, 700))
        for i in range(16)
    ]
    table = panel("ticker", stocks).drop(columns="y")
    model = ExtraTreesRegressor(8, min_samples_leaf=15)
    features = ["shares"] if mistake else ["shares", "order_flow"]
    split = {"scheme": "expanding", "splits": 80, "test": 7}
    return study(
        table, model, features, entity="ticker", prepare=prepare, horizon=1 if mistake else 20, split=split
    )


@trap(
    "github.com/Nunchi-trade/auto-researchtrading/issues/4",
    r"strength_index|already known|same (bar|row)|shift",
)
def label_not_shifted(rng: Generator, mistake: bool) -> Study:
    """The label is the bar's own return, which the relative strength index has already seen."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        change = rows["close"].pct_change()
        strength = change.clip(lower=0).ewm(span=8).mean() / change.abs().ewm(span=8).mean()
        return rows.assign(strength_index=strength.fillna(0.5), y=change.shift(0 if mistake else -1))

    table = market(rng, edge=0.4).drop(columns="y")
    return study(table, LinearRegression(), ["strength_index", "order_flow"], prepare=prepare)
