"""The key of the scores changes whenever they may."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from backfold.metrics.scorer import TestSet
from backfold.splits.rows import Rows
from backfold.store import fingerprint
from backfold.store.fingerprint import Fingerprints
from backfold.store.keys import Keys
from backfold.study.spec import Trading
from backfold.trading.simulation import Trader
from differential import planned
from tables import panel


@pytest.fixture(scope="module")
def context():
    return planned(panel(), [Ridge()], entity="e").context


def trading(context, prices, table=None, section=Trading):
    table = replace(table or context.table, prices=prices)
    trader = Trader(table, section(price="price", hold=2, cost_bps=5, periods_per_year=252))
    return replace(context.scorer, table=table, requested=("net_sharpe",), trader=trader)


def key_and_score(context, scorer):
    step = scorer.table.timeline.step
    test_set = TestSet(Rows(np.searchsorted(step, [[20, 30], [37, 45]])))
    forecast = np.ones((1, 1, len(test_set.rows.index(scorer.table.timeline))))
    key = Keys(scorer, context.scheme, Fingerprints()).scores(test_set)
    return key, scorer.score(test_set, Rows.between(0, 10), forecast)[0, 0]


def prices():
    return np.exp(np.random.default_rng(0).normal(0, 0.01, (120, 2)).cumsum(axis=0))


def test_every_field_of_the_rules_is_in_the_key_even_a_new_one(context):
    class Borrowing(Trading):
        borrow_bps: float = 0

    scorer = trading(context, prices(), section=Borrowing)
    changed = [
        replace(scorer, trader=replace(scorer.trader, rules=scorer.trader.rules.model_copy(update={key: 3})))
        for key in Borrowing.model_fields
    ]
    scorers = [scorer, replace(scorer), replace(scorer, requested=("r2",)), *changed]
    keys = [Keys(one, context.scheme, Fingerprints()).scores(TestSet(Rows.between(0, 9))) for one in scorers]
    assert keys[0] == keys[1]
    assert len(set(keys)) == len(keys) - 1


def test_asking_for_the_sharpe_ratio_that_is_scored_anyway_leaves_the_key_alone(context):
    scorer = trading(context, prices())
    first, second = (replace(scorer, requested=names) for names in [("r2",), ("r2", "net_sharpe")])
    assert key_and_score(context, first) == key_and_score(context, second)


def test_a_price_long_after_the_test_rows_decides_whether_a_halted_entity_is_closed(context):
    halted, delisted = prices(), prices()
    halted[43:100, 1] = delisted[43:, 1] = np.nan
    first, second = (key_and_score(context, trading(context, one)) for one in (halted, delisted))
    assert first[1] != second[1]
    assert first[0] != second[0]


def test_labels_between_the_test_rows_decide_which_steps_are_waited_out(context):
    table, step = context.table, context.table.timeline.step
    kept = np.flatnonzero((step < 30) | (step > 36))
    fewer = replace(
        table,
        timeline=table.timeline.take(kept),
        features=table.features.take(kept),
        target=table.target[kept],
        row=table.row[kept],
    )
    first, second = (key_and_score(context, trading(context, prices(), one)) for one in (table, fewer))
    assert first[1] != second[1]
    assert first[0] != second[0]


def test_prices_that_no_trade_reads_leave_the_key_alone(context):
    other = prices()
    other[:10] *= 2
    other[60:] *= 2
    assert key_and_score(context, trading(context, other)) == key_and_score(
        context, trading(context, prices())
    )


@pytest.mark.parametrize("name", ["fitting/training.py", "study/estimators.py", "private_apis.py"])
def test_a_change_to_the_code_that_fits_changes_a_candidates_key(tmp_path, monkeypatch, name):
    source = Path(fingerprint.__file__).parents[1]
    copy = shutil.copytree(source, tmp_path / "backfold", ignore=shutil.ignore_patterns("__pycache__"))
    before = Fingerprints().of(Ridge())
    monkeypatch.setattr(fingerprint, "__file__", str(copy / "store/fingerprint.py"))
    assert Fingerprints().of(Ridge()) == before
    (copy / name).write_text("")
    assert Fingerprints().of(Ridge()) != before
