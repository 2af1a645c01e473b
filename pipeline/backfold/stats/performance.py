"""What trading the paths would have earned."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from backfold.metrics.market import hedge, sharpe_of_sums
from backfold.stats.paths import Paths
from backfold.stats.sharpe import TrackRecord, minimum_backtest_years
from backfold.trading.simulation import Book, Trader


def equity(returns: np.ndarray) -> np.ndarray:
    """What 1 grows to. A loss of everything is final."""
    return np.cumprod(np.maximum(1 + returns, 0))


def drawdowns(returns: np.ndarray) -> np.ndarray:
    """The share lost since the highest point so far, the starting capital included."""
    curve = equity(returns)
    return 1 - curve / np.maximum(np.maximum.accumulate(curve), 1)


def returns_table(paths: Paths) -> pd.DataFrame:
    """A row for each path and time step."""
    return trading_tables(paths)["returns"]


def trading_tables(paths: Paths) -> dict[str, pd.DataFrame]:
    """`returns` by path and step, `trading` by path, and `entities` by entity."""
    trader, timeline = paths.scorer.trader, paths.folds.timeline
    assert trader is not None
    returns, figures, profit = [], [], np.zeros(max(1, len(timeline.entities)))
    for path, (outcomes, forecast) in enumerate(paths):
        book = trader.trade(outcomes, forecast)
        returns.append(_book_table(trader, book, path=path))
        figures.append(
            {"path": path, **_figures(book, trader.universe[book.step], trader.periods_per_year or 1)}
        )
        profit += (book.earned.sum(axis=0) - book.traded.sum(axis=0) * book.cost_rate) / len(paths)
    tables = {"returns": pd.concat(returns, ignore_index=True), "trading": pd.DataFrame(figures)}
    if timeline.entities:
        tables["entities"] = pd.DataFrame({"entity": timeline.entities, "profit": profit})
    return tables


def split_returns_table(paths: Paths) -> pd.DataFrame:
    """Each split's test rows, traded from flat."""
    trader = paths.scorer.trader
    assert trader is not None
    books = (
        (split, trader.trade(outcomes, forecast)) for split, _, outcomes, forecast in paths.whole_splits()
    )
    return pd.concat([_book_table(trader, book, split=split) for split, book in books], ignore_index=True)


def window_returns_table(paths: Paths, windows: list[slice]) -> pd.DataFrame:
    """Each window of each path, traded from flat."""
    trader = paths.scorer.trader
    assert trader is not None
    parts = [
        _book_table(trader, trader.trade(outcomes.take(rows), forecast[:, rows]), path=path, window=window)
        for path, (outcomes, forecast) in enumerate(paths)
        for window, rows in enumerate(windows)
    ]
    return pd.concat(parts, ignore_index=True)


def _book_table(trader: Trader, book: Book, **keys: int) -> pd.DataFrame:
    timeline = trader.table.timeline
    steps = {
        "time": timeline.clock.times(timeline.steps[book.step]),
        **keys,
        "gross": book.gross,
        "cost": book.cost,
        "net": book.net,
        "turnover": book.traded.sum(axis=1),
        "exposure": np.abs(book.holding).sum(axis=1),
        "net_exposure": book.holding.sum(axis=1),
        "market": trader.universe[book.step],
    }
    return pd.DataFrame(steps)


def _figures(book: Book, market: np.ndarray, per_year: float) -> dict[str, float]:
    net, traded = book.net, book.traded.sum()
    beta, hedged = hedge(net, market)
    invested = np.r_[False, (np.abs(book.holding[:-1]) > 1e-12).any(axis=1)]
    with np.errstate(all="ignore"):
        ratios = {
            "sharpe": sharpe_of_sums(net.sum(), net @ net, np.array(len(net))),
            "sortino": net.mean() / np.sqrt(np.mean(np.minimum(net, 0) ** 2)),
            # What rounding leaves of a perfect hedge is no return.
            "hedged_sharpe": sharpe_of_sums(hedged.sum(), hedged @ hedged, np.array(len(net)))
            if hedged.std() > 1e-9 * net.std()
            else np.nan,
        }
        figures = {name: ratio * per_year**0.5 for name, ratio in ratios.items()} | {
            "total_return": equity(net)[-1] - 1,
            "max_drawdown": drawdowns(net).max(),
            "turnover": traded / len(net) * per_year,
            "hit_rate": (net[invested] > 0).sum() / invested.sum(),
            "break_even_bps": 1e4 * book.gross.sum() / traded,
            "beta": beta,
        }
    return {name: float(value) if np.isfinite(value) else np.nan for name, value in figures.items()}


def sharpe_tests(
    tables: dict[str, pd.DataFrame], per_year: float, rivals: np.ndarray, trials: int
) -> dict[str, Any]:
    """The tests on the median path, with their inputs. `rivals` are all candidates' Sharpe ratios."""
    ranked, returns = tables["trading"].sort_values("sharpe", kind="stable"), tables["returns"]
    path = int(ranked["path"].iloc[(len(ranked) - 1) // 2])
    net = returns.loc[returns["path"] == path, "net"].to_numpy()
    if len(net) < 2:
        return {}
    record, rivals = TrackRecord.from_returns(net, periods_per_year=per_year), rivals[np.isfinite(rivals)]
    # With no rivals to measure it on, the variance is what chance alone gives over this many periods.
    variance = float(np.var(rivals, ddof=1)) if len(rivals) > 1 else per_year / len(net)
    return {
        "inputs": {"path": path, **asdict(record), "trials": trials, "annual_variance": variance},
        "probabilistic_sharpe": record.probabilistic_sharpe(),
        "deflated_sharpe": record.deflated_sharpe(trials=trials, annual_variance=variance),
        "minimum_track_record_years": record.minimum_years(),
        "minimum_backtest_years": minimum_backtest_years(trials=trials, annual_sharpe=record.annual_sharpe),
    }
