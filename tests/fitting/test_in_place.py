import numpy as np
import pytest
from sklearn.base import clone
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Lasso, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from differential import data, planned


@pytest.mark.parametrize("roles", [{}, {"weight": "w"}])
@pytest.mark.parametrize(
    "steps",
    [
        (SimpleImputer(add_indicator=True), StandardScaler(), Ridge()),
        (StandardScaler(), SimpleImputer(), Lasso(0.01)),
        (KNNImputer(copy=False), StandardScaler(), Ridge(copy_X=False)),
    ],
)
def test_a_refit_without_copies_is_the_same_model_and_leaves_rows_alone(steps, roles):
    frame = data()
    frame.loc[::7, "x0"] = np.nan
    plan = planned(frame, [make_pipeline(*steps)], **roles)
    table, wanted = plan.table, clone(plan.candidates[0].estimator)
    rows = table.features.numbers.copy()
    model = plan.context.fit(0, np.arange(len(table)))
    wanted.fit(rows.copy(), table.target, **{f"{wanted.steps[-1][0]}__sample_weight": table.weight})
    np.testing.assert_array_equal(table.features.numbers, rows)
    assert repr(model) == repr(wanted)
    np.testing.assert_array_equal(model.predict(rows.copy()), wanted.predict(rows.copy()))
