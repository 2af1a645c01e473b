"""A path whose blocks have different rules, against one account of shares and cash."""

import numpy as np
import pandas as pd
import pytest

from account import Simulation
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.stats.performance import returns_table
from backfold.study.spec import StudySpec
from backfold.sweep.executor import Executor
from trading.markets import KINDS, RULES, market, pick, rules, with_bars
from trading.test_account import assert_close, barrier_exits

VARIED = ("hold", "rebalance", "position", "lag", "target_volatility")


def traded(table, common, each, **data):
    """The returns of a path whose four blocks take these rules, and their starts. It adds the signals."""
    grid = [{f"trading.{key}": [own.get(key)] for key in VARIED} for own in each]
    study = {
        "data": {"time": "time", "entity": "entity", "universe": "universe"} | data,
        "split": {"scheme": "expanding", "splits": 4},
        "models": {"view": {"column": "view", "grid": grid}},
        "metrics": ["net_sharpe"],
        "trading": common,
        "cluster": {"workers": 0},
        "store": None,
    }
    plan = make_plan(load_inputs(StudySpec.checked(study), table))
    with Executor(plan) as executor:
        (paths,) = executor.predict(plan.folds, {(block, block): block for block in range(4)})
        tested = plan.table.row[paths.index]
        signals = {"signal": paths.outcomes(0).signal(paths.forecast(0)), "scale": paths.outcomes(0).scale}
        for name, values in signals.items():
            table.loc[tested, name] = values
        starts = plan.table.timeline.clock.times([block.first for block in plan.folds.blocks])
        return pd.concat(returns_table(paths).pieces()), starts


@pytest.mark.parametrize("seed", range(16))
def test_a_path_that_switches_rules_equals_the_account(seed):
    random = np.random.default_rng(seed)
    table, barriers = market(random, KINDS[seed % len(KINDS)]), seed % 3 == 2
    common = rules(random, RULES[-1])
    common = {key: value for key, value in common.items() if key not in VARIED or key == "position"}
    each = [rules(random, pick(random, *RULES)) for _ in range(4)]
    each = [{key: own[key] for key in VARIED if key in own} for own in each]
    data = {"target": "y", "horizon": 0}
    if barriers:
        table, label = with_bars(random, table.dropna(subset="price").reset_index(drop=True), True)
        table = table.drop(columns="y").assign(view=np.sign(table["view"]).replace(0, 1).astype(int))
        data = {"target": "barrier", "label": label, "horizon": 4}
        for own in each[seed % 2 :: 2]:
            own.pop("hold", None), own.pop("rebalance", None)
    returns, starts = traded(table, common, each, **data)

    switches = {start: common | own for start, own in zip(starts, each, strict=True)}
    changes = {
        start: own
        for number, (start, own) in enumerate(switches.items())
        if number and each[number] != each[number - 1]
    }
    table = table.join(barrier_exits(table, 4, True)) if barriers else table
    account = Simulation(table, switches[starts[0]], switches=changes)
    active = account.returns.index[np.array(account.busy) | account.decided]
    expected = account.returns[active[0] : active[-1]].drop(columns="benchmark")
    assert_close(returns.set_index("time"), expected)
    assert expected["turnover"].sum() > 0
