import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import backfold
from backfold.run.state import Run
from backfold.run.steps import complete
from backfold.stats.factor import factor_tables
from backfold.study.spec import StudySpec

FIGURES = {"quantiles", "ic", "ic_by_horizon", "rank_turnover"}


def panel(seed=0, steps=160, entities=12, ragged=False):
    random = np.random.default_rng(seed)
    signal = random.normal(size=(steps, entities)).cumsum(axis=0)
    returns = random.normal(size=signal.shape) / 50 + np.roll(signal, 1, axis=0) / 2000
    frame = pd.DataFrame(
        {
            "time": pd.bdate_range("2020", periods=steps).repeat(entities),
            "entity": np.tile(np.arange(entities), steps),
            "x": signal.ravel(),
            "price": np.exp(returns.cumsum(axis=0)).ravel(),
        }
    )
    frame["y"] = frame.groupby("entity")["price"].shift(-3) / frame["price"] - 1
    if ragged:
        step, entity = frame.index // entities, frame["entity"]
        absent = (
            ((entity == 0) & (step > 110)) | ((entity == 1) & (step < 70)) | ((entity == 2) & (step % 4 == 0))
        )
        frame.loc[(entity == 3) & (step % 7 == 0), "price"] = np.nan
        frame = frame[~absent]
    return frame


def run(frame, cv=None, model=None, **keys):
    keys = {"trading": {"price": "price", "lag": 0}, "features": ["x"], "checks": [], "workers": 0} | keys
    model, cv = model or Ridge(), cv or backfold.Expanding(3)
    return backfold.backtest(frame, model, cv, time="time", entity="entity", target="y", horizon=3, **keys)


def saved(folder, name):
    return pd.read_parquet(folder / "details" / f"{name}.parquet")


def signals(folder):
    files = (folder / "details").glob("headline_*predictions.parquet")
    rows = pd.concat(map(pd.read_parquet, files), ignore_index=True).query("path == 0")
    rows = rows.assign(signal=rows.get("signal", rows["prediction"]))
    quantile = rows.groupby("time")["signal"].transform(lambda one: pd.qcut(one, 5, labels=False) + 1)
    return rows.assign(quantile=quantile)


def with_returns(rows, frame, horizon, ended=()):
    prices = frame.dropna(subset="price")
    own, times = prices.groupby("entity")["price"], np.sort(frame["time"].unique())
    later = own.shift(-horizon).fillna(own.transform("last").where(prices["entity"].isin(ended)))
    prices = prices.assign(outcome=later / prices["price"] - 1)
    prices = prices[prices["time"] <= times[-1 - horizon]]
    return rows.merge(prices[["time", "entity", "outcome"]].dropna())


def assert_figures(folder, rows, horizon):
    ic = rows.groupby("time").apply(lambda one: one["signal"].corr(one["outcome"], "spearman")).dropna()
    above = rows["outcome"] - rows.groupby("time")["outcome"].transform("mean")
    means = above.groupby([rows["time"], rows["quantile"]]).mean().unstack()
    found = {
        name: saved(folder, f"factor_{name}").query("horizon == @horizon", local_dict={"horizon": horizon})
        for name in ("ic", "quantiles", "horizons")
    }
    assert list(found["ic"]["time"]) == list(ic.index)
    np.testing.assert_allclose(found["ic"]["ic"], ic, atol=1e-12)
    np.testing.assert_allclose(found["quantiles"]["mean"], means.mean(), atol=1e-12)
    np.testing.assert_allclose(
        found["horizons"][["steps", "ic", "ic_deviation", "ic_ratio", "spread"]].iloc[0],
        [len(ic), ic.mean(), ic.std(), ic.mean() / ic.std(), (means[5] - means[1]).mean()],
    )


@pytest.mark.parametrize("ragged", [False, True])
def test_the_figures_are_those_of_pandas(tmp_path, ragged):
    frame = panel(ragged=ragged)
    result, rows = run(frame, out=tmp_path), signals(tmp_path)
    horizons = saved(tmp_path, "factor_horizons").set_index("horizon")["is_label_horizon"]
    assert horizons.to_dict() == {1: False, 3: True, 5: False, 10: False, 20: False}
    for horizon in horizons.index:
        assert_figures(tmp_path, with_returns(rows, frame, horizon, ended=[0] * ragged), horizon)

    turnover = saved(tmp_path, "factor_turnover").set_index("time")
    wide = rows.pivot(index="time", columns="entity", values=["signal", "quantile"])
    ranks = wide["signal"].rank(axis=1)
    assert list(turnover.index) == list(ranks.index[1:])
    np.testing.assert_allclose(turnover["rank_autocorrelation"], ranks.corrwith(ranks.shift(), axis=1)[1:])
    for quantile in range(1, 6):
        inside = wide["quantile"] == quantile
        new = (inside & ~inside.shift(fill_value=False)).sum(axis=1) / inside.sum(axis=1)
        np.testing.assert_allclose(turnover[f"quantile_{quantile}"], new[1:], atol=1e-12)
    assert set(result.figures) >= FIGURES
    assert all(result.plot(name).data for name in FIGURES)


def test_returns_that_the_model_trained_on_are_left_out(tmp_path):
    frame = panel()
    run(frame, backfold.CPCV(4, 2, embargo=2), grid={"alpha": [1, 1e4]}, out=tmp_path)
    times, ends = pd.Index(frame["time"].unique()), saved(tmp_path, "groups")["end"][:-1]
    for horizon in (5, 10, 20):
        # Training resumes 6 steps after a group: 3 are purged and 2 embargoed.
        late = [times[end - back] for end in times.get_indexer(ends) for back in range(horizon - 6)]
        rows = with_returns(signals(tmp_path), frame, horizon)
        assert_figures(tmp_path, rows[~rows["time"].isin(late)], horizon)


def test_sealed_prices_change_nothing(tmp_path):
    frame, cv = panel(), backfold.Expanding(3, sealed=30)
    changed = frame.assign(price=frame["price"].where(frame["time"] < "2020-07-01", frame["price"] ** 3))
    run(frame, cv, out=tmp_path / "a")
    run(changed, cv, out=tmp_path / "b", open_sealed=True)
    for name in ("horizons", "ic", "quantiles", "turnover"):
        pd.testing.assert_frame_equal(*(saved(tmp_path / one, f"factor_{name}") for one in "ab"))


@pytest.mark.parametrize("classes", [False, True])
def test_without_prices_the_outcome_is_the_label(tmp_path, classes):
    frame = panel(entities=11)
    if classes:
        frame["y"] = (frame["y"] > 0).astype(float).where(frame["y"].notna())
    model = LogisticRegression() if classes else Ridge()
    result = run(frame, model=model, trading=None, metrics=["rank_ic"], out=tmp_path)
    assert_figures(tmp_path, signals(tmp_path).rename(columns={"target": "outcome"}), 3)
    assert saved(tmp_path, "factor_horizons")["ic"].item() == pytest.approx(
        result.summary["headline"]["value"]
    )
    assert FIGURES - set(result.figures) == {"ic_by_horizon"}


def test_equal_signals_stay_in_one_quantile(tmp_path):
    frame = panel(entities=10)
    result = run(frame.assign(x=frame["entity"] % 2), out=tmp_path)
    means = saved(tmp_path, "factor_quantiles").dropna()
    assert set(means["quantile"]) == {1, 3}
    assert saved(tmp_path, "factor_horizons")["spread"].isna().all()
    assert all(result.plot(name).data for name in FIGURES)


@pytest.mark.parametrize(
    ("frame", "keys"),
    [
        (panel(entities=4), {}),
        (panel(), {"trading": None}),
        (panel().assign(x=lambda one: one.index // 12), {}),
    ],
    ids=["four entities", "neither traded nor ranked", "one signal for all"],
)
def test_there_is_no_sheet_with_nothing_to_rank(frame, keys):
    result = run(frame, **keys)
    assert not FIGURES & set(result.figures)
    assert not [name for name in result.summary["tables"] if name.startswith("factor")]


def test_memory_follows_the_rows():
    frame = panel(steps=3000, entities=10)
    frame["entity"] += 10 * (frame.index // 100)
    data = {"time": "time", "entity": "entity", "target": "y", "horizon": 3, "features": ["x"]}
    study = {"data": data, "models": {"ridge": {"estimator": Ridge()}}, "split": {"scheme": "expanding"}}
    study |= {"trading": {"price": "price"}, "checks": [], "cluster": {"workers": 0}, "store": None}
    complete(finished := Run(StudySpec.checked(study), data=frame))
    tracemalloc.start()
    tables = factor_tables(finished.selection.headline, finished.plan.study.data.horizon)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(tables) == 4
    # One byte for each step and entity would be 300 a row.
    assert peak < 280 * len(frame)
