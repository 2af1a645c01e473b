"""The headline, and the scores that stand beside it."""

from dataclasses import replace

import numpy as np

from checker.constants import always
from checker.inference import bounds
from checker.kinds import (
    has_zero_baseline,
    is_searched,
    quantile_of,
)
from checker.metrics import defined_mean, score
from checker.run import on_rows_of


def tested(evidence):
    if evidence is None:
        return {"value": None, "low": None, "high": None, "p_value": 1}
    return evidence.interval() | {"p_value": evidence.p_value()}


def check(run, compare):
    headline, winner = run.evidence("headline"), run.evidence("winner")
    compare.summary("headline", tested(headline))
    compare.summary("winner", winner.interval())
    if headline:
        _baselines(run, compare, headline)
    if "shuffled" in run.summary:
        value = _score(run, run.predictions("shuffled"), run.returns("shuffled"))
        compare.summary("shuffled", {"value": value, "inflation": value - winner.score.value})
    if "walk_forward" in run.summary:
        splits = run.predictions("walk_forward_winner")["split"].nunique()
        compare.summary("walk_forward", tested(run.evidence("walk_forward")) | {"splits": splits})
        compare.summary("walk_forward.headline_on_same_rows", _on_same_rows(run))
    if "sealed" in run.tables:
        compare.summary("sealed", tested(run.evidence("sealed")))


def _score(run, predictions, returns=None):
    return defined_mean([score(run.metric, rows) for rows in run.paths(predictions, returns)])


def _baselines(run, compare, headline):
    best = headline.constant.value
    found = {
        "baseline": best,
        "training_baseline": headline.baseline.value if headline.by_correlation else None,
        "lead": headline.lead.value,
        "correlation_p_value": headline.correlation and headline.correlation.p_value,
        "test": "correlation" if headline.by_correlation else "lead",
        "detectable": headline.detectable,
        "degrees": headline.score.degrees,
    }
    gain = headline.estimate(headline.scored - headline.constant)
    least, most = (end - best for end in bounds(run.metric))
    found["gain_low"] = np.maximum(gain.value - gain.margin, min(least, gain.value))
    found["gain_high"] = np.minimum(gain.value + gain.margin, max(most, gain.value))
    if np.isnan(headline.score.value):
        found |= {"baseline": None, "detectable": None}
    compare.summary("headline", found)
    if (saved := run.baseline("headline", "best_constant")) is not None:
        compare.value("baseline_predictions.parquet best_constant", np.nan_to_num(_score(run, saved)), best)
    if is_searched(run.metric):
        _searched_constant(run, compare, headline.paths[0], run.paths(saved)[0])
    elif run.classes is None and not has_zero_baseline(run.metric):
        rows = headline.paths[0]
        others = [
            score(run.metric, always(rows, one)) for one in np.quantile(rows.target, np.linspace(0, 1, 21))
        ]
        compare.value("The best constant, against the target's quantiles", best, np.nanmax([best, *others]))


def _searched_constant(run, compare, rows, saved):
    """A search may miss the very best of a jagged metric, but by no more than a part of the score's error."""
    if rows.probability is None:
        others = [always(rows, one) for one in np.quantile(rows.target, np.linspace(0, 1, 21))]
    else:
        count = rows.probability.shape[1]
        levels = np.eye(count) if count > 2 else [(1 - one, one) for one in np.linspace(0, 1, 21)]
        chances = [np.tile(level, (len(rows.target), 1)) for level in levels]
        others = [
            replace(always(rows, one[0].argmax()), probability=one, decision=one[:, 1]) for one in chances
        ]
    found, best = score(run.metric, saved), np.nanmax([-np.inf, *(score(run.metric, one) for one in others)])
    exact = quantile_of(run.metric)
    if best - found > 1e-9 * abs(best) + (
        0 if exact else np.nan_to_num(run.evidence("headline").score.error, nan=np.inf) / 4
    ):
        compare.fail("The best constant, against others", found, best)


def _on_same_rows(run):
    headline, forward = run.predictions("headline"), run.predictions("walk_forward")
    if headline is None or forward is None or not forward["row"].isin(headline["row"]).all():
        return None
    return _score(run, on_rows_of(forward, headline), run.returns("headline_same_rows"))
