import numpy as np
import pytest
from benchmarks.markets import FEATURES, market
from benchmarks.repeated_search import Column, noise, run
from scipy.stats import norm
from sklearn.linear_model import Ridge

import backfold
from backfold.stats.multiple_testing import effective_number


def correlated(count, correlation, draws):
    random = np.random.default_rng(0)
    shared, own = random.normal(size=draws), random.normal(size=(count, draws))
    return correlation**0.5 * shared + (1 - correlation) ** 0.5 * own


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9, 0.99])
def test_the_effective_number_keeps_the_best_of_many_tests_at_its_level(correlation):
    count = effective_number(correlated(50, correlation, 120))
    best = correlated(50, correlation, 40_000).max(axis=0)
    assert 0.005 < np.mean(norm.sf(best) * count < 0.05) < 0.053


def test_copies_count_once_and_what_cannot_be_compared_counts_in_full():
    scores = correlated(3, 0, 120)
    assert effective_number(np.repeat(scores, 10, axis=0)) == pytest.approx(3, abs=0.1)
    assert effective_number(np.repeat(scores[:1], 1500, axis=0)) == 2
    assert effective_number(np.repeat(scores[:, :10], 10, axis=0)) == 30
    assert effective_number(np.full((4, 120), np.nan)) == 4


@pytest.mark.parametrize("metric", ["r2", "neg_mean_squared_error", "neg_mean_absolute_error", "net_sharpe"])
def test_independent_candidates_count_in_full_though_they_share_their_hard_periods(metric):
    found = run(noise(0, 20), Column(), {"number": list(range(20))}, metric=metric)
    assert found["multiple_testing"]["effective_candidates"] > 18


def test_one_lucky_candidate_that_is_chosen_for_every_block_is_no_skill():
    found = [run(noise(seed, 10), Column(), {"number": range(10)}, metric="net_sharpe") for seed in range(20)]
    passed = sum(one["headline"]["p_value"] < 0.05 for one in found)
    assert sum(one["verdict"] == "skill" for one in found) <= 1 < passed


def test_a_second_search_round_the_winner_of_noise_is_no_skill(tmp_path):
    table, fine = noise(1, 60), {"scale": [9e-4, 1e-3, 1.1e-3]}
    coarse = run(table, Column(), {"number": range(60)}, metric="net_sharpe", store=str(tmp_path))
    alone, counted, again = (
        run(table, Column(coarse["selected"]), fine, metric="net_sharpe", store=store)
        for store in (None, str(tmp_path), str(tmp_path))
    )
    assert (alone["verdict"], counted["verdict"], counted["trials"]) == ("skill", "no_evidence", 62)
    assert "62 candidates were tried on this data in 2 runs" in " ".join(counted["reasons"])
    assert counted["multiple_testing"]["earlier_sharpes"]["count"] == 59
    assert counted["trading"]["deflated_sharpe"] < 0.7 < 0.95 < alone["trading"]["deflated_sharpe"]
    assert all(alone[key] == counted[key] for key in ("headline", "winner"))
    assert all(again[key] == counted[key] for key in ("p_value", "reasons", "trading"))


def test_near_copies_do_not_undo_the_deflation(tmp_path):
    table, keys = noise(1, 30), {"metric": "net_sharpe", "store": str(tmp_path)}
    run(table, Column(), {"number": range(30)}, **keys)
    # As if it had been killed, so that its Sharpe ratios are unknown.
    next(tmp_path.rglob("*.ended.json")).unlink()
    inputs = run(table, Column(), {"scale": [0.1, 0.2]}, **keys)["trading"]["inputs"]
    by_chance = inputs["periods_per_year"] / inputs["observations"]
    assert inputs["annual_variance"] == pytest.approx(by_chance, rel=0.02)


def test_a_real_signal_survives_a_second_look_and_near_copies_count_as_one(tmp_path):
    table, keys = market(0, strength=0.25), {"features": FEATURES, "horizon": 5, "store": str(tmp_path)}
    first = run(table, Ridge(), {"alpha": np.geomspace(0.1, 100, 24).tolist()}, **keys)
    second = run(table, Ridge(), {"alpha": [20, 30, 40]}, **keys)
    assert (first["verdict"], second["verdict"], second["trials"]) == ("skill", "skill", 27)
    assert 1 <= second["multiple_testing"]["effective_earlier"] < 1.5


def test_each_further_run_of_one_candidate_is_tested_more_strictly(tmp_path):
    table = noise(0, 4).assign(
        **{f"x{k}": lambda rows, k=k: rows[f"x{k}"] + 30 * rows["y"] for k in range(4)}
    )
    found = [run(table, Column(), {}, features=[f"x{k}"], store=str(tmp_path)) for k in range(4)]
    assert [one["p_value"] / one["headline"]["p_value"] for one in found] == pytest.approx([1, 2, 6, 12])


def columns_study(table, names, store=None, **keys):
    models = {name: {"column": name} for name in names}
    data = {"time": "time", "target": "y", "horizon": 1}
    return backfold.Study({"data": data, "models": models, "checks": [], "store": store} | keys, table)


def test_candidates_that_differ_only_in_what_they_add_to_a_baseline_count_in_full():
    table = noise(0, 11).assign(y=lambda rows: rows["y"] + rows["x10"])
    table = table.assign(**{f"x{k}": table["x10"] + table[f"x{k}"] / 1000 for k in range(10)})
    study = columns_study(table, [f"x{k}" for k in range(11)], baselines=["constant", "x10"])
    found = study.run(workers=0).summary
    assert found["trials"] == 10
    assert found["multiple_testing"]["effective_candidates"] > 9


def test_a_column_of_predictions_that_is_made_anew_is_a_new_trial(tmp_path):
    table = noise(0, 2)
    tables = [table[["time", "y"]].assign(guess=table[name]) for name in ("x0", "x1", "x0")]
    found = [columns_study(one, ["guess"], str(tmp_path)).run(workers=0).summary for one in tables]
    assert [one["trials"] for one in found] == [1, 2, 2]
