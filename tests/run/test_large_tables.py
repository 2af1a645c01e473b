"""What saves memory on large tables, made to act on small ones."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import backfold as bf
from backfold.data import spilling
from backfold.report.records import records
from backfold.stats import path_rows
from backfold.stats.baselines import past_labels
from backfold.store import lazy_tables
from backfold.store.lazy_tables import LazyTable
from backfold.store.run_folder import SavedRun
from backfold.trading import simulation


def run(kind, out=None):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"t": np.arange(200).repeat(3), "asset": ["a", "b", "c"] * 200})
    frame["x"] = random.normal(size=600)
    frame["y"] = frame["x"] + random.normal(size=600)
    keys = {"time": "t", "entity": "asset", "cv": bf.CPCV(4, 2), "out": out, "workers": 0, "deploy": False}
    if kind == "classes":
        # Only the last rows' labels end between whole times, so early pieces alone would hold integers.
        frame = frame.assign(
            y=np.where(frame["y"] > 0, "up", "down"), end=frame["t"] + 1 + (frame["t"] > 190) / 2
        )
        keys |= {"label_end": "end", "weight": "uniqueness", "metrics": ["neg_log_loss"]}
        return bf.backtest(frame, LogisticRegression(), target="y", grid={"C": [0.1, 1]}, **keys)
    frame["close"] = np.exp(0.01 * frame.groupby("asset")["y"].cumsum())
    frame.loc[random.random(600) < 0.1, "y"] = np.nan
    keys |= {"horizon": 1, "features": ["x"], "trading": {"price": "close"}}
    return bf.backtest(frame, Ridge(), target="y", grid={"alpha": [1, 30]}, **keys)


@pytest.mark.parametrize("kind", ["classes", "traded"])
def test_tables_made_in_pieces_are_those_made_whole(kind, tmp_path, monkeypatch):
    whole = run(kind)
    assert not any(isinstance(table, LazyTable) for table in whole.tables.data.values())
    monkeypatch.setattr(lazy_tables, "PIECE_ROWS", 170)
    monkeypatch.setattr(lazy_tables, "_SMALL_BYTES", 0)
    monkeypatch.setattr(spilling, "HELD_BYTES", 0)
    monkeypatch.setattr(path_rows, "HELD_ROWS", 0)
    monkeypatch.setattr(simulation, "_HELD_ROWS", 0)
    pieced = run(kind, tmp_path)
    lazy = pieced.tables.data["predictions"]
    assert isinstance(lazy, LazyTable)
    assert "whole" not in vars(lazy)
    assert lazy.rows == len(whole.predictions)
    assert pieced.headline == whole.headline
    if kind == "traded":
        assert not any("whole" in vars(pieced.tables.data[name]) for name in ("returns", "headline_returns"))
        assert pieced.summary["trading"] == whole.summary["trading"]
        for own, other in zip(
            *(records(SavedRun(one.summary, one.tables)) for one in (pieced, whole)), strict=True
        ):
            pd.testing.assert_series_equal(own.sharpe, other.sharpe, check_exact=True)
            pd.testing.assert_frame_equal(own.rows, other.rows.reset_index(drop=True), check_exact=True)
    read, copied = bf.Result.load(tmp_path), pickle.loads(pickle.dumps(pieced))
    assert list(pieced.tables) == list(whole.tables)
    for name in (name for name in whole.tables if "predictions" in name or "returns" in name):
        for other in (pieced, read, copied):
            pd.testing.assert_frame_equal(other.tables[name], whole.tables[name], check_exact=True)
    assert pieced.predictions is pieced.predictions


@pytest.mark.parametrize("slab", [3, 7, 100])
def test_moving_averages_are_the_same_in_any_slabs(slab, monkeypatch):
    monkeypatch.setattr(past_labels, "SLAB_ROWS", slab)
    values, starts = np.random.default_rng(0).normal(size=(2, 30)), np.repeat([0, 11, 13], [11, 2, 17])
    latest = np.arange(30)[::-1]
    means, counts = past_labels.Ended(np.arange(30), starts, latest).recent(values, 5)
    windows = [values[:, max(starts[at], at - 4) : at + 1] for at in latest]
    np.testing.assert_allclose(means.T, [window.mean(axis=1) for window in windows])
    assert counts.tolist() == [window.shape[1] for window in windows]


def test_the_plan_foretells_memory_from_rows_and_from_one_hot_columns():
    def peak(rows, levels):
        frame = pd.DataFrame(
            {"t": np.arange(rows), "x": np.cos(np.arange(rows)), "y": np.sin(np.arange(rows) ** 2)}
        )
        frame["kind"] = [f"k{row % levels}" for row in range(rows)]
        study = {
            "data": {"time": "t", "target": "y", "horizon": 0},
            "models": {"ridge": {"estimator": Ridge()}},
            "store": None,
        }
        return bf.Study(study, frame).plan().summary["peak_bytes"]

    small, long, many = peak(300, 2), peak(600, 2), peak(300, 100)
    assert 300 * 50 < long - small < 300 * 800
    # The encoder stops at 64 columns, and a fit holds at least one copy of them.
    assert many == peak(300, 150) > small + 300 * 62 * 8
