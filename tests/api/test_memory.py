"""Memory that runs out is named, and is never taken for a candidate's result."""

import json

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.audit.look_ahead import estimators
from backfold.run import state
from sweeps import FITS, assert_same, calm_scores, write_study


def run_out(*args, **keywords):
    raise MemoryError("Unable to allocate 80 GiB")


def test_the_driver_says_what_ran_out(monkeypatch):
    monkeypatch.setattr(state.Run, "__init__", run_out)
    with pytest.raises(
        bf.BackfoldError, match=r"ran out of memory \(Unable to allocate 80 GiB\). Use"
    ) as raised:
        bf.backtest(bf.make_regression(100), Ridge(), time="time", target="y", horizon=1)
    assert isinstance(raised.value, MemoryError)


def test_a_fit_that_ran_out_is_made_again_by_the_next_run(tmp_path, monkeypatch):
    study, fit = write_study(tmp_path), Ridge.fit
    with monkeypatch.context() as short:
        short.setattr(Ridge, "fit", lambda self, *data: (run_out if self.alpha == 1 else fit)(self, *data))
        first = bf.Study(study).run(workers=0)
    pd.testing.assert_series_equal(
        first.failures["cause"], pd.Series(["MemoryError: Unable to allocate 80 GiB"] * 4), check_names=False
    )
    second = bf.Study(study).run(workers=0)
    assert (second.summary["fits"]["failed"], second.summary["fits"]["reused"]) == (0, FITS - 4)
    assert_same(second.scores, calm_scores(tmp_path / "calm"))


def test_an_audit_that_ran_out_is_made_again_by_the_next_run(tmp_path, monkeypatch):
    study = bf.Study(write_study(tmp_path))
    with monkeypatch.context() as short:
        short.setattr(estimators, "_test", run_out)
        assert "ran out of memory" in json.dumps(study.run(workers=0).summary)
    assert "could not be audited" not in json.dumps(study.run(workers=0).summary)
