"""What the store may and may not give back."""

import pytest
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import backfold as bf
from tables import panel, run, scores

OWN_MODEL = """
from sklearn.linear_model import Ridge

class Own(Ridge):
    def predict(self, X):
        import offsets
        return super().predict(X) + offsets.OFFSET + 0
"""


def reused(result):
    return result.summary["fits"]["reused"]


def test_a_rerun_a_new_candidate_and_a_new_metric_cost_only_what_is_new(tmp_path):
    def go(depths, **keys):
        return run(
            panel(), DecisionTreeRegressor(), grid={"max_depth": depths}, **({"store": tmp_path} | keys)
        )

    first, again = go([1, 2]), go([1, 2])
    assert (reused(first), reused(again)) == (0, 30)
    assert (scores(first) == scores(again)).all()
    assert first.headline == again.headline
    assert reused(go([3, 1, 2])) == 30
    keys = {"metrics": ["neg_mean_absolute_error"], "trading": {"price": "price", "cost_bps": 3, "hold": 1}}
    rescored = go([1, 2], **keys)
    assert reused(rescored) == 30
    assert scores(rescored) == pytest.approx(scores(go([1, 2], store=None, **keys)), abs=1e-12)


@pytest.mark.parametrize("column", ["x0", "y", "w"])
def test_one_changed_cell_refits_just_the_folds_that_hold_it(tmp_path, column):
    table, cv = panel(entities="a"), bf.Rolling(20, 20)
    run(table, Ridge(), cv, weight="w", store=tmp_path)
    table.loc[45, column] += 1e-9
    assert reused(run(table, Ridge(), cv, weight="w", store=tmp_path)) == 3


def test_changed_prices_change_the_stored_sharpe_ratio(tmp_path):
    table, keys = panel(entities="a"), {"metrics": ["net_sharpe"], "trading": {"price": "price"}}
    run(table, Ridge(), store=tmp_path, **keys)
    table.loc[50, "price"] *= 1.1
    assert scores(run(table, Ridge(), store=tmp_path, **keys)) == pytest.approx(
        scores(run(table, Ridge(), **keys))
    )


def test_appended_rows_leave_anchored_folds_stored(tmp_path):
    table, cv = panel(), bf.Expanding(test=20, anchor="2020-02-26")
    steps = table["t"].unique()
    run(table[table["t"] < steps[85]], Ridge(), cv, store=tmp_path)
    later = run(table, Ridge(), cv, store=tmp_path)
    assert (reused(later), later.summary["splits"]) == (2, 4)


def test_seeds_closures_and_frozen_state_are_part_of_the_key(tmp_path):
    def shifted(by):
        return make_pipeline(FunctionTransformer(lambda X: X + by), Ridge())

    def frozen(level):
        return FrozenEstimator(DummyRegressor().fit([[0]], [level]))

    for make in (shifted, frozen, lambda seed: DecisionTreeRegressor(random_state=seed)):
        assert [reused(run(panel(), make(value), store=tmp_path)) for value in (1, 2, 1)] == [0, 0, 15]


@pytest.mark.parametrize("edited", ["own.py", "offsets.py"])
def test_edited_user_code_is_refitted(tmp_path, edited):
    (tmp_path / "own.py").write_text(OWN_MODEL)
    (tmp_path / "offsets.py").write_text("OFFSET = 0 + 0\n")
    (tmp_path / "study.yaml").write_text(
        "data: {time: t, target: y, horizon: 1, features: [x0]}\nmodels: "
        "{m: {steps: [{class: own.Own}]}}\nchecks: []"
    )
    study = bf.Study(tmp_path / "study.yaml", panel())
    first = study.run(workers=0)
    assert study.plan().summary["fits"]["reusable"] == reused(study.run(workers=0)) == 15
    (tmp_path / edited).write_text((tmp_path / edited).read_text().replace("+ 0", "+ 9"))
    changed = study.run(workers=0)
    assert reused(changed) == 0
    assert changed.headline["value"] < -5 < first.headline["value"]
