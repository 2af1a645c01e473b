"""How often `track` raises an alarm in a year of daily looks, and how soon when the model has failed.

python -m benchmarks.track_calibration [--stable 400] [--failing 40] [--seed 1000] [--only TEXT]
python -m benchmarks.track_calibration --whole 10

Each history has a backtest of a least-squares model, which is then refitted and runs live. The
noise has Student's t tails with 4 degrees of freedom, and a volatility that clusters and that all entities
share. The forecasts are made here, and the ranges and looks are those of `backfold.stats.tracking`.
With `--whole`, so many histories go through `backfold.backtest` and `backfold.track` instead.
"""

import argparse
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression

import backfold as bf
from backfold.metrics.outcomes import Outcomes
from backfold.metrics.registry import metric_named
from backfold.stats.tracking.drops import Windows
from backfold.stats.tracking.ranges import Expectation, Record
from backfold.stats.tracking.reference import returns_record

FAILURES = {"gone": 0.0, "halved": 0.5, "reversed": -1.0}
"""What is left of the feature's effect from the cut-off on."""
_SPLITS, _GROUPS = 5, 6


@dataclass(frozen=True)
class Setting:
    name: str
    metric: str
    strength: float
    years: float = 4
    """Of the backtest's test rows. One more year trains its first split."""
    entities: int = 1
    horizon: int = 1
    days: int = 252
    steps_a_day: int = 1
    memory: float = 0
    """The noise's autocorrelation."""
    rate: float | None = None
    """Of the rarer of two classes."""
    trades: bool = False
    year: int = 1
    """The live year in which alarms count, and a failure begins."""
    cpcv: bool = False
    """Whether the backtest tests every pair of six groups, the first year too, and does not walk forward."""
    nightly: bool = False
    """Whether the live model is refitted every day."""

    @property
    def per_year(self):
        return self.days * self.steps_a_day


SETTINGS = [
    Setting("daily regression", "r2", 0.7),
    Setting("one year of backtest", "mae", 1, years=1),
    Setting("labels of 10 days", "rmse", 1, horizon=10),
    Setting("a class of 2%, 10 rows a day", "roc_auc", 0.7, years=2, entities=10, rate=0.02),
    Setting("a class of 10%, 1 row a day", "log_loss", 1, rate=0.1),
    Setting("panel of 20, labels of 5 days", "rank_ic", 0.2, entities=20, horizon=5),
    Setting("hourly, autocorrelated errors", "mae", 1, years=1, days=365, steps_a_day=24, memory=0.9),
    Setting("trading, score and returns", "r2", 0.15, years=8, trades=True),
    Setting("daily regression, third year", "r2", 0.7, year=3),
    Setting("hourly, a strong model", "mae", 4, years=1, days=365, steps_a_day=24, memory=0.5),
    Setting("CPCV, daily regression", "r2", 0.7, cpcv=True),
    Setting("CPCV, panel of 20, labels of 5 days", "rank_ic", 0.2, entities=20, horizon=5, cpcv=True),
    Setting("nightly refits", "r2", 0.7, nightly=True),
    Setting("nightly refits after CPCV, labels of 10 days", "rmse", 1, horizon=10, cpcv=True, nightly=True),
]


def _autoregressive(random, memory, shape):
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], random.normal(size=shape), axis=0)


def simulate(setting, seed, effect=1.0):
    """The feature and the target, as (steps, entities), and the first live step."""
    random, year, horizon = np.random.default_rng(seed), setting.per_year, setting.horizon
    cutoff = round((setting.years + 1) * year)
    shape = (steps := cutoff + setting.year * year), setting.entities
    feature = _autoregressive(random, 0.9, shape)
    volatility = np.exp(
        0.35 * _autoregressive(random, 0.97 ** (1 / setting.steps_a_day), (steps + horizon, 1))
    )
    shocks = random.standard_t(4, (steps + horizon, setting.entities + 1)) / 2
    shocks = volatility * (shocks[:, 1:] + shocks[:, :1])
    shocks = lfilter([(1 - setting.memory**2) ** 0.5], [1, -setting.memory], shocks, axis=0)
    noise = lfilter(np.ones(horizon), [horizon**0.5], shocks, axis=0)[horizon:]
    target = setting.strength * feature + noise
    level = setting.rate and np.quantile(target[:cutoff], 1 - setting.rate)
    # A failed feature no longer tells what drives the target, whose own distribution stays as it was.
    other = _autoregressive(random, 0.9, shape)
    feature[-year:] = effect * feature[-year:] + (1 - effect**2) ** 0.5 * other[-year:]
    target = target if setting.rate is None else (target > level).astype(int)
    return feature, target, cutoff


def history(setting, seed, effect=1.0):
    """The backtest's record and the live one, for each measure."""
    feature, target, cutoff = simulate(setting, seed, effect)
    steps, horizon, first = len(target), setting.horizon, 0 if setting.cpcv else setting.per_year
    moments = np.stack([np.ones(target.shape), feature, target, feature**2, feature * target]).sum(axis=2)
    earlier = moments.cumsum(axis=1)
    # For each path and step, the moments of the rows that its model learns from.
    trained = np.zeros((_GROUPS - 1 if setting.cpcv else 1, *moments.shape))
    if setting.cpcv:
        edges, used = np.linspace(0, cutoff, _GROUPS + 1).astype(int), [0] * _GROUPS
        for pair in combinations(range(_GROUPS), 2):
            kept = np.arange(steps) <= cutoff - horizon
            for group in pair:
                kept[max(0, edges[group] - horizon) : edges[group + 1] + horizon] = False
            for group in pair:
                trained[used[group], :, edges[group] : edges[group + 1]] = (moments @ kept)[:, None]
                used[group] += 1
    else:
        for start, stop in pairwise(np.linspace(first, cutoff, _SPLITS + 1).astype(int)):
            trained[..., start:stop] = earlier[:, [start - horizon - 1]]
    live = np.arange(cutoff, steps)
    refits = live - live % setting.steps_a_day if setting.nightly else [cutoff]
    trained[..., cutoff:] = earlier[:, np.subtract(refits, horizon + 1)]
    x, constant, xx, xy = (trained[:, 1:, first:] / trained[:, :1, first:]).swapaxes(0, 1)[..., None]
    model = (xy - x * constant) / (xx - x**2) * (feature[first:] - x)
    constant = np.broadcast_to(constant, model.shape)
    if setting.rate:
        # Linear discriminant analysis, for a rare class.
        constant = constant.clip(1e-3, 1 - 1e-3)
        model = expit(model / (constant * (1 - constant)) + logit(constant))
    else:
        model += constant
    parts = np.s_[:, : cutoff - first], np.s_[:1, cutoff - first :]
    records = (_records(setting, target[first:][at[1]], model[at], constant[at]) for at in parts)
    return list(zip(*records, strict=True))


def _records(setting, target, model, constant):
    metric = metric_named(setting.metric, "binary" if setting.rate else "regression")
    step, entity = np.indices(target.shape).reshape(2, -1)

    def fields(values):
        values = values.reshape(len(values), -1)
        return np.stack([values > 0.5, values, 1 - values, values] if setting.rate else [values], axis=1)

    outcomes = Outcomes(target.ravel(), None, step, entity, np.ones(len(step)))
    yield Record(metric, outcomes, fields(model), None if metric.baseline == "zero" else fields(constant))
    if setting.trades:
        position = np.sign(model)
        net = 0.01 * position * target - 0.0002 * np.abs(np.diff(position, axis=1, prepend=0))
        yield returns_record(metric_named("net_sharpe", "regression"), fields(net), None, setting.per_year)


def first_alarm(setting, seed, effect=1.0):
    """The day of the year on which `track` first says below_range, or None."""
    pairs = history(setting, seed, effect)
    design = setting.per_year, setting.cpcv, len(pairs)
    measures = [
        (Expectation.of(past, past.metric.overlap or setting.horizon, *design), live) for past, live in pairs
    ]
    earlier, (expected, live) = (setting.year - 1) * setting.per_year - setting.horizon, measures[0]
    windows = Windows.of(expected)
    ends = (
        [drop.step + windows.steps for drop in windows.drops(windows.correlations(live))] if windows else []
    )
    for day in range(1, setting.days + 1):
        steps = earlier + day * setting.steps_a_day
        if any(earlier < end <= steps for end in ends):
            return day
        for expected, live in measures:
            if steps < expected.fewest_steps:
                continue
            seen = live.take(slice(live.rows_from(steps)))
            if any(
                _is_below(expected, seen.take(slice(row, None)) if row else seen)
                for row in expected.stretches(seen)
            ):
                return day
    return None


def _is_below(expected, live):
    # The live rows can only widen the range, so a lead within the narrowest needs no more work.
    if not live.lead < expected.limits(expected.foretold_error(live.steps))[0] or expected.shortage(live):
        return False
    return live.lead < expected.limits(expected.live_error(live))[0]


def first_alarms_of_track(setting, seed):
    """For no failure and each failure, the first of 12 monthly looks at which `backfold.track` alarms."""

    def table(effect):
        feature, target, _ = simulate(setting, seed, effect)
        return pd.DataFrame({"time": np.arange(len(target)), "x": feature[:, 0], "y": target[:, 0]})

    cutoff, roles = simulate(setting, seed)[2], {"time": "time", "target": "y", "horizon": setting.horizon}
    result = bf.backtest(
        table(1.0)[:cutoff], LinearRegression(), metrics=setting.metric, checks=[], workers=0, **roles
    )
    for rows in map(table, (1.0, *FAILURES.values())):
        looks = (bf.track(result, rows[: cutoff + month * setting.per_year // 12]) for month in range(1, 13))
        yield next((month for month, one in enumerate(looks, 1) if one.status == "below_range"), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stable", type=int, default=400)
    parser.add_argument("--failing", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--only", default="")
    parser.add_argument("--whole", type=int, default=0)
    given = parser.parse_args()
    if given.whole:
        (setting,) = (one for one in SETTINGS if one.name == "CPCV, daily regression")
        months = [list(first_alarms_of_track(setting, given.seed + seed)) for seed in range(given.whole)]
        for name, each in zip(("stable", *FAILURES), zip(*months, strict=True), strict=True):
            print(f"{name}: {sum(map(bool, each))} of {given.whole} alarm, in months {list(each)}")
        return
    print(f"| setting | metric | backtest | false alarms | {' | '.join(FAILURES)} |\n{'|---' * 7}|")
    for setting in (one for one in SETTINGS if given.only in one.name):
        seeds = range(given.seed, given.seed + given.stable)
        false = np.mean([first_alarm(setting, seed) is not None for seed in seeds])
        score = np.median([history(setting, seed)[-1][0].scores[0] for seed in seeds[:15]])
        cells = [
            setting.name,
            setting.metric + " and net_sharpe" * setting.trades,
            f"{abs(score):.2f}",
            f"{false:.1%}",
        ]
        for effect in FAILURES.values() if given.failing else ():
            days = [day for seed in seeds[: given.failing] if (day := first_alarm(setting, seed, effect))]
            cells.append(
                f"{len(days) / given.failing:.0%}" + (f", day {np.median(days):.0f}" if days else "")
            )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
