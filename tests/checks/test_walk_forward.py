"""The walk-forward check of a costly search refits less often, and shares its last fits with the sweep."""

import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import backfold as bf
from backfold.checks import walk_forward
from backfold.cluster.progress import Progress
from checker import check
from tables import panel, run

TREES = {"tree": (DecisionTreeRegressor(), {"max_depth": [1, 3]})}


@pytest.fixture(autouse=True)
def _all_costly(monkeypatch):
    monkeypatch.setattr(walk_forward, "_COSTLY", 1)


@pytest.mark.parametrize(
    ("cv", "groups"),
    [(bf.CPCV(6, 2, embargo=3), [1, 2, 4]), (bf.CPCV(10, 2), [1, 2, 4, 8]), (bf.PurgedKFold(4), [1, 3])],
    ids=repr,
)
def test_each_window_trains_on_the_past_and_the_last_is_a_split_of_the_sweep(cv, groups, monkeypatch):
    begun = {}
    monkeypatch.setattr(Progress, "begin", lambda self, label, *counts: begun.update({label: counts}))
    result = run(panel(240), TREES, cv, checks=["walk_forward"])
    tested = result.tables["walk_forward_winner_predictions"]
    assert list(tested.groupby("split")["time"].min()) == list(result.tables["groups"]["start"][groups])
    assert begun["Walk-forward"] == (2 * len(groups), 2)
    last = result.predictions.query("split == split.max()")
    assert tested.query("split == split.max()")["prediction"].tolist() == last["prediction"].tolist()


def test_its_figures_are_recomputed_for_a_traded_study_with_a_sealed_period(tmp_path):
    table = panel(240)
    table.loc[table.index % 17 == 0, "y"] = None
    keys = {"trading": {"price": "price"}, "metrics": ["net_sharpe"], "checks": ["walk_forward"]}
    result = run(table, TREES, bf.CPCV(6, 2, sealed="10%"), out=tmp_path, **keys)
    assert result.summary["walk_forward"]["splits"] == 3
    assert check(tmp_path) == []


def test_linear_models_are_refitted_for_every_group():
    assert run(panel(240), Ridge(), checks=["walk_forward"]).summary["walk_forward"]["splits"] == 5
