"""Simulated tables that the cases start from."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit

EXPANDING = {"scheme": "expanding", "splits": 5}
KFOLD = {"scheme": "purged_kfold", "splits": 5}


def autoregression(rng: Generator, steps: int, memory: float) -> np.ndarray:
    """A stationary AR(1) series of unit variance."""
    shocks = rng.normal(size=steps)
    shocks[1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], shocks)


def clock(steps: int, freq: str = "D") -> pd.DataFrame:
    return pd.DataFrame({"time": pd.date_range("2018-01-01", periods=steps, freq=freq)})


def panel(entity: str, tables: list[pd.DataFrame]) -> pd.DataFrame:
    named = [table.assign(**{entity: f"{entity}_{i:02}"}) for i, table in enumerate(tables)]
    return pd.concat(named).sort_values(["time", entity], ignore_index=True)


def market(
    rng: Generator,
    steps: int = 1500,
    edge: float = 0.35,
    memory: float = 0.0,
    drift: float = 0.0,
    volatility: float = 0.01,
    freq: str = "B",
) -> pd.DataFrame:
    """A price whose next return, `y`, follows `order_flow` by `edge` standard deviations."""
    flow = autoregression(rng, steps, memory)
    ahead = drift + volatility * (edge * flow + rng.normal(size=steps))
    close = 100 * np.cumprod(np.r_[1, 1 + ahead[:-1]])
    return clock(steps, freq).assign(close=close, order_flow=flow, y=np.r_[ahead[:-1], np.nan])


def shop(rng: Generator, steps: int = 900, level: float | np.ndarray = 100, lift: float = 8) -> pd.DataFrame:
    """Daily `sales` round `level`. Today's `web_visits` lift tomorrow's sales, `y`."""
    visits = rng.normal(size=steps)
    sales = level + lift * np.r_[0, visits[:-1]] + rng.normal(0, 8, steps)
    return clock(steps).assign(sales=sales, web_visits=visits, y=np.r_[sales[1:], np.nan])


def boiler(rng: Generator, steps: int = 1500) -> pd.DataFrame:
    """An hourly `temperature`. The `fuel` burnt now drives its change to the next hour's, `y`."""
    fuel = rng.normal(size=steps)
    heat = 60 + lfilter([1], [1, -0.7], np.r_[0, fuel[:-1]] + rng.normal(size=steps))
    return clock(steps, "h").assign(temperature=heat, fuel=fuel, y=np.r_[heat[1:], np.nan])


def payments(
    rng: Generator, rows: int = 3000, edge: float = 1.2, log_odds: float | np.ndarray = -2.3
) -> pd.DataFrame:
    """A year of payments. Fraud, `y`, is likelier with a high `device_risk`; `amount` says nothing."""
    seconds = np.sort(rng.choice(365 * 86400, rows, replace=False))
    risk = rng.normal(size=rows)
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2022-01-01") + pd.to_timedelta(seconds, unit="s"),
            "amount": rng.lognormal(0, 0.5, rows),
            "device_risk": risk,
            "y": rng.binomial(1, expit(log_odds + edge * risk)),
        }
    )
