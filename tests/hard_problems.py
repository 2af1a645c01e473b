"""Seeded tables on which solvers tend to disagree."""

import numpy as np
import pandas as pd

KINDS = ["tall", "wide", "square", "separable", "collinear", "rare class", "rare column", "heavy tails"]
HOLDOUT = {"scheme": "holdout", "train": "50%"}


def hard_table(kind, seed, classes=0, shape=None):
    """`shape` is that of the training rows, and as many rows follow them."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    rows, width = int(random.choice([150, 600, 3000])), int(random.choice([3, 10, 30]))
    if kind in ("wide", "square"):
        width = int(random.choice([20, 60, 120]))
        rows = int(width * (random.uniform(0.5, 1) if kind == "wide" else random.uniform(1, 5)))
    rows, width = shape or (rows, width)
    x = random.standard_t(2 if kind == "heavy tails" else 100, size=(2 * rows, width))
    if kind == "collinear":
        x[:, 1:] = x[:, :1] + x[:, 1:] * 10 ** random.uniform(-5, -0.5)
    if kind == "rare column":
        x[:, 1:] = random.random((2 * rows, width - 1)) < 10 ** random.uniform(-2.5, -0.5, width - 1)
    signal = 10 ** random.uniform(0.7, 2) if kind == "separable" else random.choice([0.1, 1, 3])
    y = signal * x @ random.normal(size=width) / np.sqrt(width) + random.normal(size=2 * rows)
    if classes:
        least = max(random.choice([0.003, 0.03]), 4 / rows) if kind == "rare class" else 1 / classes
        y = np.digitize(y, np.quantile(y[: rows - 2], np.linspace(least, 1, classes)[:-1]))
    x = (x + random.choice([0, 0, 1])) * random.choice([0.1, 1, 1, 1, 10])
    weight = random.lognormal(0, random.choice([0.5, 2]), 2 * rows)
    return pd.DataFrame(x).add_prefix("x").assign(t=np.arange(2 * rows), y=y, w=weight)
