import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.linear_model import Ridge

import backfold as bf
import checker
from backfold.data.entities import entity_of
from backfold.scaffold.request import Request
from backfold.scaffold.starter import write_starter
from tables import panel, run

PARTS = {"a": (1, "x/y"), "b": (1, "z"), "c": (10, "x/y"), "d": (2, "z")}
BOTH = ["store", "item"]
TABLE = panel(80, "abcd").assign(
    store=lambda table: [PARTS[name][0] for name in table["e"]],
    item=lambda table: [PARTS[name][1] for name in table["e"]],
)


def lagged(frame):
    return frame.assign(before=frame.groupby(BOTH)["x0"].shift().fillna(0))


def test_distinct_combinations_never_share_a_name():
    texts = ["", "a", "/", "\\", "a/", "/a", "a\\", "\\/", "\\N", "N", None]
    frame = pd.MultiIndex.from_product([texts] * 3).to_frame(index=False, name=["p", "q", "r"])
    assert entity_of(frame, ["p", "q", "r"]).astype(str).nunique() == len(frame)


def test_it_is_one_entity_and_the_outputs_join_back_by_its_parts(tmp_path):
    keys = {"cv": bf.PurgedKFold(2), "trading": {"price": "price"}, "features": ["x0", "before", "store"]}
    keys |= {"prepare": lagged, "baselines": ["entity_mean"]}
    single, both = run(TABLE, Ridge(), **keys), run(TABLE, Ridge(), entity=BOTH, out=tmp_path, **keys)
    assert both.headline == pytest.approx(single.headline)
    assert not checker.check(tmp_path)
    own = ["time", "entity_store", "entity_item"]
    for made in (both.predictions, both.predict(TABLE)):
        joined = made.merge(TABLE.reset_index(), left_on=own, right_on=["t", *BOTH], validate="1:1")
        assert joined["index"].tolist() == made["row"].tolist()
    assert set(both.holdings["entity_store"]) == {1, 2, 10}
    assert set(both.holdings["entity"]) == {"1/x\\/y", "1/z", "10/x\\/y", "2/z"}


def test_neither_dtypes_nor_the_order_of_rows_change_a_number():
    tables = [TABLE, TABLE.astype({"store": float, "item": "category"}), TABLE.astype({"store": str})[::-1]]
    first, *others = (run(one, Ridge(), bf.PurgedKFold(2, unseen=2), entity=BOTH) for one in tables)
    for other in others:
        assert other.headline == first.headline
        assert other.summary["data"] == first.summary["data"]


def test_splitters_and_labels_take_the_parts():
    def tested(**keys):
        return [test.tolist() for _, test in bf.PurgedKFold(2, time="t", horizon=2, **keys).split(TABLE)]

    expected = tested(entity="e", unseen=["b"])
    assert tested(entity=BOTH, unseen=[[1, "z"]]) == tested(entity=TABLE[BOTH], unseen=["1/z"]) == expected
    labels = [bf.forward_return(TABLE, "price", time="t", horizon=2, entity=one) for one in ("e", BOTH)]
    pd.testing.assert_frame_equal(*labels)
    result = run(TABLE.drop(columns="e"), Ridge(), bf.Holdout(entity=BOTH), entity=None)
    assert result.summary["data"]["entities"] == 4


@pytest.mark.parametrize(
    ("entity", "message"),
    [
        ([], "at least one column"),
        (["store", "store"], "each only once"),
        (["store", "itme"], "item"),
        (["store", "t"], "'t' is the time"),
        (["store", "gaps"], "gaps"),
    ],
)
def test_bad_parts_are_refused(entity, message):
    with pytest.raises(bf.InputError, match=message):
        run(TABLE.assign(gaps=np.where(TABLE.index == 3, None, "a")), Ridge(), entity=entity)


@pytest.mark.parametrize("entity", [None, "store, item"])
def test_init_takes_or_finds_the_parts(entity, tmp_path):
    TABLE[["t", *BOTH, "y"]].to_csv(tmp_path / "sales.csv", index=False)
    path = tmp_path / "s.yaml"
    write_starter(Request(str(tmp_path / "sales.csv"), path, horizon=1, entity=entity))
    assert yaml.safe_load(path.read_text())["data"]["entity"] == BOTH
