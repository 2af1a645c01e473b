"""Performance figures of a series of returns."""

import numpy as np

from backfold.trading.book import Book


def performance(book: Book, per_year: float) -> dict[str, float]:
    """NaN where a figure is undefined."""
    net, columns = book.net, book.by_step()
    traded = columns["turnover"].sum()
    beta, hedged = hedge(net, book.market)
    invested = np.r_[False, columns["exposure"][:-1] > 1e-12]
    with np.errstate(all="ignore"):
        figures = {
            "sharpe": sharpe_ratio(net) * per_year**0.5,
            "sortino": net.mean() / np.sqrt(np.mean(np.minimum(net, 0) ** 2)) * per_year**0.5,
            # What rounding leaves of a perfect hedge is no return.
            "hedged_sharpe": sharpe_ratio(hedged) * per_year**0.5
            if hedged.std() > 1e-9 * net.std()
            else np.nan,
            "total_return": equity(net)[-1] - 1,
            "max_drawdown": drawdowns(net).max(),
            "turnover": traded / len(net) * per_year,
            "hit_rate": (net[invested] > 0).sum() / invested.sum(),
            "break_even_bps": 1e4 * book.gross.sum() / traded,
            "beta": beta,
        }
    return {name: float(value) if np.isfinite(value) else np.nan for name, value in figures.items()}


def equity(returns: np.ndarray) -> np.ndarray:
    """What 1 grows to. A loss of everything is final."""
    return np.cumprod(np.maximum(1 + returns, 0))


def drawdowns(returns: np.ndarray) -> np.ndarray:
    """The share lost since the highest point so far, the starting capital included."""
    curve = equity(returns)
    return 1 - curve / np.maximum(np.maximum.accumulate(curve), 1)


def sharpe_ratio(returns: np.ndarray) -> float:
    """Per period; NaN for returns that do not vary."""
    with np.errstate(all="ignore"):
        return float(sharpe_of_sums(returns.sum(), returns @ returns, np.array(len(returns))))


def sharpe_of_sums(total: np.ndarray, squares: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The same from the returns' sum, sum of squares and number."""
    spread = squares - total**2 / count
    return total / count / np.sqrt(np.where(spread > 1e-12 * squares, spread, np.nan) / (count - 1))


def hedge(returns: np.ndarray, market: np.ndarray) -> tuple[float, np.ndarray]:
    """The beta of returns on a market's, and what is left of them without it."""
    centred = market - market.mean()
    beta = float(returns @ centred / (centred @ centred)) if centred.any() else 0.0
    return beta, returns - beta * market
