"""What a sweep works from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.input_sample import InputSample
from backfold.data.preparing.prepare import Prepared
from backfold.data.segments import Segments
from backfold.data.table import Table
from backfold.errors import InputError
from backfold.fitting.jobs import Context
from backfold.fitting.learning import learns
from backfold.splits.folds import Folds
from backfold.stats.baselines.naive import NaiveForecasts
from backfold.stats.baselines.past_labels import PastLabels
from backfold.store.keys import Keys
from backfold.study.candidates import Candidate
from backfold.study.spec import StudySpec

MAX_FITS = 5_000_000


@dataclass(frozen=True, eq=False)
class Inputs:
    study: StudySpec
    candidates: tuple[Candidate, ...]
    table: Table
    """The labelled rows, with the sealed period if there is one."""
    source: pd.DataFrame | None
    """The input as it was read, kept where `prepare` will run again."""
    sample: InputSample
    prepared: Prepared | None = None
    """Every prepared row, sealed ones too, kept where there are `column` or `function` models."""
    decisions: Table | None = None
    """`table` with the unlabelled rows that are traded too, if there are any."""
    segments: Segments | None = None
    read: dict[str, Any] = field(default_factory=dict)
    """The saved model's `data.read`."""


@dataclass(frozen=True, eq=False)
class Plan:
    inputs: Inputs
    context: Context
    folds: Folds
    metrics: tuple[str, ...]
    """Those that were asked for. With trading, the scorer also has the net Sharpe ratio."""
    keys: Keys
    candidate_keys: list[bytes]
    sealed_from: Any
    """The tick at which the sealed period begins, or None."""
    notes: tuple[str, ...] = ()
    """What the summary should say of the plan."""

    @property
    def study(self) -> StudySpec:
        return self.inputs.study

    @property
    def table(self) -> Table:
        """Without the sealed period, and with the unlabelled rows that are traded."""
        return self.context.table

    @cached_property
    def labelled(self) -> "Plan":
        """For reading the table and folds of the labelled rows alone. Workers hold the other table."""
        if self.table.timeline.labelled is None:
            return self
        whole = self.table is self.inputs.decisions
        context = replace(self.context, table=self.inputs.table if whole else self.table.without_unlabelled())
        return replace(self, context=context, folds=self.folds.without_unlabelled())

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        return self.inputs.candidates

    @cached_property
    def baseline_candidates(self) -> dict[str, list[int]]:
        """The candidates of each model that `baselines` names."""
        return {
            name: [number for number, one in enumerate(self.candidates) if one.model == name]
            for name in self.study.baseline_models
        }

    @cached_property
    def selectable(self) -> np.ndarray:
        """Which candidates are no baseline."""
        return np.array([one.model not in self.baseline_candidates for one in self.candidates])

    @cached_property
    def learns(self) -> tuple[bool, ...]:
        """For each candidate; False only where its predictions cannot depend on its training rows."""
        return tuple(learns(one.estimator) for one in self.candidates)

    @cached_property
    def naive(self) -> NaiveForecasts:
        return NaiveForecasts(PastLabels(self.table, self.study.data))

    @property
    def fits(self) -> int:
        return len(self.folds) * len(self.candidates)


def check_size(fits: int) -> None:
    if fits > MAX_FITS:
        raise InputError(
            f"The study needs {fits:,} fits, its checks included; the limit is {MAX_FITS:,}. "
            "Use fewer candidates, splits or checks."
        )
