"""What `backfold plan` prints."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.filesize import decimal

from backfold.audit.findings import Finding
from backfold.report import wording as say
from backfold.report.story import scope_of
from backfold.report.terminal import bullets, grid, heading, line, text
from backfold.splits.by_entity import held_out_table
from backfold.splits.folds import Folds
from backfold.store.summary import DataFacts, FitMethod

_MOST_ROWS, _MOST_PATH_COLUMNS, _SKETCH_WIDTH = 20, 16, 24


def print_plan(summary: dict[str, Any], folds: Folds, findings: Sequence[Finding], console: Console) -> None:
    data, name = DataFacts.model_validate(summary["data"]), summary["study"].get("name", "the study")
    heading(console, f"Plan for {name}")
    line(console, scope_of(data, folds.scheme.scheme, len(folds), len(folds.paths), summary["candidates"]))
    if data.unlabelled:
        line(console, f"Left out for want of a label: {say.counted(data.unlabelled, 'row')}.")
    if data.outside_universe:
        line(console, f"Outside the universe: {say.counted(data.outside_universe, 'row')}.")
    if folds.scheme.by_entity:
        _print_held_out(console, folds)
    else:
        if not folds.scheme.forward:
            _print_groups(console, folds)
        _print_splits(console, folds)
    if len(folds.paths) > 1 and len(folds.path_blocks) <= _MOST_PATH_COLUMNS:
        paths = folds.path_table()
        heading(console, "Paths: the split that gives each group to each path")
        _print_rows(console, ["path", *(f"g{group}" for group in paths)], list(paths.itertuples()), "paths")
    _print_fits(console, summary)
    notes = [f"{say.capital(one.severity)}: {one.text}" for one in findings] + summary["notes"]
    if notes:
        heading(console, "Notes")
        bullets(console, notes)


def _print_held_out(console: Console, folds: Folds) -> None:
    entities = held_out_table(folds).groupby("split").size()
    rows = [
        (split, f"{count:,}", f"{one.train:,}", f"{one.test:,}")
        for split, (count, one) in enumerate(zip(entities, folds.split_table().itertuples(), strict=True))
    ]
    heading(console, "Splits: whole entities are held out")
    _print_rows(console, ["split", "test entities", "training rows", "test rows"], rows, "splits")


def _print_groups(console: Console, folds: Folds) -> None:
    rows = [
        (one.group, say.moment(one.start), say.moment(one.end), f"{one.steps:,}", f"{one.rows:,}")
        for one in folds.group_table().itertuples()
    ]
    heading(console, "Groups")
    _print_rows(console, ["group", "from", "to", "time steps", "rows"], rows, "groups")


def _print_splits(console: Console, folds: Folds) -> None:
    splits, forward = folds.split_table(), folds.scheme.forward
    roles, rows = ["train", "test", "purged", "embargoed"], []
    for split, one in enumerate(splits.to_dict("records")):
        tested = say.moment(one["start"]) if forward else say.clipped(",".join(map(str, one["groups"])), 15)
        sketch = _sketch(folds, split) if split < _MOST_ROWS or split == len(folds) - 1 else ""
        rows.append([split, tested, *(f"{one[role]:,}" for role in roles), sketch])
    heading(console, "Splits: rows by role")
    names = ["split", "tests from" if forward else "groups", *roles, "= train, # test"]
    _print_rows(console, names, rows, "splits")
    if len(splits) > _MOST_ROWS:
        spreads = [f"{role} {splits[role].min():,} to {splits[role].max():,}" for role in roles]
        line(console, f"Over all splits: {'; '.join(spreads)}.")


def _sketch(folds: Folds, split: int) -> str:
    folds = folds.without_unlabelled()
    cells, size = ["."] * _SKETCH_WIDTH, len(folds.timeline)
    for rows, symbol in ((folds.folds[split].train, "="), (folds.test_rows(split), "#")):
        for first, last in (rows.ranges * _SKETCH_WIDTH / size).round().astype(int):
            first = min(first, _SKETCH_WIDTH - 1)
            last = max(last, first + 1)
            cells[first:last] = symbol * (last - first)
    return "".join(cells)


def _print_fits(console: Console, summary: dict[str, Any]) -> None:
    requested, reusable = summary["fits"]["requested"], summary["fits"]["reusable"]
    at_most = "at most " * (summary["study"].get("search") == "race")
    heading(
        console,
        f"Fits: {at_most}{requested - reusable:,} needed, {reusable:,} reusable, {requested:,} in all",
    )
    methods = [say.fit_method(FitMethod.model_validate(one)) for one in summary["ways"]]
    rest = len(methods) - _MOST_ROWS
    bullets(console, methods[:_MOST_ROWS] + [f"and {rest:,} more"] * (rest > 0))
    line(console, f"Memory: about {decimal(summary['peak_bytes'])} at the peak, in the largest process.")
    if estimate := summary.get("estimate"):
        line(
            console,
            f"Estimate, from {say.counted(estimate['sampled_fits'], 'sampled fit')}: "
            f"{at_most}about {say.duration(estimate['seconds'])} "
            f"on {say.counted(max(1, estimate['workers']), 'worker')}, "
            f"with {decimal(int(estimate['worker_bytes']))} of memory each.",
        )


def _print_rows(console: Console, names: Sequence[str], rows: Sequence[Sequence[Any]], noun: str) -> None:
    """The first rows and the last, where there are many."""
    table = grid(len(names), right=range(len(names)))
    table.add_row(*(text(name, "dim") for name in names))
    shown = rows if len(rows) <= _MOST_ROWS else [*rows[:7], ["..."], rows[-1]]
    for row in shown:
        table.add_row(*map(text, row))
    console.print(table)
    if shown is not rows:
        line(console, f"{len(shown) - 1} of {len(rows):,} {noun} are shown.", "dim")
