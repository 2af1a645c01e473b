from types import SimpleNamespace

import backfold as bf
from backfold import forward_value


def build(rows):
    keys = {"time": "time", "entity": "entity", "horizon": 1}
    rows["y"] = bf.forward_return(rows, "close", **keys)["target"]
    rows["next_close"] = forward_value(rows, "close", **keys)["target"]
    # Beside `bf`, the attributes `data` and `values` make cloudpickle import `backfold.data.values`.
    past = SimpleNamespace(data=rows.groupby("entity")["close"].pct_change(3).fillna(0))
    return rows.assign(momentum=past.data.values)
