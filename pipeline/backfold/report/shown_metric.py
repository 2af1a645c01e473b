"""A metric as people read it. Saved scores have scikit-learn's signs, and an error is shown as an error."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from backfold.metrics.registry import metric_label
from backfold.report.wording import capital
from backfold.store.summary import Score

# By the saved name, less its sign and any setting.
_MEANINGS = {
    "r2": "is the share of the outcomes' variation that the forecasts explain",
    "mean_absolute_error": "is the average size of a miss, in the target's own units",
    "root_mean_squared_error": "is the typical miss in the target's units, and stresses large ones",
    "mean_squared_error": "is the average of the squared misses",
    "median_absolute_error": "is the size of the middle miss, in the target's own units",
    "mean_absolute_percentage_error": "is the average miss as a share of the outcome",
    "wape": "is the sum of the misses as a share of the sum of the outcomes",
    "mase": "is the average miss, as a multiple of that of repeating an earlier value",
    "rmsse": "is the typical miss, as a multiple of that of repeating an earlier value",
    "pinball": "is the average miss, with too high and too low weighted to suit the quantile",
    "accuracy": "is the share of rows whose class was predicted rightly",
    "balanced_accuracy": "is the share of each class that was predicted rightly, averaged over the classes",
    "precision": "is the share of the predicted cases that were real",
    "recall": "is the share of the real cases that were caught",
    "f1": "balances the share of real cases that were caught with the share of alarms that were right",
    "roc_auc": "is how often a real case is ranked above a row that is none",
    "average_precision": "is the share of alarms that are right, averaged over all thresholds",
    "matthews_corrcoef": "is the correlation of the predicted classes with the true ones",
    "log_loss": "penalises a low probability for what then happened",
    "brier_score": "is the average squared miss of the predicted probabilities",
    "rank_ic": "is the correlation of the predicted order of the entities with the true one",
    "pearson_ic": "is the correlation of forecasts and outcomes across the entities",
    "net_sharpe": "is the average return after costs, per unit of risk",
    "net_sortino": "is the average return after costs, per unit of the risk of loss",
}


@dataclass(frozen=True)
class ShownMetric:
    """A lead, a gap or a loss needs no conversion: above 0, a lead is good under every metric."""

    name: str

    @property
    def is_error(self) -> bool:
        """Whether lower is better. Every such metric is saved negated, under a name that says so."""
        return self.name.startswith("neg_")

    @property
    def label(self) -> str:
        return metric_label(self.name).removeprefix("negative ")

    @property
    def title(self) -> str:
        return capital(self.label)

    @property
    def direction(self) -> str:
        return f"{'lower' if self.is_error else 'higher'} is better"

    @property
    def axis_title(self) -> str:
        return f"{self.title} ({self.direction})" if self.is_error else self.title

    @property
    def explanation(self) -> str:
        kind = re.sub(r"^neg_|_\d.*", "", self.name)
        if kind not in _MEANINGS:
            return f"For {self.label}, {self.direction}."
        return f"{self.title} {_MEANINGS[kind]}; {self.direction}."

    def values(self, saved: Any) -> Any:
        """Of a number, None, an array or a Series."""
        return 0 - saved if self.is_error and saved is not None else saved

    def score(self, saved: Score) -> Score:
        low, high = (saved.high, saved.low) if self.is_error else (saved.low, saved.high)
        return Score(value=self.values(saved.value), low=self.values(low), high=self.values(high))

    def table(self, saved: pd.DataFrame, *others: str) -> pd.DataFrame:
        """With `value`, `low`, `high` and the `others` converted, as far as it has them."""
        if not self.is_error:
            return saved
        sources = {"value": "value", "low": "high", "high": "low"} | {name: name for name in others}
        return saved.assign(**{name: 0 - saved[old] for name, old in sources.items() if old in saved})
