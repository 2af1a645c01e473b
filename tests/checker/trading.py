"""The trading figures and the Sharpe tests, from the returns."""

import numpy as np
from scipy import stats

from checker import tear_sheet
from checker.metrics import defined_mean, sharpe
from checker.results import tested

_OF_THE_WINNER = ["sharpe", "sortino", "hedged_sharpe", "total_return", "max_drawdown"]
_OF_THE_WINNER += ["turnover", "hit_rate", "break_even_bps", "beta"]


def check(run, compare):
    if "trading" not in run.summary:
        return
    study, trials = run.summary["study"], run.summary["trials"]
    tried = run.summary["multiple_testing"]
    rules = _rules(run)
    compare.summary("trading", rules)
    for name, table in run.tables.items():
        if name.endswith("returns"):
            compare.table(name, table, _identities(table, rules, run.per_year))
    compare.summary("trading.headline", tested(run.evidence("headline", "net_sharpe")))
    if "shuffled" in run.summary:
        compare.summary("shuffled.sharpe", sharpe(run.returns("shuffled")["net"].to_numpy(), run.per_year))

    paths = dict(iter(run.returns("selected").groupby("path")))
    figures = tear_sheet.check_paths(run, compare, "selected")
    compare.summary("trading.winner", figures[_OF_THE_WINNER].mean().to_dict())
    tear_sheet.check(run, compare)

    median = tear_sheet.median_path(figures)
    rivals = run.tables["candidates"]["net_sharpe"]
    own = [sharpe(net.to_numpy(), run.per_year) for _, net in run.returns("split").groupby("split")["net"]]
    compare.value("candidates.parquet net_sharpe", rivals[run.summary["selected"]], defined_mean(own))
    if len(scores := run.tables["scores"].query("metric == 'net_sharpe'")):
        cells, winner = (
            scores.pivot(index="split", columns="candidate", values="value"),
            run.summary["selected"],
        )
        estimates = cells[winner].mean() + cells.sub(cells[winner], axis=0).mean()
        means = cells.mean().where(scores.groupby("candidate").size() == len(cells), estimates)
        compare.column("candidates.parquet net_sharpe", rivals, means)
    if len(net := paths[median]["net"].to_numpy()) > 1:
        compare.summary("trading.inputs.path", median)
        named = [name for name in study.get("baselines", ()) if isinstance(name, str)]
        rivals = rivals[~run.tables["candidates"]["model"].isin(named)].dropna()
        compare.summary("trading", _sharpe_tests(net, run.per_year, rivals, trials, tried))


def _rules(run):
    own = {"cost_bps": 0, "borrow_bps": 0} | run.rules(run.summary["selected"])
    rules = {key: own[key] for key in ("hold", "rebalance", "lag", "cost_bps", "borrow_bps")}
    if not run.summary["trading"].get("varied"):
        return rules
    position = own["position"]
    if isinstance(position, dict):
        position = {side: _share(size) for side, size in position.items()}
    return rules | {"position": position, "target_volatility": _share(own["target_volatility"])}


def _share(given):
    return float(given[:-1]) / 100 if isinstance(given, str) else given


def _identities(table, rules, per_year):
    """The folder does not hold a column of costs, so those are taken as they are."""
    cost = table["cost"]
    if not any(isinstance(rules[key], str) for key in ("cost_bps", "borrow_bps")):
        short = (table["exposure"] - table["net_exposure"]) / 2
        short = short.groupby([table[key] for key in table.filter(["path", "split", "window"])]).shift(
            fill_value=0
        )
        cost = (table["turnover"] * rules["cost_bps"] + short * rules["borrow_bps"] / per_year) / 1e4
        cost = cost.clip(upper=1 + table["gross"])
    return {"cost": cost, "net": table["gross"] - cost, "gross": table["long"] + table["short"]}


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
