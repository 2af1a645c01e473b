"""The candidates' scores and order, and all that is taken from those: ties, nesting, permutations."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import t

from checker.inference import long_run_variance
from checker.metrics import score


def check(run, compare):
    scores, said = run.tables["scores"], run.tables["candidates"]
    by_split = scores[scores["metric"] == run.metric].pivot(
        index="split", columns="candidate", values="value"
    )
    finished = scores[scores["metric"] == run.metric].groupby("candidate").size() == len(by_split)
    means = by_split.mean().where(finished)
    failed = run.tables["failures"]["candidate"].value_counts().reindex(means.index, fill_value=0)
    named = [one for one in run.summary["study"].get("baselines", []) if isinstance(one, str)]
    selectable = ~said["model"].isin(set(named) - {"auto"})
    eligible = _without_rounding(means[selectable & (failed == 0)])
    selected = eligible[finished].fillna(-np.inf).idxmax()
    behind = _without_rounding(means).rsub(eligible[selected])
    behind = behind.where(finished, by_split.rsub(by_split[selected], axis=0).mean())
    margin, ranked = _margin(run, behind, selected, selectable.sum() - 1), selectable & (failed == 0)
    tied, gap = ~(behind - margin > 0) & (behind.notna() | margin.isna()) & ranked, behind.where(ranked)
    rank = eligible.rank(method="first", ascending=False).reindex(means.index)
    spread = by_split.std(ddof=0).where(finished)
    columns = {"mean": means, "spread": spread, "rank": rank, "failed": failed, "tied": tied}
    columns |= {"gap": gap, "gap_low": gap - margin, "gap_high": gap + margin}
    compare.table("candidates", said, columns)
    compare.summary("selected", selected)
    compare.summary("winner", said.loc[selected, ["model", "params"]].to_dict())
    compare.summary("ties", [number for number in means.index[tied] if number != selected])
    compare.column(
        "predictions.parquet candidate", run.predictions("selected")["candidate"].unique(), [selected]
    )
    chosen = "blind" if len(eligible) > 1 and by_split[eligible.index].notna().any(axis=None) else "single"
    compare.summary("headline.method", "nested" if "nested" in run.tables else chosen)

    for metric, own in scores[scores["candidate"] == selected].groupby("metric"):
        values = pd.Series([score(metric, _split_rows(run, split)) for split in own["split"]], dtype=float)
        compare.column(f"scores.parquet {metric} of the selected candidate", own["value"], values)
        compare.summary(f"winner.split_means.{metric}", values.mean())
    if "nested" in run.tables:
        _nested(run, compare, by_split)
    if "race" in run.tables:
        _race(run, compare, behind[~finished & (failed == 0)])
    if "null" in run.tables:
        null = run.tables["null"]["value"]
        own = run.tables["scores"].query("candidate == @selected and metric == @run.metric")["value"]
        beaten = means[selected] - null > 1e-12 * own.abs().max()
        p_value = (1 + len(null) - beaten.sum()) / (1 + len(null))
        compare.summary("permutation", {"observed": means[selected], "p_value": p_value, "reruns": len(null)})
    if "overfitting" in run.summary:
        compare.summary("overfitting", _overfitting(run))


def _without_rounding(means):
    """Means that are equal to 12 digits are made equal."""
    ordered = means.dropna().sort_values(ascending=False)
    group = (-ordered.diff() > 1e-12 * ordered.abs()).cumsum()
    return ordered.groupby(group).transform("max").reindex(means.index)


def _split_rows(run, split):
    table, returns = run.tables.get("split_predictions", run.predictions("selected")), run.returns("split")
    return run.rows(
        table[table["split"] == split], None if returns is None else returns[returns["split"] == split]
    )


def _by_period(table):
    return table.pivot(index="period", columns="candidate", values="value")


def _margin(run, behind, selected, rivals):
    local = _by_period(run.tables["period_scores"]).reindex(columns=behind.index)
    gaps = local.rsub(local[selected], axis=0)
    degrees = min(run.evidence("selected").score.degrees, len(gaps) - 1)
    if degrees < 2:
        return pd.Series(np.nan, behind.index)
    variance = long_run_variance((gaps - gaps.mean()).fillna(0).to_numpy().T, degrees) * (1 + run.two_sided)
    return t.isf(0.05 / max(1, rivals), degrees) * np.sqrt(variance) / gaps.count().clip(1)


def _race(run, compare, behind):
    left, rounds = run.tables["race"], run.tables["splits"].set_index("split")["round"]
    cells = run.tables["scores"].query("metric == @run.metric")
    splits = cells.groupby("candidate").size()[behind.index]
    compare.table("race", left, {"candidate": behind.index, "splits": splits, "gap": behind})
    stayed = cells.merge(left, on="candidate").assign(own=lambda table: table["split"].map(rounds))
    had = stayed.query("own <= round").groupby("candidate").size().reindex(left["candidate"])
    compare.column(
        "race.parquet, splits until it left", had, [(rounds <= last).sum() for last in left["round"]]
    )
    grid_fits = len(rounds) * len(run.tables["candidates"])
    compare.summary("race", {"rounds": rounds.max(), "left": len(behind), "grid_fits": grid_fits})


def _nested(run, compare, by_split):
    table, headline = run.tables["nested"], run.predictions("headline")
    scores = pd.Series([by_split.loc[cell] for cell in zip(table["split"], table["candidate"], strict=True)])
    compare.table("nested", table, {"score": scores})
    winners = table.set_index("split")["candidate"]
    compare.table("headline_predictions", headline, {"candidate": headline["split"].map(winners)})
    wins = winners.value_counts()
    found = {"winners": len(wins), "commonest": wins.idxmax(), "stability": wins.max() / len(table)}
    compare.summary("nested", {"score": scores.mean(), **found})


def _overfitting(run, blocks=10):
    table = run.tables["walk_forward_period_scores" if run.two_sided else "period_scores"]
    local = _by_period(table).dropna().to_numpy()
    block = np.repeat(range(blocks), [len(part) for part in np.array_split(local, blocks)])
    worse, rounding = [], 1e-12 * np.abs(local).max()
    for half in combinations(range(blocks), blocks // 2):
        inside = np.isin(block, half)
        first, rest = local[inside].mean(axis=0), local[~inside].mean(axis=0)
        gaps = rest - rest[np.flatnonzero(first >= first.max() - rounding)[0]]
        worse.append(np.sign(np.sign(gaps[np.abs(gaps) > rounding]).sum()))
    periods, candidates = local.shape
    return {
        "probability": (1 + np.mean(worse)) / 2,
        "blocks": blocks,
        "periods": periods,
        "candidates": candidates,
    }
