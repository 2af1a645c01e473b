"""What a worker is sent, and what it sends back."""

import sys
import threading
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from sklearn.base import clone
from threadpoolctl import ThreadpoolController

from backfold.data.table import Table
from backfold.data.views import viewed
from backfold.fitting.in_place import without_copies
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.planner import Family, forks
from backfold.fitting.sample import Sample
from backfold.fitting.training import clone_and_fit
from backfold.metrics.scorer import Scorer, TestSet
from backfold.splits.rows import Rows
from backfold.store.keys import fit_config
from backfold.store.notes import Notes
from backfold.study.scheme import Scheme
from backfold.study.spans import Span
from backfold.study.training_axes import View
from backfold.trading.simulation import Trader


@dataclass(frozen=True, eq=False)
class Context:
    """All that the fits of a run have in common. It reaches each worker once."""

    table: Table
    estimators: tuple[Any, ...]
    families: tuple[Family, ...]
    scorer: Scorer
    scheme: Scheme
    config: dict[str, Any] = field(default_factory=fit_config)
    """scikit-learn's, which other threads and processes do not inherit."""
    traders: tuple[Trader, ...] = ()
    """By candidate, where the study trades."""
    shared_fits: dict[int, int] = field(default_factory=dict)
    """For each candidate that lies in no family, the one whose fit it trades by its own rules."""

    @cached_property
    def scorers(self) -> list[Scorer]:
        """One for each set of trading rules."""
        return [self.scorer.under(trader) for trader in dict.fromkeys(self.traders)] or [self.scorer]

    @cached_property
    def scorer_numbers(self) -> list[int]:
        """For each candidate, its place in `scorers`."""
        numbers = {scorer.trader: number for number, scorer in enumerate(self.scorers)}
        return [numbers[trader] for trader in self.traders] or [0] * len(self.estimators)

    def scorer_of(self, candidate: int) -> Scorer:
        return self.scorers[self.scorer_numbers[candidate]]

    def fit_of(self, candidate: int) -> int:
        """The member of a family that is fitted for it."""
        return self.shared_fits.get(candidate, candidate)

    def served_by(self, member: int) -> list[int]:
        """The candidates that have this member's fit, itself included."""
        return [member, *self._sharers.get(member, ())]

    @cached_property
    def _sharers(self) -> dict[int, list[int]]:
        sharers: dict[int, list[int]] = {}
        for candidate, member in self.shared_fits.items():
            sharers.setdefault(member, []).append(candidate)
        return sharers

    @cached_property
    def threads(self) -> ThreadpoolController:
        return thread_pools()

    @cached_property
    def forks(self) -> frozenset[bytes]:
        return forks(self.families)

    @cached_property
    def worker_cache(self) -> threading.local:
        """What a worker's thread keeps between batches."""
        return threading.local()

    @cached_property
    def _views(self) -> dict[int, View]:
        return {member: family.view for family in self.families for member in family.members}

    def table_of(self, candidate: int) -> Table:
        """With the candidate's own features and half-life."""
        return viewed(self.table, self._views[self.fit_of(candidate)])

    def fit(self, candidate: int, index: np.ndarray) -> Any:
        """A candidate fitted on these rows of the table, with one thread as in the sweep."""
        table = self.table_of(candidate)
        spec = PipelineSpec.whole(self.estimators[candidate], table.features)
        model, sample = clone(spec.model), Sample.of(table, index, self.scheme, spec.named)
        with without_copies(model):
            return clone_and_fit(model, sample, cloner=lambda own: own)

    def __reduce__(self) -> tuple[Any, ...]:
        scorer = replace(self.scorer)
        fitting = self.table, self.estimators, self.families
        return Context, (*fitting, scorer, self.scheme, self.config, self.traders, self.shared_fits)


@dataclass(frozen=True, eq=False)
class Job:
    """One training set, and the test sets that its fits are scored on."""

    number: int
    train: Rows
    test_sets: tuple[TestSet, ...]
    shift: float = 0
    """For the permutation check: the share by which the features are rotated."""
    keep_above: float = np.inf
    """Forecasts come back if they cost at least so many seconds a byte."""
    windows: dict[Span, Rows] = field(default_factory=dict)
    """The part of `train` that each shorter training window holds."""
    unwanted: frozenset[int] = frozenset()
    """The candidates that need no scores, though they share a fit with one that does."""


@dataclass(frozen=True)
class Task:
    """The members of one family that a job still needs."""

    family: int
    members: tuple[int, ...]


Batch = list[tuple[Job, list[Task]]]


@dataclass(frozen=True, eq=False)
class JobResult:
    """Some candidates' results on one job. They have the same trading rules."""

    job: int
    candidates: np.ndarray
    scores: list[np.ndarray]
    """For each test set, (candidates, scores)."""
    seconds: np.ndarray
    kept: np.ndarray
    """Which of the candidates' forecasts came back."""
    forecasts: list[np.ndarray]
    """For each test set, (kept, fields, rows)."""
    notes: list[Notes]
    """For each candidate."""


@dataclass
class BatchResult:
    results: list[JobResult] = field(default_factory=list)
    failures: list[tuple[int, int, str]] = field(default_factory=list)
    """Job, candidate and cause."""
    costs: list[tuple[int, int, float]] = field(default_factory=list)
    """Job, family and seconds, for each task that was done. The rest of the batch was not begun."""
    warnings: set[str] = field(default_factory=set)
    """Those of the fits that failed."""
    preparing: float = 0
    """The most seconds that a job spent on transformers that its families share."""


def thread_pools() -> ThreadpoolController:
    """The loaded libraries' pools. Finding them takes 20 ms, so it is done only when a package is new."""
    return _pools_of(
        frozenset(name for name in list(sys.modules) if "." not in name) - sys.stdlib_module_names
    )


@lru_cache(1)
def _pools_of(packages: frozenset[str]) -> ThreadpoolController:
    return ThreadpoolController()
