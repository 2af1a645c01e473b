"""What a sweep works from."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.fitting.jobs import Context
from backfold.splits.folds import Folds
from backfold.store.keys import Keys
from backfold.study.candidates import Candidate
from backfold.study.spec import StudySpec

MAX_FITS = 5_000_000


@dataclass(frozen=True, eq=False)
class Inputs:
    study: StudySpec
    candidates: tuple[Candidate, ...]
    table: Table
    """With the sealed period, if there is one."""
    source: pd.DataFrame | None
    """The input as it was read, kept where `prepare` will run again."""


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

    @property
    def study(self) -> StudySpec:
        return self.inputs.study

    @property
    def table(self) -> Table:
        """Without the sealed period."""
        return self.context.table

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        return self.inputs.candidates

    @property
    def fits(self) -> int:
        return len(self.folds) * len(self.candidates)


def check_size(fits: int) -> None:
    if fits > MAX_FITS:
        raise InputError(
            f"The study needs {fits:,} fits, its checks included; the limit is {MAX_FITS:,}. "
            "Use fewer candidates, splits or checks."
        )
