"""How the candidates fared, and which was selected."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

from backfold.audit.findings import joined
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart, Spec
from backfold.report.feature_sets import with_named_sets
from backfold.report.scores import ScoreRow
from backfold.report.sections import Card, Cell, Table
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Summary

_MOST_CANDIDATES, _MOST_CAUSES, _MOST_PANELS, _MOST_DOTS, _MOST_TICKS = 1000, 20, 8, 400, 8
_INTERVAL = "90% interval"
_LEVEL_CHARACTERS = 36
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
    if summary.headline.method == "single" or summary.candidates == 1:
        return None
    meaning = "Flattering, as it was chosen on the rows that score it (selection bias)"
    return ScoreRow("Best candidate", meaning, summary.winner, selection_biased=True)


@sections.CARDS.add(10)
def selected_card(summary: Summary) -> Card:
    winner, ties, count = summary.winner, len(summary.ties), summary.candidates
    detail = f"The best of {count:,}" if count > 1 else "The only candidate"
    # A candidate that left a race counts among the ties only for want of fits.
    if summary.race and summary.race.left:
        detail += f"; {summary.race.left:,} fell behind and left the race early"
    elif ties:
        detail += f", but not clearly better than {say.counted(ties, 'other')}"
    return Card("Selected", say.clipped(say.candidate_name(winner.model, winner.params), 120), detail)


@sections.METHOD.add(50)
def selection_method(run: SavedRun) -> str:
    summary, method = run.facts, run.facts.headline.method
    rows = "each whole path, averaged over the paths" if summary.paths > 1 else "all test rows together"
    score = f"{say.metric_label(summary.metric)} on {rows}"
    if method == "single" or summary.candidates == 1:
        return f"The reported score is {score}."
    how = _CHOICES["forward" if say.is_forward(summary.scheme) and method == "blind" else method]
    if say.is_by_entity(summary.scheme) and method == "blind":
        how = _CHOICES["by_entity"]
    return (
        f"We compared {summary.candidates:,} candidates. "
        f"So that the choice among them does not bias the reported score ({score}), {how}."
    )


@sections.table("ranking", "Selection", 10)
def ranking_table(run: SavedRun) -> Table | None:
    summary, scores = run.facts, run.tables["scores"]
    table = _in_order(run).head(_MOST_CANDIDATES)
    left = table["round"].notna()
    metrics = list(summary.winner.split_means)
    if summary.candidates == len(metrics) == 1:
        return None
    figures = {say.metric_title(metrics[0]): _cells(table["mean"])} | _gap_columns(table, summary.selected)
    if summary.splits > 1:
        figures["Spread"] = _cells(table["spread"])
    for metric in metrics[1:]:
        means = scores[scores["metric"] == metric].groupby("candidate")["value"].mean()
        figures[say.metric_title(metric)] = _cells(means.reindex(table["candidate"]).mask(left.to_numpy()))
    rows: list[list[Cell | str]] = []
    styles = []
    for one, mean, *cells in zip(table.itertuples(), *figures.values(), strict=True):
        standing, style = _standing(one, summary.selected, summary.study.get("baselines", []))
        styles.append(style)
        rank = Cell(f"{one.rank:,}", int(one.rank)) if say.known(one.rank) else Cell("")
        name = say.clipped(say.candidate_name(one.model, one.params), 300)
        rows.append([rank, name, mean, standing, *cells, Cell(str(one.candidate), one.candidate)])
    reading = (
        "Mean scores over the splits; the winner's is selection-biased. "
        + "Spread is the standard deviation over the splits. " * (summary.splits > 1)
        + "A tied candidate cannot be told from the winner at the 5% level."
    )
    if _INTERVAL in figures:
        reading += (
            " The interval is for how far it is behind, and allows for the number of candidates. "
            "Each end is a 95% bound, and a candidate is tied unless the lower one is above 0. "
            "A simpler one will do if you can accept the upper one."
        )
    if left.any():
        reading += " One that left the race has no mean: it is compared with the winner on the splits it has."
    if summary.candidates == 1:
        reading = "Mean scores over the splits. With one candidate, nothing was chosen."
    if len(table) < summary.candidates:
        reading += f" These are the best {len(table):,}; candidates.parquet has all {summary.candidates:,}."
    first, *others = figures
    columns = ["Rank", "Candidate", first, "Standing", *others, "#"]
    numeric = [0, 2, *range(4, len(columns))]
    return Table("Ranking", reading, columns, rows, numeric, len(rows) > 1, styles)


def _gap_columns(table: pd.DataFrame, selected: int) -> dict[str, list[Cell]]:
    """Runs of earlier releases have no intervals, and gaps only for the candidates that left a race."""
    rivals = table.reindex(columns=["gap", "gap_low", "gap_high"]).mask(table["candidate"] == selected)
    places = _places(rivals.to_numpy(float))
    gaps, intervals = [], []
    for gap, low, high in rivals.itertuples(index=False):
        gaps.append(Cell(say.signed(gap, places), gap) if say.known(gap) else Cell(""))
        ends = f"{say.signed(low, places)} to {say.signed(high, places)}"
        intervals.append(Cell(ends, low) if say.known(low, high) else Cell(""))
    columns = {"Behind by": gaps, _INTERVAL: intervals}
    return {name: cells for name, cells in columns.items() if any(cell.text for cell in cells)}


def _in_order(run: SavedRun) -> pd.DataFrame:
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
        state = ", ahead until then" if getattr(candidate, "gap_high", 0) < 0 else ", tied" * candidate.tied
        return f"Left after round {candidate.round:.0f}{state}", "tied" * candidate.tied
    if not say.known(candidate.rank) and candidate.model in baselines:
        return "Baseline", ""
    if not say.known(candidate.rank):
        return "No score", "failed"
    return ("Tied", "tied") if candidate.tied else ("Behind", "")


def _cells(column: pd.Series) -> list[Cell]:
    """With the same decimals all the way down."""
    values = column.to_numpy(float)
    places = _places(values)
    return [Cell(say.number(value, places), value if say.known(value) else None) for value in values.tolist()]


def _places(values: np.ndarray) -> int:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    size = int(np.floor(np.log10(np.median(sizes)))) if len(sizes) else 0
    return max(0, (3 if size > -2 else 2) - size)


@sections.chart("parameters", "Selection", 20, needs="several candidates")
def parameter_chart(run: SavedRun) -> Chart | None:
    table, race = _in_order(run), run.facts.race
    left = table["round"].notna()
    if race and race.left:
        table["mean"] = table["round"].fillna(race.rounds)
    scored = table[(table["rank"].notna() | left) & np.isfinite(table["mean"])]
    scored = scored.assign(rank=np.arange(len(scored)))
    varied: list[tuple[str, pd.DataFrame]] = []
    if scored["model"].nunique() > 1:
        varied.append(("Model", scored.assign(setting=scored["model"])))
    for model, rows in scored.groupby("model", sort=False):
        points = [json.loads(params) for params in rows["params"]]
        for key in dict.fromkeys(key for point in points for key in point):
            values = [point[key] for point in points if key in point]
            if len(set(map(repr, values))) > 1:
                having = rows[[key in point for point in points]]
                title = f"{say.clipped(model, 18)}: {say.clipped(key.removeprefix(f'{model}__'), 36)}"
                varied.append((title, having.assign(setting=pd.Series(values, having.index, object))))
    if not varied:
        return None
    shown = "last round in the race" if left.any() else "mean score over the splits"
    reading = (
        f"Each mark is a candidate's {shown}: ★ selected, ● tied with it, ○ behind. "
        "A broad plateau is safer than a sharp peak, and a best value at the edge calls for a wider grid."
    )
    if len(varied) > _MOST_PANELS:
        reading += (
            f" The first {_MOST_PANELS} of {len(varied)} parameters are shown, those of the best models."
        )
    panels = [_parameter_panel(run, *one) for one in varied[:_MOST_PANELS]]
    return Chart(f"{'Rounds' if left.any() else 'Score'} against each parameter", reading, panels)


def _parameter_panel(run: SavedRun, title: str, rows: pd.DataFrame) -> Spec:
    in_grid_order = rows.sort_values("candidate")
    positions, x = _positions(in_grid_order["setting"].tolist())
    rows = in_grid_order.assign(x=positions).sort_values("rank")
    traces = []
    if "ticktext" not in x and 1 < len(best := rows.groupby("x")["mean"].max()) <= _MOST_DOTS:
        line = kit.line("Best", best.index.tolist(), best, kit.FAINT_BLUE, 1.5)
        traces.append(line | {"hoverinfo": "skip", "showlegend": False})
    rows = rows.iloc[kit.evenly(len(rows), _MOST_DOTS)]
    selected, size = rows["candidate"] == run.facts.selected, 8 if len(rows) < 60 else 5
    kinds: dict[str, tuple[pd.Series, str, int, str]] = {
        "Behind": (~rows["tied"] & ~selected, kit.GREY, size, "circle-open"),
        "Tied": (rows["tied"] & ~selected, kit.BLUE, size, "circle"),
        "Selected": (selected, kit.AMBER, 14, "star"),
    }
    for name, (among, colour, width, symbol) in kinds.items():
        if len(some := rows[among]):
            names = list(map(say.candidate_name, some["model"], some["params"]))
            tip = kit.hover("%{hovertext}<br>%{y:.4g}", names)
            traces.append(kit.dots(name, some["x"].tolist(), some["mean"], colour, width, symbol) | tip)
    if (race := run.facts.race) and race.left:
        y = kit.axis("Last round", dtick=1, range=[0.5, race.rounds + 0.5])
        return kit.panel(traces, kit.axis(title, **x), y, 250, showlegend=False)
    y = kit.axis(say.metric_title(run.facts.metric))
    # A scale finer than the score's own error would make nothing look like something.
    low, high = run.facts.winner.low, run.facts.winner.high
    least, most = rows["mean"].min(), rows["mean"].max()
    if low is not None and high is not None and most - least < (error := (high - low) / 2):
        y["range"] = [float(least + most) / 2 + side * 0.6 * error for side in (-1, 1)]
    return kit.panel(traces, kit.axis(title, **x), y, 250, showlegend=False)


def _positions(values: list[Any]) -> tuple[list[Any], Spec]:
    """Where each value lies, and its axis: by size if all are numbers, and else in the grid's order."""
    if all(type(value) in (int, float) and say.known(value) for value in values):
        distinct = sorted(set(values))
        wide = 0 < 30 * distinct[0] <= distinct[-1]
        if distinct[0] > 0 or len(distinct) > _MOST_TICKS:
            ticks: Spec = {"tickvals": distinct} if len(distinct) <= _MOST_TICKS else {"nticks": 6}
            return values, {"type": "log" if wide else "linear", "tickformat": "~g", **ticks}
    names = [say.setting(value) for value in values]
    positions = {name: index for index, name in enumerate(dict.fromkeys(names))}
    ticks = {"tickvals": list(positions.values()), "ticktext": [kit.label(name, 24) for name in positions]}
    # Plotly's own slant runs the last long name off the panel, which then hides it.
    if max(map(len, positions)) * len(positions) > _LEVEL_CHARACTERS:
        ticks |= {"tickangle": -30, "ticklabeloverflow": "allow"}
    return [positions[name] for name in names], {"range": [-0.5, len(positions) - 0.5], **ticks}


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
        rows.append([say.clipped(fits["cause"].iloc[0], 600), f"{len(fits):,}", name, where])
    reading = "A candidate with a failed fit cannot be selected. Causes that differ only in numbers are one."
    if len(causes) > len(rows):
        reading += f" details/failures.parquet has the {len(causes) - len(rows):,} rarer causes too."
    return Table("Failed fits", reading, ["Cause", "Fits", "Candidates", "Splits"], rows, [1])
