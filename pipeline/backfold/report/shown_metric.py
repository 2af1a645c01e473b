"""A metric as people read it. Saved scores have scikit-learn's signs, and an error is shown as an error."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from backfold.metrics.registry import metric_label
from backfold.report.wording import capital
from backfold.store.summary import Score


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
