"""Simulated prices with fat tails and volatility clustering, and a signal of known strength."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.base import BaseEstimator, RegressorMixin

FEATURES = ["hint", "decoy", "trend_5", "trend_20", "volatility"]
_WARM_UP = 60


def market(seed, steps=1260, entities=1, horizon=5, strength=0.0):
    """`y` is the next `horizon` steps' return and `up` its sign. `hint` foretells returns if `strength` > 0.

    The entities share a market factor. At strength 0 nothing foretells a return's sign or mean, though
    three of the features are made from the very returns that make the labels.
    """
    random = np.random.default_rng(seed)
    shape = (steps + _WARM_UP + horizon, entities)
    shocks = random.standard_t(5, shape) + random.standard_t(5, (shape[0], 1)) * (entities > 1)
    shocks /= np.sqrt(5 / 3 * (1 + (entities > 1)))
    variance, returns = np.ones(entities), np.empty(shape)
    for step, shock in enumerate(shocks):
        returns[step] = np.sqrt(variance) * shock
        variance = 0.03 + 0.07 * returns[step] ** 2 + 0.9 * variance
    hint, decoy = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], random.normal(size=(2, *shape)), axis=1)
    returns[1:] += strength * hint[:-1]
    returns = pd.DataFrame(np.clip(returns / 100, -0.5, 0.5))
    price = 100 * (1 + returns).cumprod()
    columns = {
        "price": price,
        "level": np.log(price) * 5,
        "hint": hint,
        "decoy": decoy,
        "trend_5": returns.rolling(5).sum() * 100 / 5**0.5,
        "trend_20": returns.rolling(20).sum() * 100 / 20**0.5,
        "volatility": np.log(returns.rolling(20).std() * 100) * 3,
        "y": price.shift(-horizon) / price - 1,
    }
    table = pd.DataFrame({name: np.asarray(values)[_WARM_UP:].ravel() for name, values in columns.items()})
    days = pd.date_range("2000-01-03", periods=2 * shape[0])
    days = days[days.day_of_week < 5][: shape[0] - _WARM_UP]
    return table.assign(
        time=days.repeat(entities),
        entity=np.tile(np.arange(entities), len(days)),
        up=(table["y"] > 0).where(table["y"].notna()).astype(float),
    )


def delisting_market(seed, steps=1260, entities=10, horizon=5, strength=0.0):
    """`market` with eight times the returns, where an entity ends on the day that it has lost half.

    So many end that a book which left them early would show skill. Another is listed at 100 the next day,
    so `level` shows who is close to the end. Prices are still martingales at strength 0.
    `y` is missing in an entity's last rows, as a user's shifted target would be.
    """
    table = market(seed, steps, entities, horizon, strength)
    growth = 1 + np.clip(8 * table.groupby("entity")["price"].pct_change().to_numpy(), -0.9, 0.9)
    growth = growth.reshape(-1, entities)
    price, listings = np.full(growth.shape, 100.0), np.zeros(growth.shape, int)
    for step in range(1, len(price)):
        delisted = price[step - 1] < 50
        price[step] = np.where(delisted, 100, price[step - 1] * growth[step])
        listings[step] = listings[step - 1] + delisted
    table = table.assign(
        entity=table["entity"] + entities * listings.ravel(),
        price=price.ravel(),
        level=np.log(price.ravel() / 100),
    )
    y = table.groupby("entity")["price"].shift(-horizon) / table["price"] - 1
    return table.assign(y=y, up=(y > 0).where(y.notna()).astype(float))


class SubsetRidge(RegressorMixin, BaseEstimator):
    """Ridge on some of the features, so that a grid's candidates are only loosely related."""

    def __init__(self, columns=(0,), alpha=1.0):
        self.columns, self.alpha = columns, alpha

    def fit(self, X, y):
        X = np.asarray(X)[:, self.columns]
        centred = X - X.mean(axis=0)
        self.coef_ = np.linalg.solve(centred.T @ centred + self.alpha * np.eye(X.shape[1]), centred.T @ y)
        self.intercept_ = y.mean() - X.mean(axis=0) @ self.coef_
        return self

    def predict(self, X):
        return np.asarray(X)[:, self.columns] @ self.coef_ + self.intercept_
