"""The verdict and its p-value."""

import numpy as np
from scipy import stats
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from scipy.special import owens_t

FROM_THE_LEDGER = ("earlier_candidates", "effective_earlier", "earlier_runs")


def second_test(run):
    """The p-value that a persistent feature adds."""
    forward = run.evidence("walk_forward")
    return forward.p_value() if forward else run.evidence("headline").p_value(widened=2)


def lead_variance(run):
    """The least variance of the winner's leads in the periods, over the baselines that count."""
    variances = []
    for one in run.leads("winner"):
        lead = (one.model.scored - one.scored).influence.mean(axis=0) / one.model.paths[0].shares
        lead = lead[np.isfinite(lead)]
        variances += [np.var(lead)] * bool(np.std(lead) > 1e-12 * abs(one.model.scored.value))
    return min(variances, default=None)


def effective_candidates(run):
    """Hunter's bound, from the period scores less the best constant's."""
    table, selected = run.tables["period_scores"], run.evidence("selected")
    scores = table.pivot(index="period", columns="candidate", values="value")
    count, shares = scores.shape[1], selected.paths[0].shares
    if len(scores) != len(shares):
        return count
    gains = scores.sub(selected.constant.influence[0] / shares, axis=0).replace([np.inf, -np.inf], np.nan)
    reach = (gains - gains.mean()).abs().max()
    gains = gains.loc[:, (gains.count() >= 20) & (reach > 1e-5 * reach.max())]
    if gains.empty:
        return count
    centred = (gains - gains.mean()).fillna(0)
    correlations = [centred.corr().to_numpy()]
    if variance := lead_variance(run):
        distances = cdist(centred.T, centred.T, "sqeuclidean")
        correlations.append(1 - distances / (2 * variance * len(centred)))
    return max(_hunter(one, count) for one in correlations)


def _hunter(correlation, count):
    # The tree takes a weight of 0 for no edge.
    linked = 2 - minimum_spanning_tree(np.triu(2 - correlation.clip(0, 1), 1)).data
    alone = 2 * owens_t(stats.norm.isf(0.05 / count), np.sqrt((1 - linked) / (1 + linked))) / (0.05 / count)
    return round(count - len(correlation) + 1 + alone.sum(), 2)


def corrected(run, compare, p_value):
    """What the ledger told the run is taken as given."""
    said, own = run.summary["multiple_testing"], effective_candidates(run)
    earlier = {key: said[key] if "history" in run.summary else 0 for key in FROM_THE_LEDGER}
    on_the_rest = run.two_sided and (run.summary["paths"] > 1 or "nested" in run.tables)
    winner = (
        run.evidence("winner").p_value() if on_the_rest and own > 1 and run.evidence("headline") else None
    )
    others = earlier["effective_earlier"]
    p_value = max(p_value * (1 + others), (winner or 0) * (own + others)) * max(1, earlier["earlier_runs"])
    found = {"effective_candidates": own, "winner_p_value": winner, "p_value": min(1, p_value)}
    sharpes = said["earlier_sharpes"] if "history" in run.summary else {"count": 0, "mean": 0, "variance": 0}
    found["lead_variance"] = lead_variance(run)
    compare.summary("multiple_testing", found | earlier | {"earlier_sharpes": sharpes})
    return found["p_value"]


def check(run, compare):
    headline = run.evidence("headline")
    own = headline.p_value() if headline else 1
    p_value = corrected(run, compare, own)
    if own < 0.05 and run.summary["persistent_features"]:
        p_value = max(p_value, second_test(run))
    p_value = max(p_value, compare.recomputed.get("permutation.p_value", 0))
    leak = any(finding["severity"] == "leak" for finding in run.summary["audit"])
    compare.summary("p_value", p_value)
    compare.summary("verdict", "leak_suspected" if leak else "skill" if p_value < 0.05 else "no_evidence")
