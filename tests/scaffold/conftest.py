import numpy as np
import pandas as pd
import pytest

from backfold.scaffold.request import Request
from backfold.scaffold.starter import write_starter
from backfold.study.loading import load_study
from backfold.usercode.modules import forget_user_modules


@pytest.fixture
def start(tmp_path):
    """Saves a table, and returns the study that `init` writes for it, with its reasons."""

    def start(table, ask=None, **keys):
        (tmp_path / "table.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
        reasons = write_starter(Request(str(tmp_path / "table.csv"), tmp_path / "study.yaml", **keys), ask)
        forget_user_modules()
        return load_study(tmp_path / "study.yaml"), " ".join(reasons)

    return start


@pytest.fixture
def sales():
    """Daily sales by store and item, with some rows missing. Only the day's own promotion moves them."""
    random, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=150)
    table = pd.MultiIndex.from_product([days, [1, 2], ["a", "b"]], names=["date", "store", "item"])
    table = table.to_frame(index=False).sample(frac=0.9, random_state=0).reset_index(drop=True)
    table["promo"], table["weather"] = random.integers(2, size=len(table)), random.normal(size=len(table))
    return table.assign(sales=random.poisson(50 + 30 * table["promo"]))


@pytest.fixture
def bars():
    random = np.random.default_rng(0)
    close = 100 * np.exp(random.normal(0, 0.01, 300).cumsum())
    high, low = close + random.random(300), close - random.random(300)
    days = pd.bdate_range("2020-01-01", periods=300)
    return pd.DataFrame({"<DATE>": days, "<HIGH>": high, "<LOW>": low, "<CLOSE>": close})
