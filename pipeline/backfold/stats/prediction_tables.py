"""The tables that have a row for each path or split and each of its rows. They are made in pieces."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.table import Table
from backfold.io.memory import make_room
from backfold.splits.folds import Folds
from backfold.stats.baselines.naive_paths import NaivePaths
from backfold.stats.paths import Paths
from backfold.store import lazy_tables
from backfold.store.lazy_tables import LazyTable


def prediction_table(paths: Paths) -> LazyTable:
    """A row for each path and labelled row."""
    own = paths.labelled
    return LazyTable(len(own) * own.size, partial(_path_pieces, own, own))


def unlabelled_table(paths: Paths) -> LazyTable | None:
    """The same for the rows that are only traded, if there are any."""
    if (labelled := paths.folds.timeline.labelled) is None or paths.labelled is paths:
        return None
    own = paths.restricted(~labelled)
    return LazyTable(len(own) * own.size, lambda: map(_without_labels, _path_pieces(own, paths)))


def split_prediction_table(paths: Paths, labelled: bool) -> LazyTable:
    """A row for each split and its labelled or unlabelled test rows, whether or not a path takes them."""
    folds = paths.folds
    chosen = (
        np.ones(len(folds.timeline), bool) if folds.timeline.labelled is None else folds.timeline.labelled
    )
    chosen = chosen if labelled else ~chosen
    counts = [int(chosen[block.rows.index(folds.timeline)].sum()) for block in folds.blocks]

    def pieces() -> Iterator[pd.DataFrame]:
        tested = np.concatenate([block.rows.index(folds.timeline) for block in folds.blocks])
        columns = _RowColumns(paths.scorer.table, tested)
        for some in _gathered(paths.whole_splits()):
            splits, indexes, outcomes, forecasts = zip(*some, strict=True)
            weight = None if outcomes[0].weight is None else np.concatenate([one.weight for one in outcomes])
            index, split = np.concatenate(indexes), np.repeat(splits, [len(index) for index in indexes])
            made = columns.of(index, weight, split=split) | paths.forecast_columns(
                np.concatenate(forecasts, axis=1)
            )
            made |= {
                name: np.concatenate([one.columns[name] for one in outcomes]) for name in outcomes[0].columns
            }
            if len(piece := pd.DataFrame(made, copy=False)[chosen[index]]):
                yield piece if labelled else _without_labels(piece)

    return LazyTable(sum(counts[block] for fold in folds.folds for block in fold.blocks), pieces)


def keyed_table(paths: NaivePaths) -> LazyTable | pd.DataFrame:
    """A built-in baseline's forecasts, each once, with the `keys` by which they join a prediction table."""
    # Paths that differ only in their trading rules have the same forecasts.
    paths = replace(paths, traders=())
    if "row" in paths.keys:
        return LazyTable(len(paths) * paths.size, partial(_keyed_pieces, paths))
    joined = pd.concat(_keyed_pieces(paths.first_of_each_entity()), ignore_index=True)
    return joined.drop_duplicates(list(paths.keys), ignore_index=True)


def _keyed_pieces(paths: NaivePaths) -> Iterator[pd.DataFrame]:
    table, index, entity = paths.scorer.table, paths.index, paths.scorer.table.timeline.entity
    # Uniqueness is taken among the rows that are scored together, and these may be fewer.
    weight = table.scoring_weights(index) if table.by_uniqueness and "row" in paths.keys else None
    for some, rows, forecast in _spans(paths):
        columns: dict[str, Any] = {"split": _splits(paths, some, rows)} if "split" in paths.keys else {}
        if "row" in paths.keys:
            columns["row"] = np.tile(table.row[index[rows]], len(some))
        else:
            columns["entity"] = pd.Index(table.timeline.entities).take(
                np.tile(np.asarray(entity)[index[rows]], len(some))
            )
        columns |= paths.forecast_columns(forecast)
        if weight is not None:
            columns["weight"] = np.tile(weight[rows], len(some))
        yield pd.DataFrame(columns, copy=False)


def _path_pieces(paths: Paths, whole: Paths) -> Iterator[pd.DataFrame]:
    """The periods are numbered as those of `whole`."""
    folds, table, blocks = paths.folds, paths.scorer.table, np.array(paths.blocks, np.int32)
    starts, index, places = whole.index[whole.periods], paths.index, paths.places
    columns, weight = _RowColumns(table, index), table.scoring_weights(index)
    reads_columns = bool(paths.outcomes(0).columns)
    picked = np.array(
        [
            [paths.picks[split, block] for split, block in zip(own, paths.blocks, strict=True)]
            for own in folds.paths[:, blocks].tolist()
        ],
        np.int32,
    )
    for some, rows, forecast in _spans(paths):
        own, place, split = np.tile(index[rows], len(some)), places[rows], _splits(paths, some, rows)
        made = columns.of(
            own,
            None if weight is None else np.tile(weight[rows], len(some)),
            path=np.repeat(some, len(place)),
            split=split,
            block=np.tile(blocks.take(place), len(some)),
            period=np.tile(_periods(folds, starts, index[rows]).astype(np.int32), len(some)),
            trained_on_later=folds.last_trained.take(split) > folds.timeline.time.take(own),
        )
        if reads_columns:
            read = [paths.outcomes(path).columns for path in some]
            made |= {name: np.concatenate([one[name][rows] for one in read]) for name in read[0]}
        made["candidate"] = picked[some].take(place, axis=1).ravel()
        yield pd.DataFrame(made | paths.forecast_columns(forecast), copy=False)


def _periods(folds: Folds, starts: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Those of some rows, from the rows at which the periods start."""
    if folds.period_of is None:
        return starts.searchsorted(index, "right") - 1
    entity = np.asarray(folds.timeline.entity)
    return folds.period_of[entity[starts]].searchsorted(folds.period_of[entity[index]])


def _spans(paths: Paths) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
    """Each piece's paths, rows and forecasts: several whole paths, or a part of one."""
    most, size = lazy_tables.PIECE_ROWS, max(1, paths.size)
    make_room(size)
    together = max(1, most // size)
    for some in np.split(np.arange(len(paths)), range(together, len(paths), together)):
        forecasts = [paths.forecast(path) for path in some.tolist()]
        for start in range(0, size, most):
            rows = slice(start, start + most)
            yield some, rows, np.concatenate([forecast[:, rows] for forecast in forecasts], axis=1)
        forecasts.clear()


def _splits(paths: Paths, some: np.ndarray, rows: slice) -> np.ndarray:
    return (
        paths.folds.paths[some][:, paths.blocks]
        .take(paths.places[rows], axis=1)
        .ravel()
        .astype(int, copy=False)
    )


def _gathered(splits: Iterator[tuple[Any, ...]]) -> Iterator[list[tuple[Any, ...]]]:
    """Consecutive splits, enough to fill a piece."""
    some, rows = [], 0
    for split in splits:
        # A copy, since a forecast that is read from disk holds a file open.
        some.append((*split[:-1], np.array(split[-1])))
        if (rows := rows + len(split[1])) >= lazy_tables.PIECE_ROWS:
            yield some
            some, rows = [], 0
    if some:
        yield some


class _RowColumns:
    """What the table says of its rows, in types that hold for all those at `index`."""

    def __init__(self, table: Table, index: np.ndarray) -> None:
        self._table, clock = table, table.timeline.clock
        self._entities = pd.Index(table.timeline.entities)
        self._end_type = clock.dtype if clock.dated else clock.times(table.timeline.end[index]).dtype

    def of(self, rows: np.ndarray, weight: np.ndarray | None, **keys: np.ndarray) -> dict[str, Any]:
        table, timeline = self._table, self._table.timeline
        columns = {
            "row": table.row.take(rows),
            "time": timeline.clock.times(timeline.time.take(rows)),
            "label_end": timeline.clock.times(timeline.end.take(rows)).astype(self._end_type, copy=False),
            **keys,
            "target": table.labels(rows),
        }
        if timeline.entity is not None:
            columns["entity"] = self._entities.take(timeline.entity.take(rows))
        if weight is not None:
            columns["weight"] = weight
        return columns


def _without_labels(predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions.drop(columns=["target", "label_end", "weight"], errors="ignore")
