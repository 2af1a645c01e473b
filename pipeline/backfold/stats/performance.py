"""What trading the paths would have earned."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from backfold.stats.multiple_testing import MultipleTesting
from backfold.stats.paths import Paths
from backfold.stats.sharpe import TrackRecord, expected_maximum, minimum_backtest_years
from backfold.trading.book import Book
from backfold.trading.performance import performance


def returns_table(paths: Paths) -> pd.DataFrame:
    """A row for each path and time step."""
    return trading_tables(paths)["returns"]


def trading_tables(paths: Paths) -> dict[str, pd.DataFrame]:
    """`returns` by path and step, `trading` by path, and `entities` by entity."""
    trader, entities = paths.scorer.trader, paths.folds.timeline.entities
    assert trader is not None
    returns, figures, profit = [], [], np.zeros(max(1, len(entities)))
    for path, (outcomes, forecast) in enumerate(paths):
        book = outcomes.trade(forecast)
        returns.append(_book_table(paths, book, path=path))
        figures.append({"path": path, **performance(book, trader.rules.periods_per_year or 1)})
        profit += book.profit_by_entity(len(profit)) / len(paths)
    tables = {"returns": pd.concat(returns, ignore_index=True), "trading": pd.DataFrame(figures)}
    if entities:
        tables["entities"] = pd.DataFrame({"entity": entities, "profit": profit})
    return tables


def split_returns_table(paths: Paths) -> pd.DataFrame:
    """Each split's test rows, traded from flat."""
    books = ((split, outcomes.trade(forecast)) for split, _, outcomes, forecast in paths.whole_splits())
    return pd.concat([_book_table(paths, book, split=split) for split, book in books], ignore_index=True)


def window_returns_table(paths: Paths, windows: list[slice]) -> pd.DataFrame:
    """Each window of each path, traded from flat."""
    parts = [
        _book_table(paths, outcomes.take(rows).trade(forecast[:, rows]), path=path, window=window)
        for path, (outcomes, forecast) in enumerate(paths)
        for window, rows in enumerate(windows)
    ]
    return pd.concat(parts, ignore_index=True)


def _book_table(paths: Paths, book: Book, **keys: int) -> pd.DataFrame:
    timeline = paths.scorer.table.timeline
    return pd.DataFrame({"time": timeline.clock.times(timeline.steps[book.step]), **keys, **book.by_step()})


def sharpe_tests(
    tables: dict[str, pd.DataFrame], per_year: float, rivals: np.ndarray, tried: MultipleTesting
) -> dict[str, Any]:
    """The tests on the median path, with their inputs. `rivals` are this run's candidates' Sharpe ratios."""
    ranked, returns = tables["trading"].sort_values("sharpe", kind="stable"), tables["returns"]
    path = int(ranked["path"].iloc[(len(ranked) - 1) // 2])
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
