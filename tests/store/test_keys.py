"""The key of the scores changes whenever they may."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from backfold.data.prices import Prices
from backfold.metrics.scorer import TestSet
from backfold.splits.rows import Rows
from backfold.store import fingerprint
from backfold.store.fingerprint import Fingerprints
from backfold.store.keys import Keys, hash_rows
from backfold.study.spans import Span
from backfold.study.spec import Trading
from backfold.trading.simulation import Trader
from differential import planned
from tables import panel


@pytest.fixture(scope="module")
def context():
    return planned(panel(), [Ridge()], entity="e").context


def trading(context, prices, table=None, section=Trading):
    entity, step = np.nonzero(~np.isnan(prices.T))
    table = replace(table or context.table, prices=Prices(entity, step, prices[step, entity], len(prices)))
    trader = Trader(table, section(price="price", hold=2, cost_bps=5, periods_per_year=252))
    return replace(context.scorer, table=table, requested=("net_sharpe",), trader=trader)


def key_and_score(context, scorer):
    step = scorer.table.timeline.step
    test_set = TestSet(Rows(np.searchsorted(step, [[20, 30], [37, 45]])))
    forecast = np.ones((1, 1, len(test_set.rows.index(scorer.table.timeline))))
    key = Keys([scorer], context.scheme, Fingerprints()).scores(test_set)[0]
    return key, scorer.score(test_set, Rows.between(0, 10), forecast)[0, 0]


def prices():
    return np.exp(np.random.default_rng(0).normal(0, 0.01, (120, 2)).cumsum(axis=0))


def test_every_field_of_the_rules_is_in_the_key_even_a_new_one(context):
    class Borrowing(Trading):
        fee_bps: float = 0

    scorer = trading(context, prices(), section=Borrowing)
    others = {"hold": Span(3), "rebalance": Span(3), "position": "long_only"}
    rules = (
        scorer.trader.rules.model_copy(update={key: others.get(key, 3)}) for key in Borrowing.model_fields
    )
    changed = [replace(scorer, trader=replace(scorer.trader, rules=one)) for one in rules]
    scorers = [scorer, replace(scorer), replace(scorer, requested=("r2",)), *changed]
    keys = [
        Keys([one], context.scheme, Fingerprints()).scores(TestSet(Rows.between(0, 9)))[0] for one in scorers
    ]
    assert keys[0] == keys[1]
    assert len(set(keys)) == len(keys) - 1


def test_asking_for_the_sharpe_ratio_that_is_scored_anyway_leaves_the_key_alone(context):
    scorer = trading(context, prices())
    first, second = (replace(scorer, requested=names) for names in [("r2",), ("r2", "net_sharpe")])
    assert key_and_score(context, first) == key_and_score(context, second)


def test_a_halted_entitys_next_price_is_in_the_key(context):
    halted, delisted = prices(), prices()
    halted[43:47, 1] = delisted[43:, 1] = np.nan
    first, second = (key_and_score(context, trading(context, one)) for one in (halted, delisted))
    assert first[1] != second[1]
    assert first[0] != second[0]


def test_a_row_that_is_only_traded_is_in_the_key_of_test_rows_alone(context):
    table, rows = context.table, Rows.between(0, 50)
    table = replace(table, timeline=replace(table.timeline, labelled=np.arange(len(table)) != 20))
    numbers = table.features.numbers + (np.arange(len(table)) == 20)[:, None]
    first, second = (
        Keys([trading(context, prices(), one)], context.scheme, Fingerprints())
        for one in (table, replace(table, features=replace(table.features, numbers=numbers)))
    )
    assert first.rows(rows) != second.rows(rows)
    assert first.rows(replace(rows, labelled=True)) == second.rows(replace(rows, labelled=True))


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
    # As in a new process.
    monkeypatch.setattr(fingerprint, "own_source", fingerprint.own_source.__wrapped__)
    assert Fingerprints().of(Ridge()) == before
    (copy / name).write_text("")
    assert Fingerprints().of(Ridge()) != before


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [0.0, np.nan])
def test_the_sign_of_a_zero_or_a_missing_value_changes_no_rows_hash(context, value, dtype):
    def hashes(sign):
        numbers = np.full(context.table.features.numbers.shape, np.copysign(value, sign), dtype)
        table = replace(context.table, features=replace(context.table.features, numbers=numbers))
        return hash_rows(table, [numbers[:, 0]])

    np.testing.assert_array_equal(hashes(1), hashes(-1))
