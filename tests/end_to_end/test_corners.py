"""Studies at the edges of what a user may ask."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import backfold as bf
from backfold.report.page import render_page
from backfold.store.run_folder import SavedRun, check_writable
from tables import panel, run

GRID = {"alpha": [1, 100]}


class Slope:
    """Has no scikit-learn tags, and no attribute that shows it to be fitted."""

    def get_params(self, deep=True):
        return {}

    def set_params(self):
        return self

    def fit(self, X, y):
        self.line = np.polyfit(np.asarray(X)[:, 0], y, 1)
        return self

    def predict(self, X):
        return np.polyval(self.line, np.asarray(X)[:, 0])


class Hungry(Slope, BaseEstimator):
    def fit(self, X, y):
        if len(X) < 80:
            raise ValueError("too few rows")
        return super().fit(X, y)


class Bare:
    pass


def study_file(folder, table, model, rest=""):
    table.to_parquet(folder / "rows.parquet")
    (folder / "study.yaml").write_text(
        "data: {path: rows.parquet, time: t, target: y, horizon: 0, features: [x0]}\n"
        f"models: {{own: {{steps: [{{class: {model}}}]}}}}\ncluster: {{workers: 0}}\n{rest}"
    )
    return folder / "study.yaml"


def test_an_untagged_class_in_a_pipeline_can_be_permuted():
    result = run(panel(), make_pipeline(StandardScaler(), Slope()), bf.PurgedKFold(2), checks=["importance"])
    assert "importance" in result.summary["tables"], result.summary["notes"]


def test_a_class_that_cannot_be_cloned_is_refused(tmp_path):
    with pytest.raises(bf.InputError, match="BaseEstimator"):
        bf.Study(study_file(tmp_path, panel(), f"{__name__}.Bare")).run()


def test_one_forward_window_has_a_headline():
    result = run(panel(400), Ridge(), bf.Expanding(splits=1), grid=GRID)
    assert result.verdict == "skill"


def test_a_metric_that_no_split_can_give_makes_no_choice():
    table, cv = panel(entities="a"), bf.Expanding(train=40, test=1)
    result, alone = run(table, Ridge(), cv, grid=GRID), run(table, Ridge(), cv)
    assert result.summary["headline"] == pytest.approx(alone.summary["headline"])
    assert "undefined on every split" in result.summary["notes"][0]


def test_the_run_outlives_a_nested_check_in_which_every_candidate_fails():
    result = run(panel(entities="a"), Hungry(), bf.PurgedKFold(4), checks=["nested"])
    assert result.verdict == "skill"
    assert "nested check was left out" in result.summary["notes"][0]


def test_one_remaining_group_is_cut_again_for_nested_tuning():
    result = run(panel(), Ridge(), bf.CPCV(3, 2), grid=GRID, checks=["nested"])
    assert result.summary["headline"]["method"] == "nested"


def test_steps_spent_waiting_for_a_label_count_in_the_returns():
    table = panel(200, entities="a")
    table["y"] = table["y"].where(table.index % 10 == 0)
    result = run(table, Ridge(), bf.PurgedKFold(2), trading={"price": "price", "lag": 0})
    position = np.sign(result.predictions.set_index("time")["prediction"]).reindex(table["t"], fill_value=0)
    before, moves = position.shift(fill_value=0), table.set_index("t")["price"].pct_change()
    held = position + (before * (1 + moves) / (1 + before * moves)).fillna(0)
    earned = (held.shift() * moves).fillna(0)[:193]
    assert result.returns["net"].to_numpy() == pytest.approx(earned.to_numpy())
    assert result.summary["trading"]["winner"]["sharpe"] == pytest.approx(
        earned.mean() / earned.std() * 252**0.5
    )


@pytest.mark.parametrize("kind", ["int32", "uint8", "float32"])
def test_numeric_times_keep_their_type(kind):
    table = panel(entities="a").assign(t=np.arange(120, dtype=kind))
    assert run(table, Ridge(), bf.Expanding(splits=2)).predictions["time"].dtype == kind


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": "t"}, "also the time"),
        ({"entity": "t"}, "cannot be the entity"),
        ({"target": "later"}, "holds times"),
        ({"trading": {"price": "nothing"}}, "missing in every row"),
        ({"weight": "late", "cv": bf.Expanding(splits=2)}, "split 0 has a weight of 0"),
        ({"cv": bf.Landmark(start="")}, "must be a time"),
        ({"cv": bf.Landmark(start="03/02/2020")}, "must be a time"),
        ({"cv": bf.Expanding(test="1ns")}, "finer than the time column"),
    ],
)
def test_refusals(keys, message):
    table = panel().assign(nothing=np.nan)
    table = table.assign(later=table["t"] + pd.Timedelta("1D"), late=table.index > 150)
    with pytest.raises(bf.InputError, match=message):
        run(table, Ridge(), **keys)


def test_a_folder_that_cannot_be_looked_at_is_refused(tmp_path):
    with pytest.raises(bf.InputError, match="Cannot write"):
        check_writable(tmp_path / ("x" * 300))


def test_whole_times_too_close_for_a_float_still_make_a_report():
    result = run(panel(entities="a").assign(t=2**60 + np.arange(120)), Ridge())
    assert "Score in each period" in render_page(SavedRun(result.summary, result.tables))
