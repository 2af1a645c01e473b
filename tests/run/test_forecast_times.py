"""`predict` marks the forecasts, and says what time each is for."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.report.predictions import scored_line

LABEL = {"label": {"kind": "forward_value", "column": "x"}, "target": "made"}


def rows(times):
    values = np.random.default_rng(0).normal(size=(2, len(times)))
    return pd.DataFrame({"t": times, "x": values[0], "y": values[1]})


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr("backfold.report.page.render_page", lambda run: "")

    def model(table, **data):
        study = {
            "data": {"time": "t", "target": "y", "features": ["x"]} | data,
            "split": {"scheme": "expanding", "splits": 2},
            "models": {"m": {"estimator": Ridge()}},
            "baselines": ["constant"],
            "checks": [],
            "store": None,
            "cluster": {"workers": 0},
        }
        return bf.Study(study, table).run(tmp_path / "out").model()

    return model


@pytest.mark.parametrize(
    ("times", "horizon", "ahead"),
    [
        (pd.bdate_range(end="2024-03-07", periods=80), 3, 3),
        (pd.date_range(end="2024-03-07", periods=80), "7D", 7),
        (pd.date_range(end="2024-03-31 05:00", periods=80, freq="h", tz="Europe/Paris"), 6, 6),
        (pd.date_range(end="2024-02-29", periods=80, freq="ME"), 2, 2),
        (pd.Index(range(0, 800, 10)), 2, 2),
    ],
    ids=["weekdays", "duration", "hours", "months", "numbers"],
)
def test_the_forecasts_of_the_study_s_own_rows_are_for_the_times_that_come(model, times, horizon, ahead):
    table = rows(times[:-ahead])
    scored = model(table, horizon=horizon, **LABEL).predict(table)
    assert scored["label_end"].tolist() == times[ahead:].tolist()
    assert scored["is_forecast"].tolist() == [False] * (len(table) - ahead) + [True] * ahead


def test_a_row_that_was_trained_on_is_no_forecast_and_the_message_says_so(model):
    table = rows(pd.bdate_range(end="2024-03-08", periods=80))
    saved = model(table[:-2], horizon=1)
    assert "None is a forecast" in scored_line(saved.predict(table[:-2]))
    assert "2 are forecasts, for 2024-03-08 to 2024-03-11" in scored_line(saved.predict(table))
    assert "1 is a forecast, for 2024-03-11 " in scored_line(saved.predict(table[-1:]))
    earlier_release = replace(saved, times=None).predict(table)
    assert list(earlier_release) == ["row", "time", "prediction", "after_cutoff"]
    assert "run the study again" in scored_line(earlier_release)


def test_a_stated_label_end_is_passed_on_and_a_missing_code_is_missing_in_memory_too(model):
    table = rows(pd.date_range("2024-01-01", periods=80, tz="UTC"))
    table = table.assign(known=table["t"] + pd.Timedelta("36h"), y=table["y"].mask(table.index > 76, -200))
    saved = model(table, label_end="known", read={"missing": [-200]})
    scored = saved.predict(table)
    assert (scored["label_end"].tolist(), scored["is_forecast"].sum()) == (table["known"].tolist(), 3)
    assert saved.predict(table.drop(columns="known"))["label_end"].isna().all()
