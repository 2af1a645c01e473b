import numpy as np
import pytest
from sklearn import tree
from sklearn.neighbors import KNeighborsRegressor

from differential import FLAWS, answered, assert_agrees, data, fast_paths, planned, swept


@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize(("classes", "roles"), [(0, {}), (0, {"weight": "w"}), (2, {}), (3, {"weight": "w"})])
def test_trees_equal_scikit_learn(flaw, classes, roles):
    task = "Classifier" if classes else "Regressor"
    best, random = getattr(tree, f"DecisionTree{task}"), getattr(tree, f"ExtraTree{task}")
    models = [
        best(max_features=2, max_depth=4),
        best(max_features=2, random_state=np.random.RandomState(1), ccp_alpha=0.01),
        best(
            max_leaf_nodes=5, **{"class_weight": "balanced"} if classes else {"criterion": "absolute_error"}
        ),
        random(min_samples_leaf=3),
    ]
    plan = planned(data(flaw, classes), models, **roles)
    assert answered(plan) == 4
    assert_agrees(plan, 0)
    assert_agrees(plan, 0)


@pytest.mark.parametrize("rows", [slice(0, 20), slice(60, 70)])
def test_missing_values_go_through_the_trees_own_checks(rows):
    frame = data()
    frame.loc[rows, "x0"] = np.nan
    assert_agrees(planned(frame, [tree.DecisionTreeRegressor(max_depth=3)]), 0)


def test_what_a_tree_checks_is_still_checked():
    models = [tree.DecisionTreeRegressor(criterion="poisson"), tree.DecisionTreeRegressor(max_depth=0)]
    plan = planned(data(), [*models, KNeighborsRegressor(0)])
    assert {fast_path for fast_path, _ in fast_paths(plan)} == {"plain"}
    for _ in range(2):
        for cause, word in zip(swept(plan), ["negative", "max_depth", "n_neighbors"], strict=True):
            assert word in cause
