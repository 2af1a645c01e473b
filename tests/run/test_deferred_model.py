"""`result.predict` after a run without `out`."""

import pickle

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.fitting.jobs import Context

KEYS = {"time": "time", "target": "y", "horizon": 1, "workers": 0, "checks": []}


@pytest.mark.parametrize("opened", [False, True])
def test_it_is_the_saved_model_fitted_once_when_first_asked_for(opened, tmp_path, monkeypatch):
    frame, cv = bf.make_regression(300), bf.Expanding(3, sealed="20%")
    keys, rows = KEYS | {"grid": {"alpha": [1, 1000]}, "open_sealed": opened}, frame.copy()
    expected = bf.backtest(frame, Ridge(), cv, out=tmp_path / "run", **keys).predict(rows)
    fits, fit = [], Context.fit
    monkeypatch.setattr(Context, "fit", lambda *args: fits.append(1) or fit(*args))
    result = bf.backtest(frame, Ridge(), cv, **keys)
    assert not fits
    frame.loc[:, ["x0", "y"]] = 0.0
    for _ in range(2):
        pd.testing.assert_frame_equal(result.predict(rows), expected)
    assert len(fits) == 1
    assert pickle.loads(pickle.dumps(result)).headline == result.headline


def test_it_keeps_the_code_that_the_run_had(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, results = bf.make_regression(200), []
    for body in ("rows['x1'] ** 2", "rows['x1'].abs() + 100"):
        (tmp_path / "made.py").write_text(f"def more(rows):\n    return rows.assign(z={body})\n")
        for out in (tmp_path / str(len(results)), None):
            results.append(bf.backtest(frame, Ridge(), bf.Holdout(), prepare="made.py:more", out=out, **KEYS))
    pd.testing.assert_frame_equal(results[1].predict(frame), results[0].predict(frame))


def test_without_deploy_there_is_none():
    with pytest.raises(bf.InputError, match="saved no model"):
        bf.backtest(bf.make_regression(100), Ridge(), bf.Holdout(), deploy=False, **KEYS).model()


def test_saving_the_run_says_that_the_model_is_left_out(tmp_path, caplog):
    bf.backtest(bf.make_regression(100), Ridge(), bf.Holdout(), **KEYS).save(tmp_path)
    assert "gets no model" in caplog.text
    assert not (tmp_path / "model.pkl").exists()
