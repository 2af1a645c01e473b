"""The difference of two runs, from their folders."""

import json
import re
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from checker.comparison import Comparison, missing
from checker.inference import Estimate, autocorrelation, entity_degrees, most_degrees
from checker.influence import Scored, scored
from checker.kinds import is_scaled, is_traded
from checker.metrics import of_returns
from checker.reasons import p, shown_sign
from checker.run import Run
from checker.shown import check_text


def check(folder):
    """The disagreements between what a diff says and what its two runs' tables give."""
    said = json.loads((Path(folder) / "diff.json").read_bytes())
    compare, runs = Comparison(said), [Run(said[side]["folder"]) for side in "ab"]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        pair = Pair(runs, said["metric"])
        whole, step = pair.difference(pair.steps, 120), pair.label_steps
        windows = _cut(pair.steps, min(12, max(1, len(pair.steps) // max(20, 6 * step))))
        windows = [] if runs[0].by_entity else windows
        periods = pd.DataFrame([pair.difference(one, 20) for one in windows] if windows[1:] else [whole])
    for side, run, rows in zip("ab", runs, pair.own_rows, strict=True):
        compare.summary(side, {"score": whole[side], "rows": rows, "candidates": run.selectable})
    compare.summary("difference", {key: whole[key] for key in ("value", "low", "high", "p_value", "degrees")})
    compare.summary("", {"rows": whole["rows"], "left_out": pair.left_out, "verdict": _verdict(runs, whole)})
    compare.table(
        "diff", pd.read_parquet(Path(folder) / "diff.parquet"), periods.drop(columns=["p_value", "degrees"])
    )
    _page(
        compare,
        (Path(folder) / "diff.html").read_text("utf-8"),
        whole,
        periods,
        shown_sign(said["metric"]),
    )
    return compare.disagreements + compare.unchecked()


def _verdict(runs, found):
    if any(run.summary["verdict"] == "leak_suspected" for run in runs):
        return "leak_suspected"
    if found["low"] == found["high"] == 0:
        return "identical"
    return "b_better" if found["low"] > 0 else "a_better" if found["high"] < 0 else "no_evidence"


def _cut(steps, count):
    return np.split(steps, np.arange(1, count) * len(steps) // count)


class Pair:
    """Rows with one time and entity must come from one file."""

    def __init__(self, runs, metric):
        self.runs, self.metric, self.traded = runs, metric, is_traded(metric)
        saved = [self._table(run) for run in runs]
        first, second = (table[table["path"] == 0] for table in saved)
        keys = ["time", *["entity"] * ("entity" in first and "entity" in second)]
        keys += ["row"] * any(table.duplicated(keys).any() for table in (first, second))
        shared = first.merge(second, on=keys, suffixes=("", "_b"))
        if self.traded:
            times = pd.concat([first["time"], second["time"]]).drop_duplicates()
            self.left_out = times.between(shared["time"].min(), shared["time"].max()).sum() - len(shared)
        else:
            self.left_out = (revised := shared["target"] != shared["target_b"]).sum()
            shared = shared[~revised]
        shared = shared[keys].assign(**self._weight(shared))
        self.tables = [
            table.drop(columns="weight", errors="ignore").merge(shared, on=keys) for table in saved
        ]
        if is_scaled(metric):
            self._share_scales(keys, f"scale_{metric}")
        self.own_rows, self.steps = (
            (len(first), len(second)),
            shared["time"].drop_duplicates().sort_values().array,
        )
        self.label_steps = max(run.label_steps("headline", metric) for run in runs)

    def _table(self, run):
        result = "selected" if run.predictions("headline") is None else "headline"
        return run.returns(result) if self.traded else run.predictions(result)

    def _share_scales(self, keys, name):
        scales = [
            table.pivot(index=keys, columns="path", values=name) for table in self.tables if name in table
        ]
        alike = len({table["path"].nunique() for table in self.tables}) == 1
        if alike and np.allclose(scales[0], scales[-1], atol=0, equal_nan=True):
            shared, keys = scales[0].stack(), [*keys, "path"]
        else:
            shared = pd.concat([one.mean(axis=1) for one in scales], axis=1).mean(axis=1)
        self.tables = [
            table.drop(columns=name, errors="ignore").join(shared.rename(name), on=keys)
            for table in self.tables
        ]

    def _weight(self, shared):
        if "weight_b" not in shared:
            return {}
        if all(run.summary["study"]["data"]["weight"] == "uniqueness" for run in self.runs):
            return {"weight": (shared["weight"] + shared["weight_b"]) / 2}
        first, second = (shared[name] / shared[name].sum() for name in ("weight", "weight_b"))
        return {"weight": shared["weight"]} if np.allclose(first, second, atol=0) else {}

    def difference(self, steps, most_periods):
        by_entity, key, units = self.runs[0].by_entity, "time", steps
        if by_entity:
            key, units, most_periods = "entity", np.array(sorted(set(self.tables[0]["entity"]), key=str)), 40
        parts = _cut(units, min(most_periods, len(units)))
        period = pd.DataFrame({key: units, "period": np.repeat(range(len(parts)), list(map(len, parts)))})
        tables = [
            table.drop(columns="period", errors="ignore").merge(period, on=key) for table in self.tables
        ]
        a, b = (self._scored(run, table) for run, table in zip(self.runs, tables, strict=True))
        value, influence = b.value - a.value, b.influence.mean(axis=0) - a.influence.mean(axis=0)
        if abs(value) < 1e-12 and abs(influence).max() < 1e-12:
            value, influence = 0, 0 * influence
        degrees = most_degrees(len(parts), len(steps), self.label_steps)
        degrees = entity_degrees(self.runs[0].paths(tables[0])[0].shares) if by_entity else degrees
        found = Estimate.of(
            value, influence, degrees, not by_entity and self._wandering(tables[0], len(steps))
        )
        if found.error > 0:
            found = found.widened(np.sqrt(self._factor()))
        known = np.isfinite(value + found.error)
        return {
            "start": steps[0],
            "end": steps[-1],
            "rows": (tables[0]["path"] == 0).sum(),
            "a": a.value,
            "b": b.value,
            "value": value,
            "low": value - found.margin,
            "high": value + found.margin,
            "p_value": found._replace(value=abs(value), sides=2).p_value if known else np.nan,
            "degrees": found.degrees if known else np.nan,
        }

    def _scored(self, run, table):
        if not self.traded:
            return scored(self.metric, run.paths(table))
        per_year, scores, influence = min(one.per_year for one in self.runs), [], []
        for _, own in table.groupby("path"):
            net, period = own["net"].to_numpy(), own["period"].to_numpy()
            scores.append(of_returns(self.metric, net, per_year))
            without = np.array(
                [of_returns(self.metric, net[period != one], per_year) for one in np.unique(period)], float
            )
            change = (scores[-1] - without) * (1 - np.bincount(period) / len(period))
            influence.append(np.where(np.isfinite(without), change, 0))
        return Scored(np.array(scores, float), np.array(influence))

    def _wandering(self, table, steps):
        if self.traded:
            return False
        rows = self.runs[0].paths(table)[0]
        means = np.bincount(rows.period, rows.target) / np.bincount(rows.period)
        lag = 1 + -(-(self.label_steps - 1) * len(means) // steps)
        return lag < len(means) and autocorrelation(means, lag) > 0.4

    def _factor(self):
        two_sided = [run for run in self.runs if run.two_sided]
        if any(run.summary["headline"]["method"] != "single" for run in two_sided):
            return 2.5
        return 2 if any(run.learns(run.predictions("selected")) for run in two_sided) else 1.5


def _page(compare, html, whole, periods, sign):
    def texts(pattern, path):
        found = re.search(pattern, html, re.S)
        return (
            ["".join(one.itertext()) for one in ElementTree.fromstring(found[0]).iterfind(path)]
            if found
            else []
        )

    header = r'<header class="answer".*?</header>'
    phrases = {
        f"is # {'higher' if sign > 0 else 'lower'}": [abs(whole["value"])],
        "p = #": [p(whole["p_value"])],
        "A could be better by up to #, or B by up to #": [-whole["low"], whole["high"]],
        # A metric's name may hold numbers.
        r"(?:[AB]'s|The|Their) .*? (?= |is |of )": (),
    }
    for text in texts(header, "ul[@class='reasons']/li"):
        check_text(compare, "diff.html reasons", text, phrases)
    shown = [one.split()[-1] for one in texts(header, "dl/div/dd/b")]
    shown += texts(header, ".//span[@role='cell']/*") + texts("<tbody>.*?</tbody>", "tr/td[@class='n']")
    rows = [whole, *(periods.to_dict("records") if "<tbody>" in html else [])]
    due = [
        one
        for row in rows
        for one in ([sign * row["a"]], [sign * row["b"]], [row["value"]], [row["low"], row["high"]])
    ]
    compare.value("diff.html, count of figures", len(shown), len(due))
    for text, values in zip(shown, due, strict=False):
        if text or not missing(values[0]):
            check_text(compare, "diff.html figures", text or "n/a", {" to ".join("#" * len(values)): values})
