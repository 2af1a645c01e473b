"""What a worker is sent, what it does, and what it sends back."""

import threading
import time
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn import config_context
from threadpoolctl import ThreadpoolController

from backfold.data.table import Table
from backfold.fitting.fast_paths.clone_and_fit import CLONE_AND_FIT
from backfold.fitting.fast_paths.interface import Declined
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.planner import Family, forks
from backfold.fitting.process import reuse_freed_memory, thread_pools
from backfold.metrics.outcomes import DECISION_SCORE, constant_forecast, forecast_fields
from backfold.metrics.scorer import Scorer, TestSet
from backfold.splits.rows import Rows
from backfold.store.fits import Note, Notes
from backfold.store.keys import fit_config
from backfold.study.scheme import Scheme

# A batch hands back what it has not begun by then, so that finished fits reach the store soon.
BATCH_SECONDS = 1.5
_LONGEST_PATIENCE, _TOLERATED_WASTE = 60.0, 0.02
# Forecasts are scored once they take so much memory. A family that needs more is fitted in parts.
_UNSCORED_BYTES = 30 * 2**20
_FEWEST_MEMBERS = 20
_NOT_FINITE = "the predictions hold NaN or infinity"
_ONE_CLASS = Note(
    "fit warning", "UserWarning: A training set holds one class, so every candidate predicts it there."
)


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

    def __reduce__(self) -> tuple[Any, ...]:
        scorer = replace(self.scorer)
        return Context, (self.table, self.estimators, self.families, scorer, self.scheme, self.config)


@dataclass(frozen=True, eq=False)
class Job:
    """One training set, and the exams that its fits take."""

    number: int
    train: Rows
    test_sets: tuple[TestSet, ...]
    shift: float = 0
    """For the permutation check: the share by which the features are rotated."""
    keep_above: float = np.inf
    """Forecasts come back if they cost at least so many seconds a byte."""


@dataclass(frozen=True)
class Task:
    """The members of one family that a job still needs."""

    family: int
    members: tuple[int, ...]


Batch = list[tuple[Job, list[Task]]]


@dataclass(frozen=True, eq=False)
class JobResult:
    """Some candidates' results on one job."""

    job: int
    candidates: np.ndarray
    marks: list[np.ndarray]
    """For each exam, (candidates, marks)."""
    seconds: np.ndarray
    kept: np.ndarray
    """Which of the candidates' forecasts came back."""
    forecasts: list[np.ndarray]
    """For each exam, (kept, fields, rows)."""
    notes: list[Notes]
    """For each candidate."""


class _Fit(NamedTuple):
    candidate: int
    forecast: np.ndarray
    seconds: float
    notes: Notes


@dataclass
class BatchResult:
    """What came of a batch."""

    outcomes: list[JobResult] = field(default_factory=list)
    failures: list[tuple[int, int, str]] = field(default_factory=list)
    """Job, candidate and cause."""
    costs: list[tuple[int, int, float]] = field(default_factory=list)
    """Job, family and seconds, for each piece that was done. The rest of the batch was not begun."""
    warnings: set[str] = field(default_factory=set)
    """Those of the fits that failed."""
    preparing: float = 0
    """The most seconds that a job spent on stages that its families share."""


def patience(preparing: float) -> float:
    """How long a job may go on before it is cut, so that preparing the rest again wastes little."""
    return min(_LONGEST_PATIENCE, preparing / _TOLERATED_WASTE)


@contextmanager
def quiet_single_thread(context: Context) -> Iterator[list[warnings.WarningMessage]]:
    """One thread, so that workers do not crowd each other and sums add up in one order.

    scikit-learn is configured as it was where the run was planned.
    """
    with (
        config_context(**context.config),
        context.threads.limit(limits=1),
        joblib.parallel_config(backend="sequential"),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("default")
        warnings.simplefilter("ignore", DeprecationWarning)
        yield caught


def run_batch(context: Context, batch: Batch) -> BatchResult:
    batch_result, deadline = BatchResult(), time.perf_counter() + BATCH_SECONDS
    reuse_freed_memory()
    with quiet_single_thread(context):
        for job, tasks in batch:
            _run_job(context, job, tasks, deadline, batch_result)
            if time.perf_counter() > deadline:
                break
    return batch_result


def _run_job(
    context: Context, job: Job, tasks: list[Task], deadline: float, batch_result: BatchResult
) -> None:
    tests = [test_set.rows.index(context.table.timeline) for test_set in job.test_sets]
    fold_data = _fold_data(context, job, np.concatenate(tests))
    forecast_bytes = 8 * forecast_fields(context.table) * max(1, len(fold_data.test_index))
    at_once = max(_FEWEST_MEMBERS, _UNSCORED_BYTES // forecast_bytes)
    unscored: list[_Fit] = []

    def score() -> None:
        if unscored:
            batch_result.outcomes.append(_score(context, job, [len(test) for test in tests], unscored))
            unscored.clear()

    for task in tasks:
        # A sandbox listens, to time each fit and to know which one killed it.
        if announce := getattr(context.worker_cache, "announce", None):
            announce((job.number, task.members))
        began = time.perf_counter()
        for first in range(0, len(task.members), at_once):
            members, part_began = task.members[first : first + at_once], time.perf_counter()
            made = _forecasts(context.families[task.family], members, fold_data)
            each = (time.perf_counter() - part_began) / len(members)
            for candidate, (forecast, notes) in zip(members, made, strict=True):
                if isinstance(forecast, str):
                    batch_result.failures.append((job.number, candidate, forecast))
                    batch_result.warnings.update(note.text for note in notes if note.kind != "fallback")
                else:
                    unscored.append(_Fit(candidate, forecast, each, notes))
                if (len(unscored) + 1) * forecast_bytes > _UNSCORED_BYTES:
                    score()
        now = time.perf_counter()
        batch_result.costs.append((job.number, task.family, now - began))
        batch_result.preparing = max(batch_result.preparing, fold_data.preparing)
        if now > deadline + patience(fold_data.preparing):
            break
    score()


def _fold_data(context: Context, job: Job, test_index: np.ndarray) -> FoldData:
    """The last job's workbench, if this job is the same."""
    worker_cache = context.worker_cache
    if getattr(worker_cache, "shift", None) != job.shift:
        lasting: dict[Hashable, Any] = {}
        worker_cache.fold_data = worker_cache.table = None
        worker_cache.table = context.table.shifted(job.shift) if job.shift else context.table
        worker_cache.shift, worker_cache.lasting = job.shift, lasting
    last = worker_cache.fold_data
    if (
        last is None
        or last.train.identity() != job.train.identity()
        or not np.array_equal(last.test_index, test_index)
    ):
        worker_cache.fold_data = FoldData(
            worker_cache.table, context.scheme, job.train, test_index, worker_cache.lasting, context.forks
        )
    return worker_cache.fold_data


def _forecasts(
    family: Family, members: tuple[int, ...], fold_data: FoldData
) -> list[tuple[np.ndarray | str, Notes]]:
    """Each member's forecast, or the cause of its failure, with its notes."""
    if (certain := fold_data.keep("certain", lambda: _certain_forecast(fold_data))) is not None:
        return [(certain, [_ONE_CLASS])] * len(members)
    specs = [family.specs[member] for member in members]
    if family.fast_path.name == CLONE_AND_FIT.name:
        return [_clone_and_fit(spec, fold_data) for spec in specs]
    with warnings.catch_warnings(record=True) as caught:
        try:
            made = family.fast_path.forecasts(specs, fold_data)
        except Declined as declined:
            made = [str(declined)] * len(members)
        except (Exception, SystemExit) as error:
            # Whatever went wrong, clone-and-fit has the answer or the message that counts.
            made = [f"it raised {_cause(error)}"] * len(members)
    notes, results = [Note("fit warning", text) for text in _texts(caught)], []
    for spec, forecast in zip(specs, made, strict=True):
        if isinstance(forecast, str):
            results.append(_clone_and_fit(spec, fold_data, Note("fallback", forecast)))
        elif not _is_finite(forecast):
            results.append(_clone_and_fit(spec, fold_data, Note("fallback", _NOT_FINITE)))
        else:
            results.append((forecast, notes))
    return results


def _clone_and_fit(spec: PipelineSpec, fold_data: FoldData, *notes: Note) -> tuple[np.ndarray | str, Notes]:
    made: np.ndarray | str
    with warnings.catch_warnings(record=True) as caught:
        try:
            (made,) = CLONE_AND_FIT.forecasts([spec], fold_data)
            if not _is_finite(made):
                raise ValueError(_NOT_FINITE)
        except (Exception, SystemExit) as error:
            made = _cause(error)
    return made, [*notes, *(Note("fit warning", text) for text in _texts(caught))]


def _cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


def _texts(caught: list[warnings.WarningMessage]) -> list[str]:
    return sorted({f"{one.category.__name__}: {str(one.message).strip()}".splitlines()[0] for one in caught})


def _is_finite(forecast: np.ndarray) -> bool:
    values = forecast[: DECISION_SCORE + 1].ravel()
    # A product is the quickest pass, but it may overflow where no value does.
    return bool(np.isfinite(np.vdot(values, values)) or np.isfinite(values).all())


def _certain_forecast(fold_data: FoldData) -> np.ndarray | None:
    """Training rows of one class can only teach that class, and many classifiers refuse them."""
    table = fold_data.table
    if table.classes is None or np.ptp(seen := table.target[fold_data.train_index]):
        return None
    fields = constant_forecast(np.arange(len(table.classes)) == seen[0])
    return np.repeat(fields[:, None].astype(float), len(fold_data.test_index), axis=1)


def _stacked(forecasts: Sequence[np.ndarray]) -> np.ndarray:
    """Without a copy, where they are the consecutive parts of one array."""
    first = forecasts[0]
    whole, start = first.base, first.ctypes.data
    if isinstance(whole, np.ndarray) and whole.dtype == first.dtype and whole.flags.c_contiguous:
        parts = whole.ravel()[(start - whole.ctypes.data) // whole.itemsize :][: len(forecasts) * first.size]
        if all(
            one.base is whole and one.flags.c_contiguous and one.ctypes.data == start + place * first.nbytes
            for place, one in enumerate(forecasts)
        ):
            return parts.reshape(len(forecasts), *first.shape)
    return np.stack(forecasts)


def score_forecasts(
    context: Context, test_set: TestSet, train: Rows, forecasts: np.ndarray
) -> tuple[np.ndarray, Notes]:
    """The marks, and what the metrics warned of."""
    with warnings.catch_warnings(record=True) as caught:
        marks = context.scorer.score(test_set, train, forecasts)
    return marks, [Note("score warning", text) for text in _texts(caught)]


def _score(context: Context, job: Job, sizes: list[int], unscored: list[_Fit]) -> JobResult:
    candidates, made, costs, notes = zip(*unscored, strict=True)
    seconds, by_test_set = np.array(costs), np.split(_stacked(made), np.cumsum(sizes)[:-1], axis=2)
    scored = [
        score_forecasts(context, test_set, job.train, part)
        for test_set, part in zip(job.test_sets, by_test_set, strict=True)
    ]
    warned = {note for _, own in scored for note in own}
    kept = seconds / made[0].nbytes >= job.keep_above
    return JobResult(
        job.number,
        np.array(candidates),
        [marks for marks, _ in scored],
        seconds,
        kept,
        [part[kept] for part in by_test_set],
        [(*own, *warned) for own in notes],
    )
