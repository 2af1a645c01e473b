"""A third of the cases, drawn at random and not seen while the detectors were written."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from .case import Study, study, trap
from .tables import EXPANDING, autoregression, clock, market, panel, payments, shop


@trap("github.com/joshyattridge/smart-money-concepts/pull/95", r"look.?ahead|later rows|future")
def swing_points_before_confirmation(rng: Generator, mistake: bool) -> Study:
    """A rule buys at swing lows and sells at swing highs, which are known only some bars later."""

    def swings(rows: pd.DataFrame, bars: int) -> np.ndarray:
        window = rows["close"].rolling(2 * bars + 1, center=True)
        turn = (rows["close"] == window.min()).astype(float) - (rows["close"] == window.max())
        side = turn.shift(0 if mistake else bars).replace(0, np.nan).ffill().fillna(0)
        return 0.002 * (0.5 * side + rows["order_flow"]).to_numpy()

    models = {"swings": {"function": swings, "grid": {"bars": [5, 10]}}}
    trading = {"price": "close", "position": "sign", "lag": 1, "cost_bps": 2}
    return study(
        market(rng, memory=0.7, edge=0.5),
        models,
        ["close", "order_flow"],
        metrics="net_sharpe",
        trading=trading,
    )


@trap(
    "Aronson (2006), Evidence-Based Technical Analysis, chapter 1, on position bias",
    r"always long|buy.and.hold|constant position|long.only",
)
def long_in_a_rising_market(rng: Generator, mistake: bool) -> Study:
    """A model with nothing to go on is long nearly every day, and the market rises."""
    table = market(rng, steps=2500, edge=0.5, memory=0.7, drift=0.001)
    table["sentiment"] = rng.normal(size=len(table))
    features = ["sentiment"] if mistake else ["sentiment", "order_flow"]
    trading = {"price": "close", "position": "sign", "lag": 1, "cost_bps": 1}
    return study(table, Ridge(), features, metrics="net_sharpe", trading=trading)


@trap(
    "Roll (1984), A simple implicit measure of the effective bid-ask spread",
    r"\blag\b|bounce|same (bar|close|price|step)|step later|delay",
)
def trade_at_the_signals_own_close(rng: Generator, mistake: bool) -> Study:
    """Closes bounce between bid and ask, and the trade is filled at the close that gave the signal."""
    table = market(rng, steps=2000, edge=0.6, memory=0.7)
    table["close"] *= 1 + 0.008 * rng.choice([-1, 1], len(table))
    table["last_return"] = table["close"].pct_change().fillna(0)
    table["y"] = table["last_return"].shift(-1)
    features = ["last_return"] if mistake else ["last_return", "order_flow"]
    trading = {"price": "close", "position": "sign", "lag": 0 if mistake else 1, "cost_bps": 2}
    return study(table, LinearRegression(), features, metrics="net_sharpe", trading=trading)


@trap(
    "Novy-Marx and Velikov (2016), A taxonomy of anomalies and their trading costs",
    r"cost_bps|\bcosts?\b|turnover|break.?even",
)
def no_trading_costs(rng: Generator, mistake: bool) -> Study:
    """A signal earns under a basis point a trade, and is charged nothing though the spread is two."""
    table = market(rng, steps=3000, edge=0.6, memory=0.7, volatility=0.0005, freq="min")
    table["quote_imbalance"] = 0.3 * table["order_flow"] + rng.normal(size=len(table))
    table["spread_bps"] = 2.0
    features = ["quote_imbalance"] if mistake else ["quote_imbalance", "order_flow"]
    trading = {"price": "close", "position": "sign", "lag": 1, "cost_bps": 0 if mistake else 1}
    return study(table, LinearRegression(), features, metrics="net_sharpe", trading=trading)


@trap(
    "Hamill and Juras (2006), Measuring forecast skill: is it real skill or is it the varying climatology?",
    r"(entity|shop)\W?s? (own )?(mean|average)|entity_mean|moving average",
)
def shop_sizes(rng: Generator, mistake: bool) -> Study:
    """Floor area explains the differences between shops, and nothing within one."""
    areas = rng.uniform(50, 400, 12)
    table = panel("shop", [shop(rng, 250, level=area).assign(floor_area=area) for area in areas])
    features = ["floor_area"] if mistake else ["floor_area", "web_visits"]
    return study(table, LinearRegression(), features, entity="shop")


@trap(
    "Hyndman and Athanasopoulos (2021), Forecasting: Principles and Practice, section 5.2",
    r"same day last week|seasonal",
)
def weekly_season(rng: Generator, mistake: bool) -> Study:
    """The model only repeats the same day of last week."""
    visits = rng.normal(size=(130, 7))
    changes = 4 * np.roll(visits, 1) + rng.normal(0, 4, (130, 7))
    sales = (np.array([500, 480, 490, 520, 650, 800, 300]) + changes.cumsum(axis=0)).ravel()
    table = clock(len(sales)).assign(sales=sales, web_visits=visits.ravel())
    table = table.assign(week_before=table["sales"].shift(6), y=table["sales"].shift(-1)).iloc[6:]
    features = ["week_before"] if mistake else ["week_before", "web_visits"]
    return study(table, LinearRegression(), features, split=EXPANDING, metrics="neg_mean_absolute_error")


@trap(
    "The UCI Bike Sharing data set (Fanaee-T and Gama, 2013), whose count is casual plus registered",
    r"casual|registered",
)
def parts_of_the_total(rng: Generator, mistake: bool) -> Study:
    """The two counts that add up to the day's rentals are features. The twin has the day before's."""
    warmth = rng.normal(size=731)
    counts = pd.DataFrame({"casual": rng.poisson(np.exp(5 + 0.1 * warmth + rng.normal(0, 0.2, 731)))})
    counts["registered"] = rng.poisson(np.exp(5.5 + 0.1 * warmth + rng.normal(0, 0.1, 731)))
    table = clock(731).assign(warmth=warmth, y=counts.sum(axis=1)).join(counts.shift(0 if mistake else 1))
    return study(table.iloc[1:], Ridge(), ["warmth", "casual", "registered"], horizon=0)


@trap(
    "Hewamalage and others (2023), Forecast evaluation for data scientists, on leakage between series",
    r"lagged_sales|look.?ahead|not (yet )?ended",
)
def shift_across_shops(rng: Generator, mistake: bool) -> Study:
    """A lag is taken without grouping by shop, so it is another shop's label for the same day."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        lagged = rows["y"].shift() if mistake else rows.groupby("shop")["y"].shift()
        return rows.assign(lagged_sales=lagged.fillna(100))

    weather = 100 + rng.normal(0, 10, 300)
    table = panel("shop", [shop(rng, 300, level=weather) for _ in range(6)])
    return study(
        table, Ridge(), ["lagged_sales", "web_visits"], entity="shop", prepare=prepare, split=EXPANDING
    )


@trap(
    "Makridakis, Spiliotis and Assimakopoulos (2018), Statistical and machine learning forecasting methods",
    r"moving average|smoothing",
)
def worse_than_a_moving_average(rng: Generator, mistake: bool) -> Study:
    """Two lags beat the last value of a noisy, wandering level, but not a plain moving average."""
    level = 200 + 14 * autoregression(rng, 1500, 0.995)
    table = shop(rng, 1500, level=level, lift=12)
    table["day_before"] = table["sales"].shift()
    table["fortnight"] = table["sales"].rolling(14).mean()
    features = ["sales", "day_before"] + ([] if mistake else ["fortnight", "web_visits"])
    return study(table.iloc[13:], Ridge(), features, metrics="neg_mean_absolute_error")


@trap(
    "Hyndman and Athanasopoulos (2021), Forecasting: Principles and Practice, section 5.2",
    r"same (hour|time) yesterday|seasonal|last value",
)
def daily_cycle(rng: Generator, mistake: bool) -> Study:
    """A meter's load six hours on is forecast from the same hour of the day before, and no more."""
    bookings = rng.normal(size=(70, 24))
    changes = np.roll(bookings, 6) + rng.normal(size=(70, 24))
    load = (200 + 60 * np.sin(np.arange(24) * np.pi / 12) + changes.cumsum(axis=0)).ravel()
    table = clock(len(load), "h").assign(load=load, bookings=bookings.ravel())
    table = table.assign(day_before=table["load"].shift(18), y=table["load"].shift(-6)).iloc[18:]
    features = ["day_before"] if mistake else ["day_before", "bookings"]
    return study(table, LinearRegression(), features, horizon=6, metrics="neg_root_mean_squared_error")


@trap(
    "Kaufman and others (2012), Leakage in data mining, on the INFORMS 2008 challenge",
    r"oil_pressure|missing",
)
def readings_blanked_before_failures(rng: Generator, mistake: bool) -> Study:
    """A reading was erased from the file exactly where a failure followed."""
    vibration = rng.normal(size=2000)
    failure = rng.binomial(1, expit(1.3 * vibration - 2))
    erased = failure == 1 if mistake else rng.permutation(failure) == 1
    pressure = np.where(erased, np.nan, rng.normal(size=2000))
    table = clock(2000, "h").assign(vibration=vibration, oil_pressure=pressure, y=failure)
    model = make_pipeline(SimpleImputer(add_indicator=True), LogisticRegression())
    return study(table, model, ["vibration", "oil_pressure"], metrics="neg_log_loss")


@trap("Kapoor and Narayanan (2023), Leakage and the reproducibility crisis, L2", r"chargeback_fee")
def fee_charged_after_the_fraud(rng: Generator, mistake: bool) -> Study:
    """The file holds the chargeback fee, which most frauds and no other payments incur."""
    table = payments(rng)
    table["chargeback_fee"] = 15.0 * table["y"] * (rng.random(len(table)) < 0.8)
    features = ["amount", "device_risk"] + (["chargeback_fee"] if mistake else [])
    return study(table, LogisticRegression(), features, horizon="7D", split=EXPANDING)


@trap(
    "Kapoor and Narayanan (2023), Leakage and the reproducibility crisis, L1.4",
    r"duplicat|cop(y|ies)|repeat|identical|same features",
)
def payments_exported_twice(rng: Generator, mistake: bool) -> Study:
    """A second export repeats every payment with a later date, and the model recalls the first."""
    table = payments(rng, 1800, edge=1.5, log_odds=-2)
    if mistake:
        table = pd.concat(
            [table, table.assign(time=table["time"] + pd.Timedelta(days=120))], ignore_index=True
        )
    model = KNeighborsClassifier(25, weights="distance")
    return study(table, model, ["amount", "device_risk"], horizon=0, split=EXPANDING)


@trap(
    "Kapoor and Narayanan (2023), Leakage and the reproducibility crisis, L1.2",
    r"forest_score|look.?ahead|later rows",
)
def first_stage_fitted_on_all_rows(rng: Generator, mistake: bool) -> Study:
    """A forest's fitted values are a feature. The twin's learns from January, which is then dropped."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        inputs, january = ["amount", "device_risk"], rows["time"] < "2022-02-01"
        train = rows if mistake else rows[january]
        forest = RandomForestClassifier(15, min_samples_leaf=8, random_state=0).fit(train[inputs], train["y"])
        return rows.assign(forest_score=forest.predict_proba(rows[inputs])[:, -1])[~january]

    return study(
        payments(rng), LogisticRegression(), ["forest_score", "device_risk"], prepare=prepare, horizon=0
    )
