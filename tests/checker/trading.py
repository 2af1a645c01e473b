"""The trading figures and the Sharpe tests, from the returns."""

import numpy as np
import pandas as pd
from scipy import stats

from checker.metrics import defined_mean, hedged, sharpe
from checker.results import tested


def check(run, compare):
    if "trading" not in run.summary:
        return
    study, trials = run.summary["study"], run.summary["trials"]
    tried = run.summary["multiple_testing"]
    rules = {"lag": 1, "cost_bps": 0, **study["trading"]}
    rules["hold"] = rules.get("hold") or int(study["data"]["horizon"])
    compare.summary("trading", {key: rules[key] for key in ("hold", "lag", "cost_bps")})
    for name, table in run.tables.items():
        if name.endswith("returns"):
            cost = table["turnover"] * rules["cost_bps"] / 1e4
            compare.table(name, table, {"cost": cost, "net": table["gross"] - cost})
    compare.summary("trading.headline", tested(run.evidence("headline", "net_sharpe")))
    if "shuffled" in run.summary:
        compare.summary("shuffled.sharpe", sharpe(run.returns("shuffled")["net"].to_numpy(), run.per_year))

    paths = dict(iter(run.returns("selected").groupby("path")))
    figures = pd.DataFrame([_figures(returns, run.per_year) for returns in paths.values()])
    compare.table("trading", run.tables["trading"], figures)
    compare.summary("trading.winner", figures.mean().to_dict())
    if "entities" in run.tables:
        profit = run.returns("selected")["net"].sum() / len(paths)
        compare.value("entities.parquet, all profit", run.tables["entities"]["profit"].sum(), profit)

    median = figures["sharpe"].sort_values(kind="stable").index[(len(figures) - 1) // 2]
    rivals = run.tables["candidates"]["net_sharpe"]
    own = [sharpe(net.to_numpy(), run.per_year) for _, net in run.returns("split").groupby("split")["net"]]
    compare.value("candidates.parquet net_sharpe", rivals[run.summary["selected"]], defined_mean(own))
    if len(scores := run.tables["scores"].query("metric == 'net_sharpe'")):
        compare.column("candidates.parquet net_sharpe", rivals, scores.groupby("candidate")["value"].mean())
    if len(net := paths[median]["net"].to_numpy()) > 1:
        compare.summary("trading.inputs.path", median)
        named = [name for name in study.get("baselines", ()) if isinstance(name, str)]
        rivals = rivals[~run.tables["candidates"]["model"].isin(named)].dropna()
        compare.summary("trading", _sharpe_tests(net, run.per_year, rivals, trials, tried))


def _figures(returns, per_year):
    net, turnover = returns["net"].to_numpy(), returns["turnover"].to_numpy()
    beta, rest = hedged(net, returns["market"].to_numpy())
    equity = np.r_[1, (1 + net).clip(0).cumprod()]
    figures = {
        "sharpe": sharpe(net, per_year),
        "sortino": net.mean() / np.sqrt(np.mean(net.clip(None, 0) ** 2) / per_year),
        "hedged_sharpe": sharpe(rest, per_year) if rest.std() > 1e-9 * net.std() else np.nan,
        "total_return": equity[-1] - 1,
        "max_drawdown": (1 - equity / np.maximum.accumulate(equity)).max(),
        "turnover": turnover.mean() * per_year,
        "hit_rate": np.mean(net[returns["exposure"].shift() > 1e-12] > 0),
        "break_even_bps": 1e4 * returns["gross"].sum() / turnover.sum(),
        "beta": beta,
    }
    return {name: value if np.isfinite(value) else np.nan for name, value in figures.items()}


def _luckiest(trials):
    quantiles = stats.norm.isf([1 / trials, 1 / (trials * np.e)])
    return quantiles @ [1 - np.euler_gamma, np.euler_gamma] if trials > 1 else 0


def _variance(rivals, trials, tried, by_chance):
    """Pooled with the earlier trials', and no less than the effective number calls for."""
    earlier = tried["earlier_sharpes"]
    if (count := len(rivals) + earlier["count"]) < 2 or trials < 2:
        return by_chance
    mean = (rivals.sum() + earlier["count"] * earlier["mean"]) / count
    squares = earlier["count"] * (earlier["variance"] + (earlier["mean"] - mean) ** 2)
    effective = min(trials, round(tried["effective_candidates"] + tried["effective_earlier"]))
    floor = by_chance * (_luckiest(effective) / _luckiest(trials)) ** 2
    return max(floor, (squares + ((rivals - mean) ** 2).sum()) / (count - 1))


def _sharpe_tests(net, per_year, rivals, trials, tried):
    """Bailey and López de Prado (2012, 2014)."""
    ratio, count, normal = sharpe(net, 1), len(net), stats.norm
    skew, kurtosis = (
        (stats.skew(net), stats.kurtosis(net, fisher=False)) if np.isfinite(ratio) else (np.nan,) * 2
    )
    spread = np.sqrt(1 - skew * ratio + (kurtosis - 1) / 4 * ratio**2)
    variance, luckiest = _variance(rivals, trials, tried, per_year / count), _luckiest(trials)
    gaining = ratio if ratio > 0 else np.nan
    return {
        "inputs": {
            "annual_sharpe": ratio * np.sqrt(per_year),
            "periods_per_year": per_year,
            "observations": count,
            "skew": skew,
            "kurtosis": kurtosis,
            "trials": trials,
            "annual_variance": variance,
        },
        "probabilistic_sharpe": normal.cdf(ratio * np.sqrt(count - 1) / spread),
        "deflated_sharpe": normal.cdf(
            (ratio - luckiest * np.sqrt(variance / per_year)) * np.sqrt(count - 1) / spread
        ),
        "minimum_track_record_years": (1 + (normal.ppf(0.95) * spread / gaining) ** 2) / per_year,
        "minimum_backtest_years": (luckiest / gaining) ** 2 / per_year,
    }
