"""The rows of one path or split, as arrays."""

from dataclasses import dataclass, field, fields, replace

import numpy as np
import pandas as pd


def ticks(times):
    return times.to_numpy() if pd.api.types.is_numeric_dtype(times) else times.to_numpy("datetime64[ns]")


def signal_of(probability, directions):
    return probability[:, directions.argmax()] - probability[:, directions.argmin()]


@dataclass(frozen=True)
class Returns:
    time: np.ndarray
    net: np.ndarray
    market: np.ndarray
    per_year: float


@dataclass(frozen=True)
class Rows:
    time: np.ndarray
    period: np.ndarray
    """Counted from 0."""
    weight: np.ndarray
    target: np.ndarray
    prediction: np.ndarray
    """Like `target`, the value or the class's position."""
    signal: np.ndarray
    outcome: np.ndarray
    """What `rank_ic` ranks: the target, or its class's direction."""
    probability: np.ndarray | None = None
    """(rows, classes). A model without probabilities gives 1 to its class."""
    decision: np.ndarray | None = None
    weighted: bool = False
    returns: Returns | None = None
    entity: np.ndarray | None = None
    columns: dict = field(default_factory=dict)
    """What the user's metrics read, and the scales of MASE and RMSSE."""

    @classmethod
    def of(cls, table, classes, directions, returns, per_year):
        table = table.sort_values("time", kind="stable")
        common = {
            "time": ticks(table["time"]),
            "period": pd.factorize(table["period" if "period" in table else "split"], sort=True)[0],
            "weight": table["weight"].to_numpy(float) if "weight" in table else np.ones(len(table)),
            "weighted": "weight" in table,
            "entity": pd.factorize(table["entity"])[0] if "entity" in table else np.zeros(len(table), int),
            "columns": {
                name: table[name].to_numpy() for name in table if name.startswith(("metric_", "scale_"))
            },
        }
        if returns is not None:
            series = ticks(returns["time"]), returns["net"].to_numpy(), returns["market"].to_numpy()
            common["returns"] = Returns(*series, per_year)
        if classes is None:
            target, said = table["target"].to_numpy(), table["prediction"].to_numpy()
            return cls(target=target, prediction=said, signal=said, outcome=target, **common)
        position = pd.Index(classes).get_indexer
        if len(classes) == 2:
            said, decision = position(table["predicted_class"]), table["decision_score"].to_numpy()
            probability = np.column_stack([1 - table["prediction"], table["prediction"]])
        else:
            said, decision = position(table["prediction"]), None
            probability = table[[f"probability_{name}" for name in classes]].to_numpy()
            probability = np.where(np.isnan(probability), np.eye(len(classes))[said], probability)
        target = position(table["target"])
        signal = table["signal"].to_numpy() if "signal" in table else signal_of(probability, directions)
        common |= {"signal": signal, "outcome": directions[target], "probability": probability}
        return cls(target=target, prediction=said, decision=decision, **common)

    def take(self, kept):
        own = {one.name: getattr(self, one.name) for one in fields(self)}
        arrays = {k: v[kept] for k, v in own.items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays, columns={k: v[kept] for k, v in self.columns.items()})

    @property
    def shares(self):
        """Each period's share of the weight."""
        return np.bincount(self.period, self.weight) / self.weight.sum()

    @property
    def steps(self):
        return np.unique(self.time)
