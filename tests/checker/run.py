"""A run's folder."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from checker.evidence import Evidence
from checker.rows import Rows


def on_rows_of(other, table):
    """With the other's weights too, since uniqueness is taken among the rows that are scored together."""
    shared = other.filter(["row", "weight"]).drop_duplicates("row")
    return table.drop(columns="weight", errors="ignore").merge(shared, on="row")


class Run:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.summary = json.loads((self.folder / "summary.json").read_bytes())
        files = [*self.folder.glob("*.parquet"), *self.folder.glob("details/*.parquet")]
        self.tables = {
            file.stem: pd.read_parquet(file) for file in files if file.stem in self.summary["tables"]
        }
        self.metric, self.classes = self.summary["metric"], self.summary["data"]["classes"]
        self.directions = np.array(self.summary["data"]["directions"] or range(len(self.classes or ())))
        self.split = self.summary["study"]["split"]
        self.two_sided = self.split["scheme"] in ("cpcv", "purged_kfold")
        self.per_year = self.summary.get("trading", {}).get("periods_per_year") or 1
        self._evidence = {}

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

    def baseline(self, result, name):
        """A baseline's predictions on a result's rows, or None."""
        table = self.tables.get(
            f"{result}_baseline_predictions".removeprefix("headline_").removeprefix("winner_")
        )
        if table is None or name not in set(table["baseline"]):
            return None
        by_split = table[table["baseline"] == name]
        rows = self.predictions(result)
        return rows[rows.columns.difference(by_split.columns.drop("split"))].merge(by_split, "left", "split")

    def label_steps(self, result, metric):
        return (
            1
            if metric == "net_sharpe"
            else self.summary[result if result == "sealed" else "data"]["label_steps"]
        )

    def evidence(self, result, metric=None):
        """None where the run has no such result."""
        key = result, metric or self.metric
        if key not in self._evidence:
            self._evidence[key] = None if self.predictions(result) is None else Evidence(self, *key)
        return self._evidence[key]
