"""Seeded tables with a known amount of skill in them, for demos and tests."""

from typing import Any

import numpy as np
import pandas as pd

from backfold.errors import InputError


def make_regression(
    steps: int = 1000,
    *,
    features: int = 5,
    entities: int = 1,
    horizon: int = 1,
    signal: float = 0.1,
    drift: float = 0.0,
    persistence: float = 0.9,
    freq: str = "D",
    seed: int = 0,
) -> pd.DataFrame:
    """Makes a seeded table with a known amount of signal in it.

    Parameters
    ----------
    steps : int, default=1000
        The number of time steps.
    features : int, default=5
        The number of features.
    entities : int, default=1
        The number of rows at each time step.
    horizon : int, default=1
        Each label's noise sums the shocks of this many later steps, so that labels overlap.
    signal : float, default=0.1
        The R² of the true model. 0 gives pure noise.
    drift : float, default=0
        How far the coefficients turn from the first step to the last. At 1 they end unrelated to where
        they began, and at 2 they end reversed.
    persistence : float, default=0.9
        Each feature's correlation with its own last value.
    freq : str, default="D"
        The pandas frequency of the time steps.
    seed : int, default=0
        The seed of the random numbers.

    Returns
    -------
    DataFrame with steps * entities rows
        The columns are `time`, `entity` if there are several, the features `x0`, `x1` and so on, and a
        target `y` of variance 1.

    Examples
    --------
    >>> import backfold as bf
    >>> bf.make_regression(100, features=2, entities=3).columns.tolist()
    ['time', 'entity', 'x0', 'x1', 'y']
    """
    from scipy.signal import lfilter

    _require(min(steps, features, entities) >= 1, "`steps`, `features` and `entities` must be 1 or more.")
    _require(horizon >= 0 and 0 <= drift < np.inf, "`horizon` and `drift` must be 0 or more.")
    _require(0 <= signal <= 1, "`signal` is a share of the variance, so it must be from 0 to 1.")
    _require(0 <= persistence < 1, "`persistence` must be at least 0 and below 1.")
    _require(
        features > 1 or not drift, "Coefficients turn in a plane, so `drift` needs 2 or more `features`."
    )
    random = np.random.default_rng(seed)
    plane = np.linalg.qr(random.standard_normal((features, 2)))[0]
    angle = np.linspace(0, drift * np.pi / 2, steps)[:, None]
    coefficients = np.cos(angle) * plane[:, 0] + np.sin(angle) * plane[:, -1]

    news = random.standard_normal((steps, entities, features))
    news[1:] *= np.sqrt(1 - persistence**2)
    x = lfilter([1], [1, -persistence], news, axis=0)
    overlap = max(horizon, 1)
    shocks = random.standard_normal((steps + overlap, entities)).cumsum(axis=0)
    noise = (shocks[overlap:] - shocks[:-overlap]) / np.sqrt(overlap)
    y = np.sqrt(signal) * np.einsum("tef,tf->te", x, coefficients) + np.sqrt(1 - signal) * noise

    frame = pd.DataFrame(x.reshape(-1, features), columns=[f"x{j}" for j in range(features)])
    frame.insert(0, "time", pd.date_range("2000-01-03", periods=steps, freq=freq).repeat(entities))
    if entities > 1:
        names = pd.array([f"e{k:0{len(str(entities - 1))}}" for k in range(entities)], dtype="str")
        frame.insert(1, "entity", names.take(np.tile(np.arange(entities), steps)))
    return frame.assign(y=y.ravel())


def make_classification(
    steps: int = 1000, *, classes: int = 2, label_noise: float = 0.0, seed: int = 0, **options: Any
) -> pd.DataFrame:
    """Makes the table of `make_regression`, with its target cut into equally likely classes.

    Parameters
    ----------
    steps : int, default=1000
        The number of time steps.
    classes : int, default=2
        The number of classes.
    label_noise : float, default=0
        The share of labels that are changed to another class.
    seed : int, default=0
        The seed of the random numbers.
    **options : dict
        The other keywords of `make_regression`.

    Returns
    -------
    DataFrame with steps * entities rows
        The columns are those of `make_regression`, and `y` holds the classes from 0 up.

    Examples
    --------
    >>> import backfold as bf
    >>> sorted(set(bf.make_classification(100, classes=3)["y"]))
    [0, 1, 2]
    """
    from scipy.special import ndtri

    _require(classes >= 2, "`classes` must be 2 or more.")
    _require(0 <= label_noise <= 1, "`label_noise` is a share of the labels, so it must be from 0 to 1.")
    frame = make_regression(steps, seed=seed, **options)
    y = np.digitize(frame["y"], ndtri(np.arange(1, classes) / classes))
    random = np.random.default_rng([seed, 1])
    changed = random.random(len(y)) < label_noise
    return frame.assign(y=(y + changed * random.integers(1, classes, len(y))) % classes)


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise InputError(message)
