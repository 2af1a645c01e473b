"""What a finished run saved of its headline. Only the columns that a difference needs are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from backfold.errors import InputError
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import DECISION_SCORE, PROBABILITIES, SCALE, VALUE
from backfold.splits.schemes import SCHEMES
from backfold.store.run_folder import SavedRun, read_columns
from backfold.store.summary import Summary


@dataclass(frozen=True, eq=False)
class SavedPaths:
    rows: pd.DataFrame
    """What all paths share: `time` and, of predictions, `row`, `target` and any `entity` and `weight`.

    A class is given by its position.
    """
    forecasts: np.ndarray
    """(paths, fields, rows). Net returns are one field."""
    scales: np.ndarray | None = None
    """(paths, rows), for a metric such as MASE, if the run has them."""


@dataclass(frozen=True, eq=False)
class ComparedRun:
    label: str
    """A or B."""
    run: SavedRun
    folder: Path | None
    """Where the tables are read from, if `run` has none."""

    @property
    def facts(self) -> Summary:
        return self.run.facts

    @property
    def has_headline(self) -> bool:
        """If not, the selected candidate stands in for it."""
        return "headline_predictions" in self.facts.tables

    @property
    def chose(self) -> bool:
        return self.facts.headline.method != "single"

    @property
    def two_sided(self) -> bool:
        return not SCHEMES[self.facts.scheme].forward

    @property
    def periods_per_year(self) -> float:
        return (self.facts.trading.periods_per_year if self.facts.trading else None) or 1

    def learns(self) -> bool:
        """Whether its forecasts depend on other rows, through a fit or through the choice of candidate."""
        table = self.read("candidates", ["learns"])
        return "learns" not in table or self.chose or bool(table["learns"].iloc[self.facts.selected])

    def label_steps(self, own_steps: int) -> int:
        """The first release did not save it. The horizon gives it, or the degrees of freedom bound it."""
        facts = self.facts
        if facts.data.label_steps:
            return facts.data.label_steps
        if isinstance(horizon := facts.study["data"].get("horizon"), int):
            return max(1, horizon)
        return max(1, own_steps // (2 * (facts.headline.degrees or 1)))

    def returns(self) -> SavedPaths:
        name = "headline_returns" if self.has_headline else "returns"
        table = self.read(name, ["time", "path", "net"]).sort_values(["path", "time"])
        net = self._by_path(table, "net")
        return SavedPaths(table[["time"]].head(net.shape[1]).reset_index(drop=True), net[:, None])

    @property
    def prediction_table(self) -> str:
        return "headline_predictions" if self.has_headline else "predictions"

    def predictions(self, metric: Metric) -> SavedPaths:
        name, classes = self.prediction_table, self.facts.data.classes
        rows = self.read(name, ["time", "row", "target", "entity", "weight"], path=0).reset_index(drop=True)
        table = self.read(name, ["row", scale := SCALE + metric.name, *forecast_columns(classes)])
        if not (self._by_path(table, "row") == rows["row"].to_numpy()).all():
            raise self._damaged()
        fields = forecast_fields(table, classes)
        forecasts = fields.reshape(len(fields), self.facts.paths, -1).swapaxes(0, 1)
        if classes is None:
            return SavedPaths(rows, forecasts, self._by_path(table, scale) if scale in table else None)
        return SavedPaths(rows.assign(target=_positions(rows["target"], classes)), forecasts)

    def _by_path(self, table: pd.DataFrame, column: str) -> np.ndarray:
        if not len(table) or len(table) % self.facts.paths:
            raise self._damaged()
        return table[column].to_numpy(float).reshape(self.facts.paths, -1)

    def _damaged(self) -> InputError:
        return InputError(
            f"The paths of run {self.label} do not hold the same rows in the same order, so its tables were "
            "changed after the run. Load its folder afresh, or run the study again."
        )

    def read(self, name: str, columns: Sequence[str], path: int | None = None) -> pd.DataFrame:
        """Those of the columns that the table has."""
        if name not in self.run.tables:
            assert self.folder is not None
            return read_columns(self.folder, self.run.summary, name, columns, path)
        table = self.run.tables[name]
        some = table.filter(columns)
        return some if path is None else some[table["path"] == path]


def forecast_columns(classes: Sequence[object] | None) -> list[str]:
    """Those in which a table may hold a forecast."""
    return [
        "prediction",
        "predicted_class",
        "decision_score",
        *(f"probability_{one}" for one in classes or ()),
    ]


def forecast_fields(table: pd.DataFrame, classes: Sequence[object] | None) -> np.ndarray:
    """(fields, rows), from a table's `forecast_columns`."""
    if classes is None:
        return table["prediction"].to_numpy(float)[None]
    fields = np.full((2 + len(classes), len(table)), np.nan)
    if len(classes) > 2:
        fields[VALUE] = _positions(table["prediction"], classes)
        fields[PROBABILITIES] = table.filter(like="probability_").to_numpy(float).T
    else:
        chance = table["prediction"].to_numpy(float)
        fields[VALUE] = _positions(table["predicted_class"], classes)
        fields[DECISION_SCORE] = table.get("decision_score", chance)
        # The two differ only for a model with no probabilities.
        if np.array_equal(fields[DECISION_SCORE], chance):
            fields[PROBABILITIES] = 1 - chance, chance
    return fields


def _positions(column: pd.Series, classes: Sequence[object]) -> np.ndarray:
    codes, values = pd.factorize(column)
    return pd.Index(names_of(classes)).get_indexer(names_of(values))[codes]


def names_of(values: Sequence[object] | pd.Index) -> list[str]:
    """Text that is the same for 1, 1.0, True and "1", since two files may give one column different types."""
    plain = pd.Index(values).tolist()
    return [str(int(one) if isinstance(one, int | float) and one % 1 == 0 else one) for one in plain]
