"""Small seeded studies with awkward data, for the checker. `python -m random_studies COUNT` runs them."""

import argparse
import shutil
import sys
import tempfile
import traceback
import warnings
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRanker
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestCentroid
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import has_fit_parameter

import backfold as bf
import checker
import checker.diff
import own_metrics

SCHEMES = (
    "cpcv",
    "expanding",
    "purged_kfold",
    "rolling",
    "holdout",
    "blocked",
    "landmark",
    "sliding_landmark",
)
TASKS = ("regression", "binary", "multiclass")
_FOR_CLASSES = (
    "accuracy balanced_accuracy f1_macro matthews_corrcoef neg_log_loss neg_brier_score roc_auc_ovr"
)
METRICS = {
    "regression": "r2 r2 neg_mean_squared_error neg_root_mean_squared_error neg_mean_absolute_error "
    "explained_variance neg_median_absolute_error neg_mean_absolute_percentage_error neg_max_error "
    "d2_absolute_error_score",
    "binary": f"{_FOR_CLASSES} roc_auc roc_auc roc_auc precision recall f1 average_precision jaccard",
    "multiclass": f"{_FOR_CLASSES} f1_weighted recall_macro roc_auc_ovo",
}
CLASSES = {
    "binary": [[0, 1], [-1, 1], [False, True], ["down", "up"], [2.0, 5.0]],
    "multiclass": [[0, 1, 2], [-1, 0, 1], ["buy", "hold", "sell"], [1, 2, 10, 20]],
}


class Draw:
    """One study. The seed sets the scheme and the task, so that 24 seeds in a row cross them all."""

    def __init__(self, seed, attempt):
        self.random = np.random.default_rng([seed, attempt])
        self.scheme, self.task = SCHEMES[seed % len(SCHEMES)], TASKS[seed % len(TASKS)]
        self.entities, self.horizon = self.pick(1, 1, 3, 5), self.pick(0, 1, 1, 3, 6)
        if seed % 11 == 6:
            self.scheme, self.entities = "by_entity", self.pick(5, 9, 14, 45)
        steps = max(40, self.random.integers(130, 540) // self.entities)
        self.times = self.pick(
            pd.bdate_range("2021-01-04", periods=steps),
            pd.date_range("2021-03-25", periods=steps, freq="h", tz="Europe/Paris"),
            pd.Index(np.arange(steps) * 10),
        )
        self.weight = self.pick(None, None, None, "weight", "some_zero", "uniqueness")
        self.half_life = self.sometimes(0.15) and 30
        self.trades = self.sometimes(0.45) and self.scheme != "by_entity"
        self.tied_times = not self.trades and self.entities == 1 and self.sometimes(0.3)
        self.pattern = self.pick(None, None, "persistent", "seasonal", "levels")
        self.ages, self.compound = seed % 7 == 3, seed % 7 in (1, 5)
        self.other_libraries = seed % 11 in (2, 3, 9)
        self.axes = seed % 3 == 2 or seed % 16 in (3, 5)
        self.rules_vary = seed % 4 != 1
        self.search = "race" if seed % 5 == 4 else "grid"
        self.segments = [[], ["entity"], ["side"], ["event", "weekday"], [], ["made"], []][seed % 7]
        self.label = self.made_label() if self.trades and self.sometimes(0.4) else None

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def sometimes(self, chance):
        return bool(self.random.random() < chance)

    def arguments(self):
        keys = {
            "data": self.table(),
            "models": self.models(),
            "cv": self.splitter(),
            "metrics": self.metrics(),
            "search": self.search,
        }
        if self.label:
            keys["data"] = keys["data"].drop(columns="y")
        keys["baselines"] = self.baselines(keys["models"])
        chances = {"shuffled": 0.6, "walk_forward": 0.6, "nested": 0.25, "permutation": 0.1}
        keys["checks"] = [name for name, chance in chances.items() if self.sometimes(chance)]
        keys["checks"] += ["staleness"] * self.ages
        optional = {
            "entity": self.entities > 1 and (["entity", "site"] if self.compound else "entity"),
            "weight": self.weight,
            "half_life": self.half_life,
            "permutations": "permutation" in keys["checks"] and 20,
            "open_sealed": keys["cv"].scheme.sealed is not None and self.sometimes(0.7),
            "trading": self.trades and self.trading(),
            "label": self.label,
            "segments": [name for name in self.segments if name != "weekday" or self.times.dtype.kind == "M"],
            "universe": self.entities > 1 and self.sometimes(0.25) and "member",
        }
        features = ["x0", "x1", "x2"] + ["level"] * self.sometimes(0.25) + ["past"] * self.sometimes(0.4)
        keys |= {"time": "time", "target": "y", "features": features}
        keys |= {"label_end": "end"} if not self.trades and self.sometimes(0.2) else {"horizon": self.horizon}
        if self.axes:
            self.add_axes(keys["models"], features)
        if self.trades and self.rules_vary and keys["metrics"][0] in ("net_sharpe", "sortino"):
            self.add_rules(keys["models"])
        return (
            keys | {key: value for key, value in optional.items() if value} | {"deploy": self.sometimes(0.2)}
        )

    def add_axes(self, models, features):
        axes = {"data.features": [features[::-1], ["x0"]]}
        if self.scheme in ("rolling", "blocked"):
            axes["split.train"] = [len(self.times) // (share + share * self.tied_times) for share in (6, 3)]
        for name, model in models.items():
            if name.startswith("model"):
                estimator, grid = model if isinstance(model, tuple) else (model, {})
                weighs = has_fit_parameter(estimator, "sample_weight")
                models[name] = estimator, grid | axes | ({"data.half_life": [None, 20]} if weighs else {})
                axes = {}

    def add_rules(self, models):
        ranking = [{"top": 1, "bottom": "50%"}] * (self.entities > 1)
        axes = {"trading.position": ["sign", "long_only", *ranking], "trading.lag": [0, 1]}
        for name, model in models.items():
            if name.startswith("model"):
                estimator, grid = model if isinstance(model, tuple) else (model, {})
                models[name], axes = (estimator, grid | axes), {}

    def table(self):
        table = pd.concat([self.series(f"e{number}") for number in range(self.entities)], ignore_index=True)
        if self.task != "regression":
            table["y"] = self.classes(table)
        elif self.sometimes(0.25):
            table.loc[self.random.choice(len(table), 2), "y"] *= self.pick(100, 1e5)
        elif self.sometimes(0.3):
            table["y"] = self.pick(table["y"].round(), table["y"] + 1e4, table["y"] / 100, table["y"].clip(0))
        if self.task == "regression" and self.sometimes(0.2):
            table.loc[self.random.random(len(table)) < 0.05, "y"] = np.nan
        table["made"] = self.made_elsewhere(table)
        if self.sometimes(0.15):
            table.loc[self.random.integers(len(table)), "x0"] = 1e4
        if self.sometimes(0.15):
            table = table.astype(dict.fromkeys(table.select_dtypes(float), "float32"))
        return table.sample(frac=1, random_state=self.random)

    def series(self, entity):
        random, steps = self.random, len(self.times)
        x = random.normal(size=(steps, 3))
        strength = self.pick(0, 0.4, 1, 1, np.linspace(2, -0.3, steps))
        y = strength * (x[:, 0] + (x[:, 1] > 0) - 0.5) + random.normal(size=steps)
        drift = self.pick(0, 0, 0.5, -0.5)
        moves = 0.01 * (0.4 * np.r_[0, 0, y[:-2]] + drift + random.normal(size=steps))
        y = y + self.background(steps)
        weight = random.lognormal(size=steps)
        some_zero = weight * (random.random(steps) < 0.8)
        some_zero[steps // 2 :][: self.pick(0, steps // 8, steps // 4)] = 0
        table = pd.DataFrame(x, columns=["x0", "x1", "x2"]).assign(
            time=self.times[np.arange(steps) // 2 * 2] if self.tied_times else self.times,
            entity=entity,
            site=int(entity[1:]) % 2,
            y=y,
            price=100 * np.exp(moves.cumsum()),
            level=np.r_[0, y[:-1].cumsum()],
            past=np.r_[np.zeros(self.horizon + 1), y[: -self.horizon - 1]],
            weight=weight,
            some_zero=some_zero,
        )
        table = table.assign(**self.market(table["price"]))
        table["end"] = self.times[np.minimum(np.arange(steps) + random.integers(6, size=steps), steps - 1)]
        if self.sometimes(0.15):
            table.loc[random.random(steps) < 0.05, "price"] = np.nan
        if self.entities > 1 and self.sometimes(0.4):
            table = table.iloc[random.integers(steps // 4) : steps - random.integers(steps // 4)]
            return table.sample(frac=0.9, random_state=random)
        return table

    def market(self, price):
        """The columns that labels and trading rules may read."""
        random, steps = self.random, len(price)
        return {
            "high": price * (1 + random.exponential(0.004, steps)),
            "low": price / (1 + random.exponential(0.004, steps)),
            "width": random.uniform(0.01, 0.02, steps),
            "spread": random.uniform(1, 30, steps),
            "side": random.choice([-1, 0, 1], steps, p=[0.45, 0.1, 0.45]),
            "event": random.random(steps) < 0.7,
            "member": (random.random(steps) < 0.05).cumsum() % 4 < 3,
            "index": 100 + np.sin(np.arange(steps)),
        }

    def made_label(self):
        self.horizon = self.horizon or 2
        relative = {"relative_to": "cross_section"} if self.entities > 1 and self.sometimes(0.5) else {}
        barriers = {"kind": "triple_barrier", "upper": 1, "lower": 1, "width": "width"}
        barriers |= self.pick({}, {"high": "high", "low": "low"})
        label = {
            "regression": {"kind": "forward_return"} | relative,
            "binary": self.pick({"kind": "direction"} | relative, barriers | {"side": "side"}),
            "multiclass": barriers,
        }[self.task]
        return label | {"column": "price"} | self.pick({}, {"when": "event"})

    def background(self, steps):
        """What a naive forecast can find."""
        season = 24 if getattr(self.times, "tz", None) else 5
        return {
            None: 0,
            "persistent": self.random.normal(size=steps).cumsum(),
            "seasonal": np.resize(self.random.normal(0, 3, season), steps),
            "levels": self.random.normal(0, 3),
        }[self.pattern]

    def made_elsewhere(self, table):
        """A column of predictions, which may lack some."""
        made = table["x0"] + table["past"] / 2
        if self.task == "binary":
            made = 1 / (1 + np.exp(-made.clip(-8, 8)))
        elif self.task == "multiclass":
            made = table["y"].where(self.random.random(len(table)) < 0.3, table["y"].to_numpy()[::-1])
        return made.where(self.random.random(len(table)) >= self.pick(0, 0, 0.1))

    def baselines(self, models):
        named = ["last_value", {"moving_average": self.pick(3, 28)}, {"seasonal": 5}]
        named += ["entity_mean"] * (self.entities > 1) + ["seasonal"] * (self.times.dtype.kind == "M")
        listed = ["auto"] * self.sometimes(0.85) + [one for one in named if self.sometimes(0.12)]
        if len(models) > 1 and self.sometimes(0.3):
            listed.append(self.pick(*models))
        return listed or ["constant"]

    def classes(self, table):
        names = np.array(self.pick(*CLASSES[self.task]))
        if self.label:
            names = np.array([0, 1] if self.task == "binary" else [-1, 0, 1])
        rank = table["y"].rank(pct=True) ** self.pick(1, 1, 5)
        codes = np.minimum(rank * len(names), len(names) - 1).astype(int)
        # A stretch of one class: at the start some splits train on it alone, and later some test it alone.
        start, stop = self.pick((0, 0), (0, 0), (0, 0.45), (0.55, 0.8), (0.2, 1))
        codes[table["time"].rank(pct=True).between(start, stop)] = self.pick(0, len(names) - 1)
        return names[codes]

    def models(self):
        if self.task == "regression":
            kinds = [
                (Ridge(), {"alpha": [0.1, 30, 1e3]}),
                LinearRegression(),
                (DecisionTreeRegressor(), {"max_depth": [1, 3]}),
                DummyRegressor(),
                (KNeighborsRegressor(), {"n_neighbors": [5, 90]}),
            ]
        else:
            kinds = [
                (LogisticRegression(), {"C": [0.01, 1]}),
                (RidgeClassifier(), {"alpha": [1, 300]}),
                (DecisionTreeClassifier(), {"max_depth": [1, 3]}),
                self.pick(GaussianNB(), NearestCentroid(), DummyClassifier()),
                (KNeighborsClassifier(), {"n_neighbors": [5, 90]}),
            ]
        # The last kind takes no weights. With many neighbours, it fails on the small training sets alone.
        chosen = self.random.choice(4 if self.weight or self.half_life else 5, self.pick(1, 2, 2, 3), False)
        models = {f"model{number}": kinds[number] for number in chosen}
        if self.other_libraries and self.task != "regression":
            # It does not install beside scikit-learn 1.10.
            if find_spec("imblearn"):
                from imblearn.over_sampling import RandomOverSampler
                from imblearn.pipeline import make_pipeline

                models["resampled"] = make_pipeline(RandomOverSampler(), LogisticRegression())
        elif self.other_libraries and self.entities > 1:
            models["ranker"] = (LGBMRanker(verbose=-1), {"n_estimators": [2, 4]})
        unfitted = {"column": {"column": "made"}, "function": (earlier, {"rows": [0, self.pick(1, 4)]})}
        if self.sometimes(0.35):
            names = self.pick(["column"], ["function"], unfitted)
            models = (models if self.sometimes(0.6) else {}) | {name: unfitted[name] for name in names}
        if self.sometimes(0.15):
            tree = DecisionTreeRegressor if self.task == "regression" else DecisionTreeClassifier
            models["failing"] = (tree(), {"max_depth": [-1, 2]})
        return models

    def splitter(self):
        if self.scheme == "by_entity":
            return bf.ByEntity(self.pick(2, 3, 5))
        steps = len(self.times) // (1 + self.tied_times)
        common = {
            "embargo": self.pick(1, 2) if self.scheme == "blocked" else self.pick(None, 2),
            "purge": self.pick(None, None, 1),
            "unseen": self.pick(None, None, 2) if self.entities > 2 else None,
            "sealed": self.pick(None, None, "15%"),
        }
        test = self.pick(steps // 12, steps // 6)
        windows = {"train": steps // 3, "test": test, "step": self.pick(None, test // 2 + 1, test + 3)}
        if self.times.dtype.kind == "M" and self.times.tz is None and steps < 150 and self.sometimes(0.3):
            windows = {"train": "6W", "test": "10D", "step": self.pick("2D", "1W")}
        moments = [self.times[len(self.times) * share // 100] for share in (5, 25, 45, 65)]
        moments = [
            str(one.tz_localize(None)) if isinstance(one, pd.Timestamp) else int(one) for one in moments
        ]
        groups = self.pick((6, 2, None), (4, 2, None), (5, 3, None), (8, 2, 4), (6, 3, 2), (4, 1, None))
        splitter, keys = {
            "cpcv": (bf.CPCV, dict(zip(("groups", "test_groups", "paths"), groups, strict=True))),
            "purged_kfold": (bf.PurgedKFold, {"splits": self.pick(2, 3, 5)}),
            "holdout": (bf.Holdout, {"train": self.pick("40%", "80%")}),
            "expanding": (bf.Expanding, self.pick(windows, {"splits": 4}, {"splits": 12, "test": 1})),
            "rolling": (bf.Rolling, windows),
            "blocked": (bf.Blocked, windows),
            "landmark": (bf.Landmark, {"start": moments[0], **windows}),
            "sliding_landmark": (bf.SlidingLandmark, {"landmarks": moments, "test": test}),
        }[self.scheme]
        return splitter(**keys, **common)

    def metrics(self):
        names = (
            METRICS[self.task].split()
            + ["rank_ic"] * 4 * (self.entities > 1)
            + ["net_sharpe"] * 10 * self.trades
        )
        chosen = [self.pick(*names) for _ in range(self.pick(1, 2, 3))]
        further = [{"function": own_metrics.weighed_misses, "columns": ["x1"], "greater_is_better": False}]
        if self.task == "regression":
            further += [
                "mase",
                {"rmsse": 2},
                "wape",
                {"pinball": 0.8},
                own_metrics.shortage,
                own_metrics.root_error,
            ]
        if self.trades:
            functions = (own_metrics.utility, own_metrics.profit)
            further += [
                "sortino",
                *({"function": one, "response_method": "net_returns"} for one in functions),
            ]
        further += ["pearson_ic"] * (self.entities > 1)
        # From a generator of their own, so that each seed's other draws stay as they are.
        random = self.random.spawn(1)[0]
        return [further[random.integers(len(further))], *chosen] if random.random() < 0.3 else chosen

    def trading(self):
        dated = self.times.dtype.kind == "M"
        ranking = ["long_short", {"top": 1}, {"top": "40%", "bottom": "20%"}] * (self.entities > 1)
        holding = [{"hold": 1}, {"hold": None if self.horizon else 2}, {"rebalance": self.pick(2, 5)}]
        holding += [self.pick({"hold": "1D"}, {"rebalance": "1D"}, {"rebalance": "1W"})] * dated
        optional = {
            "borrow_bps": self.pick(0, 0, 250, "spread"),
            "target_volatility": self.sometimes(0.2) and "10%",
            "periods_per_year": not dated and self.sometimes(0.7) and 100,
            "side": ("side" in (self.label or ()) or self.sometimes(0.1)) and "side",
            "benchmark": self.sometimes(0.2) and "index",
        }
        return {
            "price": "price",
            "position": self.pick("sign", "proportional", "long_only", long_only, *ranking),
            "lag": self.pick(0, 1, 1),
            "cost_bps": self.pick(0, 2.5, 20, "spread"),
            **self.pick(*holding, *[{}] * 3 * bool(self.label)),
            **{key: value for key, value in optional.items() if value},
        }


def earlier(table, rows):
    return table.groupby("entity")["made"].shift(rows)


def long_only(rows):
    return rows["signal"].clip(0, 1)


def run_study(seed, folder):
    """Writes the seed's run, and returns how many draws were refused before it."""
    for attempt in count():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                bf.backtest(**Draw(seed, attempt).arguments(), out=folder, workers=0)
            return attempt
        except bf.BackfoldError as error:
            refused = isinstance(error, bf.InputError) or " has a failed fit" in str(error)
            if not refused or attempt == 20:
                raise


def check_diff(seed, attempt, folder):
    """Against the same study with fewer features, and under CPCV unless it trades."""
    keys = Draw(seed, attempt).arguments() | {"features": ["x1"], "checks": [], "open_sealed": False}
    keys.pop("permutations", None)
    if "trading" not in keys:
        keys["cv"] = bf.CPCV(5, 2)
    try:
        with warnings.catch_warnings(action="ignore"):
            other = bf.backtest(**keys, out=folder / "other", workers=0)
        bf.diff(folder, other, out=folder)
    except bf.BackfoldError as error:
        print(f"Seed {seed}, no diff: {error}")
        return []
    return checker.diff.check(folder)


def main():
    parser = argparse.ArgumentParser(prog="random_studies", description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given, root = parser.parse_args(), Path(tempfile.mkdtemp(prefix="studies-"))
    refused = failed = 0
    for seed in range(given.first, given.first + given.count):
        folder = root / str(seed)
        try:
            refused += (attempt := run_study(seed, folder))
            found = checker.check(folder) + check_diff(seed, attempt, folder)
        except Exception:
            found = [traceback.format_exc()]
        if found:
            failed += 1
            print(f"Seed {seed}, kept in {folder}:", *found, sep="\n  ", flush=True)
        else:
            shutil.rmtree(folder)
    print(
        f"{given.count} studies, {failed} with disagreements or errors; {refused} refused draws were redrawn."
    )
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
