"""How the candidates fared, and which was selected."""

import re
from typing import Any

import numpy as np
import pandas as pd

from backfold.audit.findings import joined
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.columns import above_zero, shared_places
from backfold.report.feature_sets import with_named_sets
from backfold.report.scores import ScoreRow
from backfold.report.sections import Card, Cell, Table
from backfold.report.shown_metric import ShownMetric
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Summary

_MOST_CANDIDATES, _MOST_CAUSES, _MOST_CHARACTERS = 1000, 20, 80_000
_INTERVAL = "90% interval"
_GAPS = {"gap": "Behind by", "gap_low": "90% low", "gap_high": "90% high"}
_CHOICES = {
    "nested": "each split's candidate was chosen by an inner, purged validation on its training rows alone",
    "blind": (
        "the candidate for each test block was chosen by scores on other test blocks, "
        "from models that never saw that block and on rows purged against it"
    ),
    "by_entity": (
        "the candidate for each entity was chosen on other held-out entities, by models that never saw it"
    ),
    "forward": (
        "the candidate for each test window was chosen by scores on earlier windows, "
        "and windows with no earlier score were left out"
    ),
}


@sections.SCORES.add(40)
def best_candidate_score(summary: Summary) -> ScoreRow | None:
    if summary.headline.method == "single" or summary.selectable == 1:
        return None
    meaning = "May flatter, as it was chosen on the rows that score it (selection bias)"
    return ScoreRow("Best candidate", meaning, summary.winner, selection_biased=True)


@sections.CARDS.add(10)
def selected_card(summary: Summary) -> Card:
    winner, ties, count = summary.winner, len(summary.ties), summary.selectable
    detail = f"The best of {count:,}" if count > 1 else "The only candidate"
    if ties:
        detail += f", but not clearly better than {say.counted(ties, 'other')}"
    if summary.race and summary.race.left:
        detail += f"; a race dropped {summary.race.left:,} early, as unlikely to win"
    return Card("Selected", say.clipped(say.candidate_name(winner.model, winner.params), 120), detail)


@sections.METHOD.add(50)
def selection_method(run: SavedRun) -> str:
    summary, method = run.facts, run.facts.headline.method
    rows = "each whole path, averaged over the paths" if summary.paths > 1 else "all test rows together"
    score = f"{ShownMetric(summary.metric).label} on {rows}"
    if method == "single" or summary.selectable == 1:
        return f"The reported score is {score}."
    how = _CHOICES["forward" if say.is_forward(summary.scheme) and method == "blind" else method]
    if say.is_by_entity(summary.scheme) and method == "blind":
        how = _CHOICES["by_entity"]
    return (
        f"We compared {summary.selectable:,} candidates. "
        f"So that the choice among them does not bias the reported score ({score}), {how}."
    )


@sections.table("ranking", "Selection", 10)
def ranking_table(run: SavedRun) -> Table | None:
    summary, scores = run.facts, run.tables["scores"]
    table = in_order(run).head(_MOST_CANDIDATES)
    # Long names would make the page too large.
    table = table[(table["model"] + table["params"]).str.len().clip(upper=300).cumsum() <= _MOST_CHARACTERS]
    left = table["round"].notna()
    metric, *others = map(ShownMetric, summary.winner.split_means)
    if summary.candidates == 1 and not others:
        return None
    # Runs of earlier releases have no intervals, and gaps only for the candidates that left a race.
    gaps = table.reindex(columns=["gap", "gap_low", "gap_high"]).mask(table["candidate"] == summary.selected)
    means = metric.values(table["mean"])
    places = max(shared_places(means), min(shared_places(gaps["gap"]), shared_places(means) + 1))
    first = f"Mean {metric.label} per split"
    figures = {first: _cells(means, places, left)} | _gap_columns(gaps, places)
    exact = {first: means} | {name: gaps[key] for key, name in _GAPS.items() if gaps[key].notna().any()}
    if summary.splits > 1:
        figures["Spread"], exact["Spread"] = _cells(table["spread"], places, left), table["spread"]
    for other in others:
        own = scores[scores["metric"] == other.name].groupby("candidate")["value"].mean()
        own, name = other.values(table["candidate"].map(own).mask(left)), f"Mean {other.label} per split"
        figures[name], exact[name] = _cells(own, shared_places(own), left), own
    names = [
        say.clipped(say.candidate_name(*one), 300)
        for one in zip(table["model"], table["params"], strict=True)
    ]
    baselines = summary.study.get("baselines", [])
    standings, styles = zip(
        *(_standing(one, summary.selected, baselines) for one in table.itertuples()), strict=True
    )
    ranks = [Cell(f"{rank:,}", int(rank)) if say.known(rank) else Cell("") for rank in table["rank"]]
    numbers = [Cell(str(number), number) for number in table["candidate"]]
    cells = {"Rank": ranks, "Candidate": names, first: figures.pop(first), "Standing": standings}
    cells |= figures | {"#": numbers}
    rows = list(zip(*cells.values(), strict=True))
    data = kit.data(
        table.assign(name=names, standing=standings),
        rank="Rank",
        name="Candidate",
        standing="Standing",
        candidate="#",
    )
    data = data.join(pd.DataFrame(exact).reset_index(drop=True))
    reading = _about_ranking(summary, len(rows), _INTERVAL in figures, bool(left.any()))
    numeric = [0, 2, *range(4, len(cells))]
    return Table("Ranking", reading, list(cells), rows, numeric, len(rows) > 1, styles, data)


def _about_ranking(summary: Summary, listed: int, intervals: bool, raced: bool) -> str:
    reading = (
        f"Each split is scored alone, and the scores are averaged; {ShownMetric(summary.metric).direction}. "
        + "The scores at the top of the page take all test rows together, so they differ from these. "
        * (summary.splits > 1)
        + "Spread is the standard deviation over the splits. " * (summary.splits > 1)
    )
    reading += "# is the candidate's number in the saved tables. "
    if summary.candidates == 1:
        return f"{reading}With one candidate, nothing was chosen."
    reading += "The winner's score is selection-biased. "
    reading += "“Tied” means too close to call on this data, not equally good."
    if intervals:
        reading += (
            " The interval says how far behind a candidate may truly be, allowing for how many were tried. "
            f"{'One that finished the race' if raced else 'It'} is tied if that includes 0."
        )
    if raced:
        reading += (
            " A dropped candidate has no mean, and is compared on the few splits that it has. It was "
            "unlikely to win here, but if its interval includes 0, it may be as good on new data."
        )
    if summary.candidates > listed:
        reading += f" These are the best {listed:,}; candidates.parquet has all {summary.candidates:,}."
    return reading


def _gap_columns(gaps: pd.DataFrame, places: int) -> dict[str, list[Cell]]:
    behind, intervals = [], []
    for gap, low, high in gaps.itertuples(index=False):
        behind.append(Cell(above_zero(gap, places), gap) if say.known(gap) else Cell(""))
        ends = f"{above_zero(low, places)} to {above_zero(high, places)}"
        intervals.append(Cell(ends, low) if say.known(low, high) else Cell(""))
    columns = {_GAPS["gap"]: behind, _INTERVAL: intervals}
    return {name: cells for name, cells in columns.items() if any(cell.text for cell in cells)}


def in_order(run: SavedRun) -> pd.DataFrame:
    """The candidates by rank, and then by how long they lasted in a race."""
    left = run.tables.get("race", pd.DataFrame(columns=["candidate", "round", "gap"], dtype=int))
    table = with_named_sets(run.tables["candidates"], run.facts.data.features)
    table = table.merge(left[["candidate", "round", *["gap"] * ("gap" not in table)]], "left", "candidate")
    return table.sort_values(["rank", "round", "gap"], ascending=[True, False, True], kind="stable")


def _standing(candidate: Any, selected: int, baselines: list[Any]) -> tuple[str, str]:
    if candidate.candidate == selected:
        return "Selected", "selected"
    if candidate.failed:
        return f"{candidate.failed:,} failed", "failed"
    if say.known(candidate.round):
        state = ", ahead until then" * bool(getattr(candidate, "gap_high", 0) < 0)
        return f"Dropped after round {candidate.round:.0f}{state}", ""
    if not say.known(candidate.rank) and candidate.model in baselines:
        return "Baseline", ""
    if not say.known(candidate.rank):
        return "No score", "failed"
    return ("Tied", "tied") if candidate.tied else ("Behind", "")


def _cells(column: pd.Series, places: int, blank: pd.Series) -> list[Cell]:
    return [
        Cell("") if empty else Cell(say.number(value, places), value if say.known(value) else None)
        for value, empty in zip(column.to_numpy(float).tolist(), blank, strict=True)
    ]


def failures_by_cause(run: SavedRun) -> list[pd.DataFrame]:
    """The commonest first. Messages that differ only in their numbers are one cause, shown by its first."""
    table = run.tables["failures"]
    kinds = {cause: re.sub(r"-?\d[\d.,e+-]*", "0", cause) for cause in table["cause"].unique()}
    return sorted((fits for _, fits in table.groupby(table["cause"].map(kinds))), key=len, reverse=True)


@sections.CARDS.add(60)
def failures_card(summary: Summary) -> Card | None:
    fits = summary.fits
    if not fits.failed:
        return None
    state = f"{fits.failed:,} of {fits.requested:,}"
    return Card("Failed fits", state, "Their candidates could not be selected", "warn")


@sections.table("failures", "Selection", 60)
def failures_table(run: SavedRun) -> Table | None:
    if not (causes := failures_by_cause(run)):
        return None
    candidates, rows = run.tables["candidates"].set_index("candidate"), []
    for fits in causes[:_MOST_CAUSES]:
        (first, *others), splits = (np.unique(fits[key]).tolist() for key in ("candidate", "split"))
        name = say.clipped(say.candidate_name(*candidates.loc[first, ["model", "params"]]), 100)
        name += f" and {len(others):,} more" * bool(others)
        where = "All" if len(splits) == run.facts.splits else joined(splits, 6)
        rows.append([say.clipped(fits["cause"].iloc[0], 600), len(fits), name, where])
    reading = "A candidate with a failed fit cannot be selected. Causes that differ only in numbers are one."
    if len(causes) > len(rows):
        reading += f" details/failures.parquet has the {len(causes) - len(rows):,} rarer causes too."
    data = pd.DataFrame(rows, columns=["Cause", "Fits", "Candidates", "Splits"])
    shown: list[list[Any]] = [[cause, f"{count:,}", *rest] for cause, count, *rest in rows]
    return Table("Failed fits", reading, list(data), shown, [1], data=data)
