"""What trading the paths would have earned."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import Outcomes
from backfold.metrics.threads import in_threads
from backfold.stats.multiple_testing import MultipleTesting
from backfold.stats.paths import Paths
from backfold.stats.scoreboard import defined_mean
from backfold.stats.sharpe import TrackRecord, expected_maximum, minimum_backtest_years
from backfold.stats.step_tables import StepTable
from backfold.store.lazy_tables import LazyTable, rows_of
from backfold.trading.performance import (
    median_path,
    monthly_returns,
    performance,
    return_figures,
    worst_drawdowns,
)


def returns_table(paths: Paths) -> LazyTable:
    """A row for each path and time step."""
    return scored_returns(paths)[0]


def scored_returns(paths: Paths, *metrics: Metric) -> tuple[LazyTable, list[float]]:
    """The `returns_table`, and some trading metrics' scores, from trading each path once."""
    table = StepTable(paths.folds.timeline, "path")

    def trade(path: int, outcomes: Outcomes, forecast: np.ndarray) -> list[float]:
        table.add((path,), outcomes.trade(forecast).by_step())
        return [metric.score(outcomes, forecast[None])[0] for metric in metrics]

    scores = np.array(paths.each(trade))
    return table.lazy(), [float(defined_mean(own)) for own in scores.T]


def trading_tables(paths: Paths) -> dict[str, Any]:
    """`returns` by path and step, `trading` by path, `entities` by entity, and `holdings` by all three."""
    trader, timeline = paths.scorer.trader, paths.scorer.table.timeline
    assert trader is not None
    trader.make_room(keep_schedules=True)
    returns, holdings = StepTable(timeline, "path"), StepTable(timeline, "path")

    def trade(path: int, outcomes: Outcomes, forecast: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
        book = outcomes.trade(forecast)
        returns.add((path,), columns := book.by_step())
        holdings.add((path,), book.holdings())
        figures = performance(pd.DataFrame(columns, copy=False), trader.rules.periods_per_year or 1)
        return {"path": path, **figures}, book.profit_by_entity(len(timeline.entities)) / len(paths)

    figures, profits = zip(*paths.each(trade), strict=True)
    tables = {"returns": returns.lazy(), "trading": pd.DataFrame(figures), "holdings": holdings.lazy()}
    if timeline.entities:
        tables["entities"] = pd.DataFrame({"entity": pd.Index(timeline.entities), "profit": sum(profits)})
    return tables


def headline_tables(headline: Paths, winner: Paths, winners: dict[str, Any]) -> dict[str, Any]:
    """Its trading tables, `drawdowns` and `months`. Where it picks as the winner does, `winners` serve."""
    if headline.picks == winner.picks:
        tables = {name: table for name, table in winners.items() if name != "holdings"}
    else:
        tables = trading_tables(headline)
    falls, months, series = [], [], ["net", "benchmark"]
    for path in range(len(headline)):
        rows = rows_of(tables["returns"], path, ["time", *series])
        for name in series:
            falls.append(_keyed(worst_drawdowns(rows["time"], rows[name].to_numpy()), path=path, series=name))
        if headline.folds.timeline.clock.dated:
            months.append(_keyed(monthly_returns(rows["time"], rows[series]), path=path))
    parts = {"drawdowns": falls, "months": months}
    tables |= {name: pd.concat(some, ignore_index=True) for name, some in parts.items() if some}
    return {f"headline_{name}": table for name, table in tables.items()}


def _keyed(table: pd.DataFrame, **keys: Any) -> pd.DataFrame:
    return table.assign(**keys)[[*keys, *table]]


def tear_sheet(tables: dict[str, Any], per_year: float) -> dict[str, Any]:
    """The figures of the headline's median path, and of the benchmark over the same steps."""
    figures, returns = tables["headline_trading"].set_index("path"), tables["headline_returns"]
    path = median_path(figures["sharpe"])
    benchmark = rows_of(returns, path, ["benchmark"])["benchmark"].to_numpy()
    return {
        "path": path,
        "strategy": figures.loc[path].to_dict(),
        "benchmark": return_figures(benchmark, per_year),
    }


def split_returns_table(paths: Paths) -> LazyTable:
    """Each split's test rows, traded from flat."""
    timeline = paths.folds.timeline
    table = StepTable(timeline, "split")

    def trade(own: tuple[int, np.ndarray, Outcomes, np.ndarray]) -> None:
        split, _, outcomes, forecast = own
        table.add((split,), outcomes.trade(forecast).by_step())

    in_threads(trade, paths.whole_splits(), paths.threads(paths.folds.test_rows(0).count(timeline)))
    return table.lazy()


def empty_window_returns(paths: Paths) -> StepTable:
    return StepTable(paths.folds.timeline, "path", "window")


def window_returns_table(paths: Paths, windows: list[slice]) -> LazyTable:
    """Each window of each path, traded from flat."""
    table = empty_window_returns(paths)

    def trade(path: int, outcomes: Outcomes, forecast: np.ndarray) -> None:
        for window, rows in enumerate(windows):
            table.add((path, window), outcomes.take(rows).trade(forecast[:, rows]).by_step())

    paths.each(trade)
    return table.lazy()


def sharpe_tests(
    tables: dict[str, Any], per_year: float, rivals: np.ndarray, tried: MultipleTesting
) -> dict[str, Any]:
    """The tests on the median path, with their inputs. `rivals` are this run's candidates' Sharpe ratios."""
    path, returns = median_path(tables["trading"].set_index("path")["sharpe"]), tables["returns"]
    net = rows_of(returns, path, ["net"])["net"].to_numpy()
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
