"""What trading the paths would have earned."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.spilling import SpilledArrays
from backfold.data.timeline import Timeline
from backfold.metrics.outcomes import Outcomes
from backfold.metrics.threads import in_threads
from backfold.stats.multiple_testing import MultipleTesting
from backfold.stats.paths import Paths
from backfold.stats.sharpe import TrackRecord, expected_maximum, minimum_backtest_years
from backfold.store import lazy_tables
from backfold.store.lazy_tables import LazyTable
from backfold.trading.book import Book, Holdings
from backfold.trading.performance import (
    median_path,
    monthly_returns,
    performance,
    return_figures,
    worst_drawdowns,
)


def _each_path(paths: Paths, function: Callable[[int], Any]) -> list[Any]:
    return in_threads(function, range(len(paths)), min(len(paths), paths.scorer.threads(paths.size)))


def returns_table(paths: Paths) -> pd.DataFrame:
    """A row for each path and time step."""

    def trade(path: int) -> pd.DataFrame:
        return _book_table(paths, paths.outcomes(path).trade(paths.forecast(path)), path=path)

    return pd.concat(_each_path(paths, trade), ignore_index=True)


def trading_tables(paths: Paths) -> dict[str, Any]:
    """`returns` by path and step, `trading` by path, `entities` by entity, and `holdings` by all three."""
    trader, timeline = paths.scorer.trader, paths.scorer.table.timeline
    assert trader is not None
    holdings, per_year = _HoldingsTable(timeline, len(paths)), trader.rules.periods_per_year

    def trade(path: int) -> tuple[pd.DataFrame, np.ndarray]:
        book = paths.outcomes(path).trade(paths.forecast(path))
        holdings.add(path, book.holdings())
        return _book_table(paths, book, path=path), book.profit_by_entity(len(holdings.entities)) / len(paths)

    returns, profits = zip(*_each_path(paths, trade), strict=True)
    figures = [{"path": path, **performance(rows, per_year or 1)} for path, rows in enumerate(returns)]
    tables = {
        "returns": pd.concat(returns, ignore_index=True),
        "trading": pd.DataFrame(figures),
        "holdings": LazyTable(sum(holdings.sizes), holdings.pieces),
    }
    if timeline.entities:
        tables["entities"] = pd.DataFrame({"entity": holdings.entities, "profit": sum(profits)})
    return tables


class _HoldingsTable:
    """Each path's holdings, which wait on disk if they are many."""

    def __init__(self, timeline: Timeline, paths: int) -> None:
        self.entities = pd.Index(timeline.entities or pd.array([None], "str"))
        self.sizes = [0] * paths
        self._times = timeline.clock.times(timeline.steps)
        self._columns: SpilledArrays[tuple[int, str]] = SpilledArrays()

    def add(self, path: int, holdings: Holdings) -> None:
        for name, column in holdings._asdict().items():
            self._columns[path, name] = column
        self.sizes[path] = len(holdings.weight)

    def pieces(self) -> Iterator[pd.DataFrame]:
        most = lazy_tables.PIECE_ROWS
        for path, size in enumerate(self.sizes):
            whole = [self._columns[path, name] for name in Holdings._fields]
            for start in range(0, max(1, size), most):
                step, entity, weight = (column[start : start + most] for column in whole)
                columns = {
                    "time": self._times.take(step),
                    "path": np.full(len(step), path),
                    "entity": self.entities.take(entity),
                    "weight": weight.copy(),
                }
                yield pd.DataFrame(columns, copy=False)


def headline_tables(
    headline: Paths, winner: Paths, winners: dict[str, pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    """Its trading tables, `drawdowns` and `months`. Where it picks as the winner does, `winners` serve."""
    if headline.picks == winner.picks:
        tables = {name: table for name, table in winners.items() if name != "holdings"}
    else:
        tables = trading_tables(headline)
    falls, months, series = [], [], ["net", "benchmark"]
    for path, rows in tables["returns"].groupby("path"):
        for name in series:
            falls.append(_keyed(worst_drawdowns(rows["time"], rows[name].to_numpy()), path=path, series=name))
        if headline.folds.timeline.clock.dated:
            months.append(_keyed(monthly_returns(rows["time"], rows[series]), path=path))
    parts = {"drawdowns": falls, "months": months}
    tables |= {name: pd.concat(some, ignore_index=True) for name, some in parts.items() if some}
    return {f"headline_{name}": table for name, table in tables.items()}


def _keyed(table: pd.DataFrame, **keys: Any) -> pd.DataFrame:
    return table.assign(**keys)[[*keys, *table]]


def tear_sheet(tables: dict[str, pd.DataFrame], per_year: float) -> dict[str, Any]:
    """The figures of the headline's median path, and of the benchmark over the same steps."""
    figures, returns = tables["headline_trading"].set_index("path"), tables["headline_returns"]
    path = median_path(figures["sharpe"])
    benchmark = returns.loc[returns["path"] == path, "benchmark"].to_numpy()
    return {
        "path": path,
        "strategy": figures.loc[path].to_dict(),
        "benchmark": return_figures(benchmark, per_year),
    }


def split_returns_table(paths: Paths) -> pd.DataFrame:
    """Each split's test rows, traded from flat."""

    def trade(own: tuple[int, np.ndarray, Outcomes, np.ndarray]) -> pd.DataFrame:
        split, _, outcomes, forecast = own
        return _book_table(paths, outcomes.trade(forecast), split=split)

    threads = paths.scorer.threads(paths.folds.test_rows(0).count(paths.folds.timeline))
    return pd.concat(in_threads(trade, paths.whole_splits(), threads), ignore_index=True)


def window_returns_table(paths: Paths, windows: list[slice]) -> pd.DataFrame:
    """Each window of each path, traded from flat."""

    def trade(path: int) -> list[pd.DataFrame]:
        outcomes, forecast = paths.outcomes(path), paths.forecast(path)
        return [
            _book_table(paths, outcomes.take(rows).trade(forecast[:, rows]), path=path, window=window)
            for window, rows in enumerate(windows)
        ]

    return pd.concat(chain.from_iterable(_each_path(paths, trade)), ignore_index=True)


def _book_table(paths: Paths, book: Book, **keys: int) -> pd.DataFrame:
    timeline = paths.scorer.table.timeline
    return pd.DataFrame({"time": timeline.clock.times(timeline.steps[book.step]), **keys, **book.by_step()})


def sharpe_tests(
    tables: dict[str, pd.DataFrame], per_year: float, rivals: np.ndarray, tried: MultipleTesting
) -> dict[str, Any]:
    """The tests on the median path, with their inputs. `rivals` are this run's candidates' Sharpe ratios."""
    path, returns = median_path(tables["trading"].set_index("path")["sharpe"]), tables["returns"]
    net = returns.loc[returns["path"] == path, "net"].to_numpy()
    if len(net) < 2:
        return {}
    record, trials = TrackRecord.from_returns(net, periods_per_year=per_year), tried.trials
    variance = _variance_of_trials(rivals, tried, by_chance=per_year / len(net))
    return {
        "inputs": {"path": path, **asdict(record), "trials": trials, "annual_variance": variance},
        "probabilistic_sharpe": record.probabilistic_sharpe(),
        "deflated_sharpe": record.deflated_sharpe(trials=trials, annual_variance=variance),
        "minimum_track_record_years": record.minimum_years(),
        "minimum_backtest_years": minimum_backtest_years(trials=trials, annual_sharpe=record.annual_sharpe),
    }


def _variance_of_trials(rivals: np.ndarray, tried: MultipleTesting, by_chance: float) -> float:
    """Of all trials' Sharpe ratios. `by_chance` is that of independent ones with no skill.

    Near-copies shrink it, so it has a floor: the luckiest trial must do as well as the luckiest of the
    effective number would by chance.
    """
    known = np.r_[rivals[np.isfinite(rivals)], tried.earlier_sharpes]
    if len(known) < 2 or tried.trials < 2:
        return by_chance
    luckiest = expected_maximum(min(tried.trials, round(tried.effective)))
    return max(float(np.var(known, ddof=1)), by_chance * (luckiest / expected_maximum(tried.trials)) ** 2)
