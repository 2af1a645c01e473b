import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

import backfold
from backfold.data.synthetic import make_classification, make_regression

MARKUP = '<img src=x onerror=alert(1)><a href="http://127.0.0.1:9">x</a></script>[red]*b*|$a$%{x}'
SHORT_MARKUP = "<b>$a$</b>&lt;%{x}"


def backtest(frame, models, cv, **keys):
    return backfold.backtest(frame, models, cv, time="time", target="y", horizon=2, workers=0, **keys)


def trading():
    frame = make_regression(400, features=3, entities=3, horizon=2)
    frame["price"] = 100 * (1 + 0.01 * frame["y"]).groupby(frame["entity"]).cumprod()
    return backtest(
        frame,
        Ridge(),
        backfold.CPCV(5, 2, embargo=2, sealed="10%"),
        entity="entity",
        grid={"alpha": [1e5, 1, 300, 20]},
        metrics=["r2", "rank_ic"],
        trading={"price": "price", "cost_bps": 2},
        checks=["shuffled", "walk_forward", "nested", "permutation", "importance", "staleness"],
        segments="entity",
        permutations=20,
        open_sealed=True,
    )


def multiclass():
    frame = make_classification(300, classes=3, signal=0.6, freq="h")
    frame["time"] = frame["time"].dt.tz_localize("Asia/Tokyo")
    models = {"logistic": LogisticRegression(), "tree": DecisionTreeClassifier(max_depth=2)}
    return backtest(frame, models, backfold.Expanding(4))


def holdout():
    return backtest(make_regression(200).assign(time=np.arange(200)), Ridge(), backfold.Holdout(embargo=3))


def seasonal():
    frame = make_regression(280, features=2)
    frame["y"] += np.resize([9, 8, 9, 10, 12, -9, 0], len(frame))
    frame["weekend"] = np.arange(len(frame)) % 7 > 4
    keys = {"metrics": ["neg_mean_absolute_error"], "checks": ["walk_forward"]}
    return backtest(
        frame.assign(time=pd.date_range("2020", periods=280)), Ridge(), backfold.CPCV(4, 2), **keys
    )


def failed():
    grid = {"n_neighbors": [9, 500, 100, 600]}
    return backtest(make_regression(200), KNeighborsRegressor(), backfold.PurgedKFold(4), grid=grid)


def undefined():
    """No score has an interval, and the blind choice leaves no headline."""
    return backtest(make_regression(14), Ridge(), backfold.Holdout("70%"), grid={"alpha": [1, 2]})


def marked_up():
    frame = make_regression(150, features=2, entities=2, horizon=2)
    frame = frame.assign(price=100 + frame["y"], **{MARKUP: frame["y"]}).rename(columns={"x0": SHORT_MARKUP})
    frame["entity"] = frame["entity"].map({"e0": MARKUP, "e1": SHORT_MARKUP})
    return backtest(
        frame,
        {MARKUP: (Ridge(), {"alpha": [1, 2], "solver": ["auto", MARKUP]}), SHORT_MARKUP: Ridge(9)},
        backfold.CPCV(4, 2, embargo=2),
        name=MARKUP,
        entity="entity",
        trading={"price": "price"},
        checks=["importance"],
    )


def _signal(strength, rows=400):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    return frame.assign(
        time=pd.bdate_range("2020", periods=rows), y=strength * frame["a"] + random.normal(size=rows)
    )


def skill():
    names = {"a_model_with_a_very_long_name_that_has_no_space_at_which_it_could_be_broken": Ridge()}
    grid = {"alpha": list(np.geomspace(0.01, 1e4, 30))}
    keys = {"metrics": ["neg_mean_absolute_error", "r2"], "checks": []}
    return backtest(
        _signal(1), {name: (one, grid) for name, one in names.items()}, backfold.Expanding(4), **keys
    )


def no_evidence():
    return backtest(
        _signal(0).assign(month=np.arange(400) // 40 % 5), Ridge(), backfold.PurgedKFold(4), checks=[]
    )


def decay():
    return backtest(_signal(np.repeat([2, 0], [560, 240]), 800), Ridge(), backfold.CPCV(5, 2), checks=[])


def sealed():
    return backtest(_signal(1), Ridge(), backfold.Expanding(4, sealed="15%"), open_sealed=True, checks=[])


def profitable():
    frame = _signal(0.25, 600)
    frame["price"] = 100 * np.cumprod(1 + 0.01 * frame["y"].shift(fill_value=0))
    trading = {"price": "price", "cost_bps": 1, "lag": 0, "hold": 1}
    return backtest(frame, Ridge(), backfold.CPCV(4, 2), features=["a", "b"], trading=trading, checks=[])


def unscored():
    """The rare class is absent from three of the five test periods."""
    frame = _signal(2, 600)
    frame["y"] = ((frame["y"] > 2) & ~frame.index.isin(range(195, 505))).astype(int)
    return backtest(frame, LogisticRegression(), backfold.Expanding(5), metrics=["roc_auc"], checks=[])


OUTCOMES = {case.__name__: case for case in (skill, no_evidence, decay, sealed, profitable, unscored)}
CASES = {
    case.__name__: case for case in (trading, multiclass, holdout, seasonal, failed, undefined, marked_up)
}


class Runs(dict):
    def __missing__(self, name):
        return self.setdefault(name, (CASES | OUTCOMES)[name]())


@pytest.fixture(scope="session")
def runs():
    return Runs()


@pytest.fixture(params=CASES)
def any_run(request, runs):
    return runs[request.param]


@pytest.fixture
def markup():
    return MARKUP, SHORT_MARKUP


# Not for the whole session: Playwright holds the thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH; .ci/run installs it.")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
