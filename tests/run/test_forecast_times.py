"""`predict` marks the forecasts, and says what time each is for."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.cli.inspect import predict
from backfold.errors import InputError
from backfold.report.predictions import gap_note, latest_lines, scored_line

LABEL = {"label": {"kind": "forward_value", "column": "x"}, "target": "made"}


def rows(times):
    values = np.random.default_rng(0).normal(size=(2, len(times)))
    return pd.DataFrame({"t": times, "x": values[0], "y": values[1]})


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr("backfold.report.page.render_page", lambda run: "")

    def model(table, estimator=None, **data):
        study = {
            "data": {"time": "t", "target": "y", "features": ["x"]} | data,
            "split": {"scheme": "expanding", "splits": 2},
            "models": {"m": {"estimator": Ridge() if estimator is None else estimator}},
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


def planned(frame):
    return frame.assign(plan=frame["y"].shift(-3), name=frame["y"].where(frame["y"] > 1).shift(-3))


def test_a_coming_time_is_forecast_only_once_its_plan_is_given(model, caplog):
    table = rows(pd.date_range("2024-01-01", periods=83))
    table.loc[80:, "x"], features = np.nan, ["plan", "name"]
    keys = {"prepare": planned, "features": features, "cleared": features, "horizon": 3, **LABEL}
    saved = model(table[:80], HistGradientBoostingRegressor(max_iter=2), **keys)
    for given in (80, 82, 83):
        scored = saved.predict(table[:given])
        assert scored["label_end"][scored["is_forecast"]].tolist() == table["t"][80:given].tolist()
        assert scored["prediction"].isna().tolist() == [False] * (given - 3) + [True] * 3
        # Only the rows whose own outcome is in are worth a warning.
        assert (f"from {83 - given} of the latest rows, which lack 'plan'." in caplog.text) == (given < 83)
        caplog.clear()
    assert "the latest have no prediction" in scored_line(saved.predict(table[:80]))


def test_the_day_a_week_after_a_holiday_is_said_to_have_no_forecast(model):
    table = rows(pd.bdate_range(end="2024-05-03", periods=80, tz="Europe/Paris"))
    saved = model(table, horizon="7D", **LABEL)
    assert gap_note(saved.predict(table)) is None
    assert "skip 1 time step (2024-05-08)." in gap_note(saved.predict(table.drop(index=77)))


def test_the_latest_weights_are_shown_with_the_time_to_trade():
    times = pd.to_datetime(["2024-05-02", "2024-05-03", "2024-05-03"])
    table = pd.DataFrame({"time": times, "entity": ["a", "a", "b\x1b"], "weight": [1, 0.25, -0.75]})
    _, title, _, *held, _ = latest_lines(table, lag=1)
    assert title.startswith("To hold 1 time step after 2024-05-03,")
    assert [line.split() for line in held] == [["a", "25.0%"], ["b", "-75.0%"]]


def test_the_command_gives_the_forecasts_alone_and_shows_them(model, tmp_path, capsys):
    table, out = rows(pd.bdate_range(end="2024-03-08", periods=80)), tmp_path / "forecasts.csv"
    saved = model(table, horizon=2, **LABEL)
    table.to_csv(tmp_path / "rows.csv", index=False)
    predict(tmp_path / "out", str(tmp_path / "rows.csv"), out, trust=True, forecasts=True)
    written, said = pd.read_csv(out), capsys.readouterr()
    assert written["label_end"].tolist() == ["2024-03-11", "2024-03-12"]
    assert written["prediction"].tolist() == pytest.approx(saved.predict(table)["prediction"][-2:].tolist())
    assert ["2024-03-12", f"{written['prediction'][1]:.5g}"] in map(str.split, said.out.splitlines())
    assert "found no evidence of skill" in said.err
    table[:-2].to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="add later rows"):
        predict(tmp_path / "out", str(tmp_path / "rows.csv"), trust=True, forecasts=True)


@pytest.mark.parametrize(
    ("times", "horizon", "dropped", "said"),
    [
        (
            pd.date_range(end="2012-10-31 23:00", periods=1600, freq="h"),
            "168h",
            [*range(1000), *range(1529, 1565)],
            "36 time steps (2012-11-05 01:00 to 2012-11-06 12:00). Each forecast is made from the row one "
            "horizon earlier, and the table has none there (2012-10-29 01:00 to 2012-10-30 12:00).",
        ),
        (pd.date_range(end="2024-05-03", periods=300), "28D", [298], "1 time step (2024-05-30)."),
        (pd.date_range(end="2024-04-30", periods=80, freq="ME"), "3mo", [78], "1 time step (2024-06)."),
        (
            pd.date_range(end="2024-03-30", periods=600, freq="h", tz="Europe/Paris"),
            "48h",
            [598],
            "1 time step (2024-04-01).",
        ),
    ],
    ids=["few weeks", "beyond a week", "months", "clock change"],
)
def test_every_skipped_time_is_warned_of(model, caplog, times, horizon, dropped, said):
    table = rows(times)
    saved = model(table, horizon=horizon, **LABEL)
    saved.predict(table)
    assert not caplog.text
    saved.predict(table.drop(index=dropped))
    assert said in caplog.text


@pytest.mark.parametrize("step", ["16h", "2D", "3D", "14D", "28D", "30D", "35D"])
@pytest.mark.parametrize("count", [12, 20, 26, 130])
def test_evenly_spaced_rows_skip_a_time_only_where_one_is_missing(step, count):
    times = pd.date_range("2010-01-04", periods=count, freq=step)
    ends = times + 7 * pd.Timedelta(step)
    table = pd.DataFrame({"time": times, "label_end": ends, "is_forecast": ends > times[-1]})
    assert gap_note(table) is None
    assert f"skip 1 time step ({ends[-2]:%Y-%m-%d}" in gap_note(table.drop(index=count - 2))
