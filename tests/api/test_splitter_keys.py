"""What a splitter was given is used by `backtest`, or refused."""

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from tables import panel

TABLE = panel(entities="abc").assign(end=lambda rows: rows["t"] + pd.Timedelta(days=9))
ROLES = {"time": "t", "entity": "e", "horizon": 5}


def backtest(cv, **keys):
    checks = ["nested"] if cv.scheme.inner else []
    return bf.backtest(TABLE, Ridge(), cv, target="y", features=["x0"], checks=checks, workers=0, **keys)


@pytest.mark.parametrize(
    ("own", "called", "meant"),
    [
        ({"horizon": 5, "entity": "e"}, {"time": "t"}, ROLES),
        (ROLES, {}, ROLES),
        (ROLES, ROLES | {"horizon": "5"}, ROLES),
        ({"time": TABLE["t"], "entity": TABLE["e"].to_numpy()}, {"horizon": 5}, ROLES),
        ({"time": TABLE["t"], "entity": TABLE["e"]}, ROLES, ROLES),
        ({"label_end": "end"}, {"time": "t"}, {"time": "t", "label_end": "end"}),
        ({"inner": bf.PurgedKFold(3, **ROLES)}, {}, ROLES),
        ({"seed": 3, "paths": 2}, ROLES, ROLES | {"seed": 3}),
    ],
)
def test_the_folds_are_the_same_wherever_a_key_is_given(own, called, meant):
    cv = bf.CPCV(**own)
    result, wanted = backtest(cv, **called), backtest(bf.CPCV(paths=own.get("paths")), **meant)
    assert result.summary["study"]["data"] == wanted.summary["study"]["data"]
    pd.testing.assert_frame_equal(result.splits, wanted.splits)


def test_a_ragged_panel_is_purged_by_each_entitys_own_steps():
    table = TABLE[(TABLE["e"] == "a") | (TABLE["t"].dt.day_of_week == 0)]
    cv = bf.CPCV(horizon=5, entity="e", time="t")
    splits = bf.backtest(table, Ridge(), cv, target="y", features=["x0"], checks=[], workers=0).splits
    pd.testing.assert_frame_equal(splits, cv.folds(table).split_table(), check_dtype=False)
    assert not splits.equals(bf.CPCV(horizon=5, time="t").folds(table).split_table())


@pytest.mark.parametrize(
    ("own", "called", "message"),
    [
        ({"entity": "two"}, {}, "`entity` differs"),
        ({"time": "end"}, {}, "`time` differs"),
        ({"horizon": 1}, {}, "`horizon` differs"),
        ({"seed": 0}, {"seed": 1}, "`seed` differs"),
        ({"label_end": "end"}, {}, "not both"),
        ({"time": TABLE["end"]}, {}, "the column 't'"),
        ({"entity": TABLE.index % 7}, {"entity": None}, "with a column"),
        ({"inner": bf.PurgedKFold(3, horizon=9)}, {}, "`horizon` differs"),
        ({}, {"split": {"scheme": "holdout"}}, "both give the scheme"),
        ({}, {"time": None}, "time"),
    ],
)
def test_a_conflict_with_the_call_is_refused(own, called, message):
    with pytest.raises(bf.InputError, match=message):
        backtest(bf.CPCV(**own), **ROLES | called)


def test_a_conflict_with_the_inner_splitter_is_refused():
    with pytest.raises(bf.InputError, match="`entity` differs between the splitter and its `inner`"):
        bf.CPCV(entity="e", inner=bf.PurgedKFold(3, entity="two"))
