"""Performance figures of a series of returns. Where empyrical has a figure, its definition is used."""

import numpy as np
import pandas as pd

from backfold.data.arrays import run_starts

TAIL = 0.05
# What rounding leaves of a loss that has been made good.
_ROUNDING = 1e-12


def return_figures(returns: np.ndarray, per_year: float) -> dict[str, float]:
    """NaN where a figure is undefined."""
    count, final, deepest = len(returns), equity(returns)[-1], drawdowns(returns).max()
    tail = int((count - 1) * TAIL)
    with np.errstate(all="ignore"):
        annual = final ** (per_year / count) - 1
        figures = {
            "total_return": final - 1,
            "annual_return": annual,
            "annual_volatility": returns.std(ddof=1) * per_year**0.5 if count > 1 else np.nan,
            "sharpe": sharpe_ratio(returns) * per_year**0.5,
            "sortino": returns.mean() / np.sqrt(np.mean(np.minimum(returns, 0) ** 2)) * per_year**0.5,
            "max_drawdown": deepest,
            "calmar": annual / deepest,
            "value_at_risk": np.quantile(returns, TAIL),
            "expected_shortfall": np.partition(returns, tail)[: tail + 1].mean(),
        }
    return _finite(figures)


def performance(rows: pd.DataFrame, per_year: float) -> dict[str, float]:
    """Of one path's rows in a table of returns. Tables of earlier releases lack the two sides."""
    net, turnover, exposure = (rows[name].to_numpy() for name in ("net", "turnover", "exposure"))
    beta, hedged = hedge(net, np.nan_to_num(rows["market"].to_numpy()))
    invested = np.r_[False, exposure[:-1] > _ROUNDING]
    with np.errstate(all="ignore"):
        figures = {
            # What rounding leaves of a perfect hedge is no return.
            "hedged_sharpe": sharpe_ratio(hedged) * per_year**0.5
            if hedged.std() > 1e-9 * net.std()
            else np.nan,
            "beta": beta,
            "hit_rate": (net[invested] > 0).sum() / invested.sum(),
            "turnover": turnover.mean() * per_year,
            "break_even_bps": 1e4 * rows["gross"].sum() / turnover.sum(),
            **{f"{side}_return": rows[side].mean() * per_year for side in ("long", "short") if side in rows},
            "cost": rows["cost"].mean() * per_year,
            "exposure": exposure.mean(),
            "net_exposure": rows["net_exposure"].mean(),
        }
    return return_figures(net, per_year) | _finite(figures)


def _finite(figures: dict[str, float]) -> dict[str, float]:
    return {name: float(value) if np.isfinite(value) else np.nan for name, value in figures.items()}


def median_path(sharpe: pd.Series) -> int:
    """From each path's Sharpe ratio. Of two in the middle, it is the lower."""
    return int(sharpe.sort_values(kind="stable").index[(len(sharpe) - 1) // 2])


def worst_drawdowns(time: pd.Series, returns: np.ndarray, most: int = 5) -> pd.DataFrame:
    """The deepest first. One that lasts to the end has no `recovery`, and its `steps` are those so far."""
    lost = drawdowns(returns)
    starts, stops = np.flatnonzero(np.diff(lost > _ROUNDING, prepend=False, append=False)).reshape(-1, 2).T
    depths = np.maximum.reduceat(lost, starts)
    worst = np.argsort(-depths, kind="stable")[:most]
    starts, stops = starts[worst], stops[worst]
    peaks = np.maximum(starts - 1, 0)
    troughs = [start + lost[start:stop].argmax() for start, stop in zip(starts, stops, strict=True)]
    times = (time.convert_dtypes() if time.dtype.kind in "iu" else time).array
    return pd.DataFrame(
        {
            "depth": depths[worst],
            "peak": times.take(peaks),
            "trough": times.take(np.array(troughs, int)),
            "recovery": times.take(np.where(stops < len(lost), stops, -1), allow_fill=True),
            "steps": np.minimum(stops, len(lost) - 1) - peaks,
        }
    )


def monthly_returns(time: pd.Series, returns: pd.DataFrame) -> pd.DataFrame:
    """`year`, `month`, and each column compounded over the rows whose local time lies in that month."""
    months = pd.DatetimeIndex(time).tz_localize(None).to_numpy().astype("datetime64[M]").astype(int)
    starts = run_starts(months)
    year, month = np.divmod(months[starts], 12)
    grown = np.multiply.reduceat(np.maximum(1 + returns.to_numpy(), 0), starts)
    return pd.DataFrame(
        {"year": 1970 + year, "month": 1 + month, **dict(zip(returns, grown.T - 1, strict=True))}
    )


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
