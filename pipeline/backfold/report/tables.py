"""The report's tables, as rows of text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backfold.audit.findings import joined
from backfold.report import wording as say
from backfold.store.run_folder import SavedRun

_MOST_CANDIDATES, _MOST_CAUSES, _MOST_PATHS, _MOST_GROUPS = 1000, 20, 40, 40


class Cell(NamedTuple):
    text: str
    order: float | None = None
    """What the column is sorted by, if it holds numbers."""


@dataclass(frozen=True)
class Sheet:
    title: str
    reading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    numeric: Sequence[int] = ()
    sortable: bool = False
    marks: dict[int, str] = field(default_factory=dict)
    """The style of a row, by its position."""


@dataclass(frozen=True)
class Cause:
    cause: str
    fits: int
    candidates: list[int]
    splits: list[int]


def failure_causes(run: SavedRun) -> list[Cause]:
    """The commonest first. Messages that differ only in their numbers are one cause, shown by its first."""
    table = run.tables["failures"]
    kinds = {cause: re.sub(r"-?\d[\d.,e+-]*", "0", cause) for cause in table["cause"].unique()}
    causes = [
        Cause(
            rows["cause"].iloc[0],
            len(rows),
            *(np.unique(rows[key]).tolist() for key in ("candidate", "split")),
        )
        for _, rows in table.groupby(table["cause"].map(kinds))
    ]
    return sorted(causes, key=lambda one: -one.fits)


def failure_sheet(run: SavedRun) -> Sheet | None:
    if not (causes := failure_causes(run)):
        return None
    rows = [
        [
            say.clipped(one.cause, 600),
            f"{one.fits:,}",
            _candidates(run, one.candidates),
            _splits(run, one.splits),
        ]
        for one in causes[:_MOST_CAUSES]
    ]
    reading = "A candidate with a failed fit cannot be selected. Causes that differ only in numbers are one."
    if len(causes) > len(rows):
        reading += f" details/failures.parquet has the {len(causes) - len(rows):,} rarer causes too."
    return Sheet("Failed fits", reading, ["Cause", "Fits", "Candidates", "Splits"], rows, [1])


def _candidates(run: SavedRun, numbers: list[int]) -> str:
    first = run.tables["candidates"].set_index("candidate").loc[numbers[0]]
    name = say.clipped(say.candidate_name(first["model"], first["params"]), 100)
    return name + f" and {len(numbers) - 1:,} more" * (len(numbers) > 1)


def _splits(run: SavedRun, splits: list[int]) -> str:
    return "All" if len(splits) == run.summary["splits"] else joined(splits, 6)


def ranking_sheet(run: SavedRun) -> Sheet | None:
    summary, scores = run.summary, run.tables["scores"]
    table = run.tables["candidates"].sort_values("rank", kind="stable").head(_MOST_CANDIDATES)
    metrics = list(summary["winner"]["split_means"])
    if summary["candidates"] == len(metrics) == 1:
        return None
    figures = {say.capital(say.metric_name(metrics[0])): table["mean"]}
    if summary["splits"] > 1:
        figures["Spread"] = table["spread"]
    for metric in metrics[1:]:
        means = scores[scores["metric"] == metric].groupby("candidate")["value"].mean()
        figures[say.capital(say.metric_name(metric))] = means.reindex(table["candidate"])
    rows: list[list[Cell | str]] = []
    marks = {}
    for place, (one, mean, *cells) in enumerate(
        zip(table.itertuples(), *map(_cells, figures.values()), strict=True)
    ):
        standing, marks[place] = _standing(one, summary["selected"])
        rank = Cell(f"{one.rank:,}", int(one.rank)) if say.known(one.rank) else Cell("")
        name = say.clipped(say.candidate_name(one.model, one.params), 300)
        rows.append([rank, name, mean, standing, *cells, Cell(str(one.candidate), one.candidate)])
    reading = (
        "Mean scores over the splits; the winner's is flattered by having won. "
        + "Spread is the standard deviation over the splits. " * (summary["splits"] > 1)
        + "A tied candidate cannot be told from the winner at the 5% level, so the simplest of them will do."
    )
    if summary["candidates"] == 1:
        reading = "Mean scores over the splits. With one candidate, nothing was chosen."
    if len(table) < summary["candidates"]:
        reading += (
            f" These are the best {len(table):,}; candidates.parquet has all {summary['candidates']:,}."
        )
    first, *others = figures
    columns = ["Rank", "Candidate", first, "Standing", *others, "#"]
    numeric = [0, 2, *range(4, len(columns))]
    return Sheet("Ranking", reading, columns, rows, numeric, len(rows) > 1, marks)


def _standing(candidate: Any, selected: int) -> tuple[str, str]:
    if candidate.candidate == selected:
        return "Selected", "selected"
    if candidate.failed:
        return f"{candidate.failed:,} failed", "failed"
    if not say.known(candidate.rank):
        return "No score", "failed"
    return ("Tied", "tied") if candidate.tied else ("Behind", "")


def _cells(column: pd.Series) -> list[Cell]:
    """With the same decimals all the way down."""
    values = column.to_numpy(float)
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    size = int(np.floor(np.log10(np.median(sizes)))) if len(sizes) else 0
    places = max(0, (3 if size > -2 else 2) - size)
    return [Cell(say.number(value, places), value if say.known(value) else None) for value in values.tolist()]


def trading_sheet(run: SavedRun) -> Sheet | None:
    if "trading" not in run.tables:
        return None
    table, trading = run.tables["trading"], run.summary["trading"]
    per, ratio = ("a year" if trading["periods_per_year"] else "a step"), partial(say.number, places=2)
    measures: dict[str, tuple[str, Callable[[Any], str]]] = {
        "sharpe": (f"Sharpe ratio, {per}", ratio),
        "hedged_sharpe": ("Sharpe ratio, market hedged out", ratio),
        "sortino": (f"Sortino ratio, {per}", ratio),
        "total_return": ("Total return", say.percent),
        "max_drawdown": ("Deepest drawdown", say.percent),
        "hit_rate": ("Invested steps with a gain", say.percent),
        "turnover": (f"Turnover, times capital {per}", say.number),
        "break_even_bps": ("Break-even cost, bp", partial(say.number, places=1)),
        "beta": ("Beta to the market", ratio),
    }
    several = len(table) > 1
    ways = {"Mean": "mean", "Lowest path": "min", "Highest path": "max"} if several else {"Value": "mean"}
    rows = [
        [name, *(show(table[key].agg(way)) for way in ways.values())]
        for key, (name, show) in measures.items()
    ]
    reading = (
        f"Each position is traded {say.counted(trading['lag'], 'step')} after its prediction and held for "
        f"{trading['hold']:,}, at a cost of {trading['cost_bps']:g} bp."
    )
    if run.summary["headline"]["method"] != "single":
        reading += (
            " These are the winner's figures on all its test rows, flattered by its selection; "
            "the Sharpe ratio at the top is not."
        )
    return Sheet("Trading figures", reading, ["After costs", *ways], rows, range(1, 1 + len(ways)))


def overfitting_sheet(run: SavedRun) -> Sheet | None:
    trading = run.summary.get("trading", {})
    rows = _sharpe_tests(trading) if "inputs" in trading else []
    reading = "Nothing here decides the verdict."
    if rows:
        reading += (
            " The deflated ratio is that of Bailey and López de Prado (2014). These tests take the returns as"
            " independent and unhedged, so they can be kinder than the verdict."
        )
    if found := run.summary.get("overfitting"):
        rows.append(
            [
                "Probability of overfitting",
                say.chance(found["probability"]),
                "How often one half's winner is below the median on the other half; noise gives about 50%",
                f"{found['candidates']:,} candidates, "
                f"{found['periods']:,} walk-forward periods in {found['blocks']} blocks",
            ]
        )
        reading += " Candidates that are much alike raise the probability of overfitting without harm."
    columns = ["Test", "Result", "Meaning", "Inputs"]
    return Sheet("Could the search explain it?", reading, columns, rows, [1]) if rows else None


def _sharpe_tests(trading: dict[str, Any]) -> list[list[str]]:
    given, per_year = trading["inputs"], trading["periods_per_year"]
    trials = say.counted(given["trials"], "candidate")
    sharpe, skew, kurtosis = (say.number(given[key], 2) for key in ("annual_sharpe", "skew", "kurtosis"))
    pace = f"at {per_year:,g} a year" if per_year else "not annualised"
    return [
        [
            "Probabilistic Sharpe ratio",
            say.chance(trading["probabilistic_sharpe"]),
            "Confidence that the true ratio is above 0",
            f"Path {given['path']}: Sharpe ratio {sharpe} from {given['observations']:,} returns, {pace}; "
            f"skew {skew}, kurtosis {kurtosis}",
        ],
        [
            "Deflated Sharpe ratio",
            say.chance(trading["deflated_sharpe"]),
            "Confidence that it beats the luckiest of all trials; look for 95%",
            f"The same, with {trials} ever tried, "
            f"and a variance of Sharpe ratios of {say.number(given['annual_variance'])}",
        ],
        [
            "Minimum track record",
            _length(trading["minimum_track_record_years"], per_year),
            "Needed to show a ratio above 0 with 95% confidence",
            "As for the probabilistic ratio",
        ],
        [
            "Minimum backtest length",
            _length(trading["minimum_backtest_years"], per_year),
            "With less, the luckiest trial is expected to match this ratio",
            f"The Sharpe ratio, and {trials}",
        ],
    ]


def _length(years: float | None, per_year: float | None) -> str:
    if years is None:
        return say.MISSING
    if per_year and years >= 1:
        return f"{years:,.1f} years" if years < 1000 else "over 1,000 years"
    return say.counted(int(np.ceil(years * (per_year or 1))), "step")


def route_sheet(run: SavedRun) -> Sheet | None:
    roles, paths = run.tables["roles"], run.summary["paths"]
    if paths < 2:
        return None
    groups = run.tables["groups"]
    tests = roles[roles["path"].between(0, _MOST_PATHS - 1)]
    tests = tests.assign(group=groups["start"].searchsorted(tests["start"], side="right") - 1)
    routes = tests.groupby(["path", "group"])["split"].first().unstack().iloc[:, :_MOST_GROUPS]
    rows = [
        [f"Path {path}", *(say.number(split, 0) for split in splits)] for path, *splits in routes.itertuples()
    ]
    reading = "A path is one whole backtest: each group of rows, as predicted by the split named here."
    if routes.shape != (paths, len(groups)):
        reading += f" Shown: {len(routes)} of {paths:,} paths, {routes.shape[1]} of {len(groups):,} groups."
    columns = ["Group", *map(str, routes.columns)]
    return Sheet("Which split feeds which path", reading, columns, rows, range(1, len(columns)))


def audit_sheet(run: SavedRun) -> Sheet | None:
    order = ["leak", "warning", "note"]
    findings = sorted(run.summary["audit"], key=lambda finding: order.index(finding["severity"]))
    if not findings:
        return None
    rows = [[say.capital(finding["severity"]), finding["text"]] for finding in findings]
    marks = {place: finding["severity"] for place, finding in enumerate(findings)}
    reading = "A suspected leak overrides the verdict. The audit cannot prove that there is none."
    return Sheet("Leak audit", reading, ["Grade", "Finding"], rows, marks=marks)
