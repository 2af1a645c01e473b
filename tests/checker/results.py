"""The headline, and the scores that stand beside it."""

import numpy as np

from checker.constants import always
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
        "test": "correlation" if headline.by_correlation else "lead",
        "detectable": headline.detectable,
        "degrees": headline.score.degrees,
    }
    if np.isnan(headline.score.value):
        found |= {"baseline": None, "detectable": None}
    compare.summary("headline", found)
    if (saved := run.baseline("headline", "best_constant")) is not None:
        compare.value("baseline_predictions.parquet best_constant", np.nan_to_num(_score(run, saved)), best)
    if run.classes is None and run.metric not in ("net_sharpe", "rank_ic"):
        rows = headline.paths[0]
        others = [
            score(run.metric, always(rows, one)) for one in np.quantile(rows.target, np.linspace(0, 1, 21))
        ]
        compare.value("The best constant, against the target's quantiles", best, np.nanmax([best, *others]))


def _on_same_rows(run):
    headline, forward = run.predictions("headline"), run.predictions("walk_forward")
    if headline is None or forward is None or not forward["row"].isin(headline["row"]).all():
        return None
    return _score(run, on_rows_of(forward, headline), run.returns("headline_same_rows"))
