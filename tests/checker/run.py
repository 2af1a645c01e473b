"""A run's folder."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from checker.evidence import Evidence, departure
from checker.kinds import (
    is_traded,
    read_own_metrics,
)
from checker.leads import Lead, laid_along
from checker.rows import Rows
from checker.standing import Standing


def on_rows_of(other, table):
    """With the other's weights too, since uniqueness is taken among the rows that are scored together."""
    shared = other.filter(["row", "weight"]).drop_duplicates("row")
    return table.drop(columns="weight", errors="ignore").merge(shared, on="row")


class Run:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.summary = json.loads((self.folder / "summary.json").read_bytes())
        read_own_metrics(self.folder, self.summary)
        files = [*self.folder.glob("*.parquet"), *self.folder.glob("details/*.parquet")]
        self.tables = {
            file.stem: pd.read_parquet(file) for file in files if file.stem in self.summary["tables"]
        }
        self.metric, self.classes = self.summary["metric"], self.summary["data"]["classes"]
        self.directions = np.array(self.summary["data"]["directions"] or range(len(self.classes or ())))
        self.split = self.summary["study"]["split"]
        self.by_entity = self.split["scheme"] == "by_entity"
        self.two_sided = self.by_entity or self.split["scheme"] in ("cpcv", "purged_kfold")
        self.per_year = self.summary.get("trading", {}).get("periods_per_year") or 1
        self._made = {}

    def rows(self, predictions, returns=None):
        return Rows.of(predictions, self.classes, self.directions, returns, self.per_year)

    def paths(self, predictions, returns=None):
        return [
            self.rows(own, None if returns is None else returns[returns["path"] == path])
            for path, own in predictions.groupby("path")
        ]

    def predictions(self, result):
        """The table behind a result, or None. `selected` is that candidate on all its rows."""
        if result == "winner":
            selected, headline = self.predictions("selected"), self.predictions("headline")
            return selected if headline is None else on_rows_of(headline, selected)
        names = {"selected": "predictions", "sealed": "sealed"}
        return self.tables.get(names.get(result, f"{result}_predictions"))

    def returns(self, result):
        return self.tables.get("returns" if result == "selected" else f"{result}_returns")

    def baseline(self, result, name, rows=None):
        """A constant's predictions on a result's rows, or on some of them; or None."""
        beside = "" if "headline_predictions" in self.tables else "winner_"
        prefix = {"headline": "", "winner": beside, "selected": "winner_"}.get(result, f"{result}_")
        table = self.tables.get(f"{prefix}baseline_predictions")
        if table is None or name not in set(table["baseline"]):
            return None
        return laid_along(
            self.predictions(result) if rows is None else rows, table[table["baseline"] == name]
        )

    def label_steps(self, result, metric=None):
        return (
            1 if is_traded(metric) else self.summary[result if result == "sealed" else "data"]["label_steps"]
        )

    @property
    def selectable(self):
        named = [name for name in self.summary["study"].get("baselines", ()) if isinstance(name, str)]
        return int((~self.tables["candidates"]["model"].isin(named)).sum())

    def learns(self, predictions):
        return self.tables["candidates"]["learns"][predictions["candidate"].unique()].any()

    def evidence(self, result, metric=None):
        """None where the run has no such result."""
        return self._once(self._evidence, result, metric or self.metric)

    def _evidence(self, result, metric):
        if (rows := self.predictions(result)) is None:
            return None
        apart = result == "headline" and departure(self.paths(rows), self.paths(self.predictions("winner")))
        if result == "headline" and self.traded_by(rows) != [self.rules(self.summary["selected"])]:
            apart = 1
        return Evidence(self, result, metric, rows, self.returns(result), self.learns(rows), apart)

    def rules(self, candidate):
        """A candidate's trading rules, with the defaults of those that can vary."""
        study = self.summary["study"]
        point = json.loads(self.tables["candidates"].set_index("candidate")["params"][candidate])
        own = {key.removeprefix("trading."): point[key] for key in point if key.startswith("trading.")}
        rules = {"hold": None, "rebalance": None, "lag": 1, "position": "sign", "target_volatility": None}
        rules |= study.get("trading", {})
        if own.get("hold") or own.get("rebalance"):
            rules |= {"hold": None, "rebalance": None}
        rules |= own
        at_barriers = (study["data"].get("label") or {}).get("kind") == "triple_barrier"
        if not (rules["hold"] or rules["rebalance"] or at_barriers):
            rules["hold"] = study["data"].get("horizon")
        return rules

    def traded_by(self, predictions):
        """The distinct rules of the candidates that made them."""
        each = [self.rules(candidate) for candidate in predictions["candidate"].unique()]
        return [rules for number, rules in enumerate(each) if rules not in each[:number]]

    def standing(self, metric=None):
        return self._once(Standing, self, metric or self.metric)

    def lead(self, result, key, metric=None):
        """Over a baseline; None if that forecasts none of the result's rows."""
        return self._once(self._lead, result, key, metric or self.metric)

    def _lead(self, result, key, metric):
        prefix = "" if result in ("headline", "winner") else f"{result}_"
        by_own_rules = self.tables.get(f"winner_rules_baseline_{key}_returns")
        if result == "selected":
            fewer = len(self.predictions("winner")) < len(self.predictions("selected"))
            prefix = "winner_" * (fewer or by_own_rules is not None)
        saved = [self.tables.get(f"{prefix}baseline_{key}_{kind}") for kind in ("predictions", "returns")]
        if result == "winner" and by_own_rules is not None:
            saved[1] = by_own_rules
        return None if all(one is None for one in saved) else Lead(self.evidence(result, metric), key, *saved)

    def leads(self, result, metric=None):
        """Over each baseline that counts for the headline, less the constant."""
        keys = self.standing(metric).counted if self.evidence("headline") else []
        return [lead for key in keys if (lead := self.lead(result, key, metric))]

    def against_strongest(self, result):
        """The model's evidence, the baseline's scores, and the lead unless that is over the constant."""
        lead = self.evidence("headline") and self.lead(result, self.standing().strongest)
        evidence = self.evidence(result)
        return (lead.model, lead.scored, lead) if lead else (evidence, evidence.constant, None)

    def _once(self, make, *arguments):
        if (make, arguments) not in self._made:
            self._made[make, arguments] = make(*arguments)
        return self._made[make, arguments]
