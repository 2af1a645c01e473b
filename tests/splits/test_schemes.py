"""What the registry says of a scheme is what its folds do."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.data.intervals import timeline_of
from backfold.splits.cutting import cut
from backfold.splits.schemes import SCHEMES, comparable
from backfold.study.scheme import Scheme

TIMELINE = timeline_of(np.zeros(240), None, None, 2, None, None)[0]


@pytest.mark.parametrize("name", [name for name in SCHEMES if name != "by_entity"])
def test_each_scheme_is_compared_with_the_studys_gaps(name):
    scheme = Scheme.checked(comparable(Scheme(purge=1, embargo=3), TIMELINE)[name])
    folds = cut(scheme, TIMELINE)
    assert (scheme.scheme, scheme.purge.amount, scheme.embargo.amount) == (name, 1, 3)
    assert folds.split_table()["trained_on_later"].any() != SCHEMES[name].forward
    assert SCHEMES[name].count(scheme, 0) in (None, len(folds))


def test_the_study_files_schema_lists_the_schemes():
    assert Scheme.model_json_schema()["$defs"]["Scheme"]["properties"]["scheme"]["enum"] == list(SCHEMES)


def test_a_splitter_seals_as_a_run_does():
    table, cv = (
        bf.make_regression(200),
        bf.PurgedKFold(3, time="time", horizon=1, embargo="10%", sealed="50%"),
    )
    run = bf.backtest(table, Ridge(), cv, target="y", checks=[], workers=0)
    pd.testing.assert_frame_equal(run.splits, cv.folds(table).split_table(), check_dtype=False)
    assert run.splits["embargoed"][0] == 10
