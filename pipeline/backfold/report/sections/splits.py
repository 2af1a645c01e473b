"""What each split trained on and tested."""

from typing import Any

import numpy as np
import pandas as pd

from backfold.audit.findings import joined
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.charts.split_map import split_map
from backfold.report.columns import shared_places
from backfold.report.sections import Table
from backfold.report.shown_metric import ShownMetric
from backfold.store.run_folder import SavedRun
from backfold.study.training_axes import WINDOW

_MOST_PATHS, _MOST_GROUPS, _MOST_SPLITS = 40, 40, 200


@sections.chart("splits", "Splits", 10, needs="a scheme over time")
def split_chart(run: SavedRun) -> Chart | None:
    return None if say.is_by_entity(run.facts.scheme) else split_map(run.tables["roles"], run.facts.splits)


@sections.table("split_rows", "Splits", 12)
def split_table(run: SavedRun) -> Table | None:
    if say.is_by_entity(run.facts.scheme):
        return None
    table, title = run.tables["splits"], ShownMetric(run.facts.metric).title
    table = table.assign(score=table["split"].map(_split_scores(run)))
    counts = {
        "train": "Training rows",
        "test": "Test rows",
        "purged": "Purged rows",
        "embargoed": "Embargoed rows",
    }
    groups, listed = run.tables["groups"].set_index("group"), table.head(_MOST_SPLITS)
    places = shared_places(table["score"])
    rows = [
        [
            str(one["split"]),
            _tested(one, groups),
            *(f"{one[role]:,}" for role in counts),
            say.number(one["score"], places),
        ]
        for one in listed.to_dict("records")
    ]
    reading = (
        "The times are those of the first and the last row tested. "
        f"The last column is the {'selected candidate' if run.facts.selectable > 1 else 'model'}'s score on "
        "that split alone."
    )
    reading += f" It is {say.MISSING} where the metric is undefined." * bool(listed["score"].isna().any())
    reading += f" These are the first {len(rows)} of {len(table):,}." * (len(rows) < len(table))
    data = kit.data(table, split="Split", start="First test row", end="Last test row", **counts, score=title)
    columns = ["Split", "Tested on", *counts.values(), title]
    return Table("Rows in each split", reading, columns, rows, range(2, len(columns)), data=data)


def _tested(split: dict[str, Any], groups: pd.DataFrame) -> str:
    """Groups that follow one another are one stretch."""
    numbers = np.asarray(split["groups"])
    stretches = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    if len(stretches) == 1:
        return say.period(split["start"], split["end"])
    return "; ".join(say.period(groups.at[one[0], "start"], groups.at[one[-1], "end"]) for one in stretches)


def _split_scores(run: SavedRun) -> pd.Series:
    """The selected candidate's."""
    scores, metric = run.tables["scores"], run.facts.metric
    scores = scores[scores["candidate"] == run.facts.selected]
    return ShownMetric(metric).values(scores[scores["metric"] == metric].set_index("split")["value"])


@sections.table("held_out", "Splits", 15)
def held_out_table(run: SavedRun) -> Table | None:
    if (table := run.tables.get("held_out")) is None:
        return None
    score, tested = _split_scores(run), run.tables["splits"]["test"]
    title, places = ShownMetric(run.facts.metric).title, shared_places(score)
    rows = [
        [
            str(split),
            f"{tested[split]:,}",
            say.number(score[split], places),
            joined([say.clipped(name, 30) for name in names], 8),
        ]
        for split, names in list(table.groupby("split")["entity"])[:_MOST_GROUPS]
    ]
    reading = (
        "Each split tested the selected candidate on entities that it was never trained on. That shows how "
        "it does on a new entity, and not how it will do at a later time."
    ) + f" The first {len(rows)} splits are shown." * (len(rows) < run.facts.splits)
    return Table(
        "Entities held out",
        reading,
        ["Split", "Test rows", title, "Entities"],
        rows,
        (1, 2),
        data=kit.data(
            table.assign(score=table["split"].map(score)),
            split="Split",
            entity="Entity",
            score=f"{title} of the split",
        ),
    )


@sections.table("routes", "Splits", 20)
def routes_table(run: SavedRun) -> Table | None:
    if (paths := run.facts.paths) < 2:
        return None
    roles, groups = run.tables["roles"], run.tables["groups"]
    tests = roles[roles["path"].between(0, _MOST_PATHS - 1)]
    tests = tests.assign(group=groups["start"].searchsorted(tests["start"], side="right") - 1)
    routes = tests.groupby(["path", "group"])["split"].first().unstack().iloc[:, :_MOST_GROUPS]
    rows = [[str(path), *(say.number(split, 0) for split in splits)] for path, *splits in routes.itertuples()]
    reading = (
        "Time is cut into groups of rows. A path takes each group's forecasts from the split named here."
    )
    if routes.shape != (paths, len(groups)):
        reading += f" Shown: {len(routes)} of {paths:,} paths, {routes.shape[1]} of {len(groups):,} groups."
    columns = ["Path", *(f"Group {group}" for group in routes.columns)]
    data = routes.reset_index().set_axis(columns, axis=1)
    return Table("Which split feeds which path", reading, columns, rows, range(1, len(columns)), data=data)


@sections.METHOD.add(20)
def scheme_method(run: SavedRun) -> str:
    train, test = (_range(run.tables["splits"][role]) for role in ("train", "test"))
    if _varies_window(run):
        return (
            f"We used {_design(run)}. Each candidate trained on its own window, and all were tested on the "
            f"same rows. With the longest window, a split trained on {train} rows and tested {test}."
        )
    return f"We used {_design(run)}. A split trained on {train} rows and tested {test}."


def _varies_window(run: SavedRun) -> bool:
    return bool(run.tables["candidates"]["params"].str.contains(f'"{WINDOW}"', regex=False).any())


@sections.METHOD.add(30)
def purge_method(run: SavedRun) -> str:
    if say.is_by_entity(run.facts.scheme):
        return "The entities were taken to be independent, so nothing was purged."
    split, splits = run.facts.study["split"], run.tables["splits"]
    widened = f", widened by {say.span(split['purge'])} on each side," if split.get("purge") else ""
    purged, embargoed = _range(splits["purged"]), _range(splits["embargoed"])
    purge = f"Training rows whose labels overlapped a test block{widened} were purged ({purged} a split)"
    if not split.get("embargo"):
        return f"{purge}; there was no embargo."
    where = "before each test window" if say.is_forward(run.facts.scheme) else "after each block"
    return f"{purge}, and an embargo of {say.span(split['embargo'])} {where} removed {embargoed} more."


@sections.METHOD.add(35)
def unseen_method(run: SavedRun) -> str | None:
    unseen = "unseen" in run.facts.study["split"]
    return "The entities that were tested on were never trained on." if unseen else None


def _design(run: SavedRun) -> str:
    summary, split = run.facts, run.facts.study["split"]
    scheme, count = summary.scheme, say.counted(summary.splits, "split")
    if scheme == "cpcv":
        groups, tested = len(run.tables["groups"]), len(run.tables["splits"]["groups"].iloc[0])
        return (
            f"combinatorial purged cross-validation: time was cut into {groups} contiguous groups, "
            f"and each of {count} tested {tested} of them, "
            f"which gave {say.counted(summary.paths, 'complete backtest path')}"
        )
    if say.is_by_entity(scheme):
        return f"cross-validation by entity: whole entities were dealt at random into {summary.splits} folds"
    if scheme == "purged_kfold":
        return f"purged k-fold cross-validation with {summary.splits} contiguous folds"
    kind = "walk-forward validation" if say.is_forward(scheme) else "cross-validation"
    general = f"{kind} ({say.scheme_title(scheme)}, {count})"
    design = "one chronological holdout" if scheme == "holdout" else general
    train = "a first training window" if scheme in ("expanding", "landmark") else "a training window"
    spans = {"train": train, "test": "test windows", "step": "a step"}
    if _varies_window(run):
        del spans["train"]
    times = {"start": "training from", "anchor": "windows counted from"}
    windows = [f"{words} of {say.span(split[key])}" for key, words in spans.items() if key in split]
    windows += [f"{words} {split[key]}" for key, words in times.items() if key in split]
    return f"{design}, with {joined(windows, 5)}" if windows else design


def _range(column: pd.Series) -> str:
    return " to ".join(f"{end:,}" for end in sorted({column.min(), column.max()}))
