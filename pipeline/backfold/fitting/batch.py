"""Runs a batch on a worker: fits each job's candidates, and scores their forecasts."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import joblib
import numpy as np
from sklearn import config_context

from backfold.data.views import viewed
from backfold.fitting.fast_paths.clone_and_fit import fit_and_predict
from backfold.fitting.fold_data import FoldData
from backfold.fitting.jobs import Batch, BatchResult, Context, Job, JobResult, Task
from backfold.metrics.outcomes import forecast_fields
from backfold.metrics.scorer import Scorer, TestSet
from backfold.splits.rows import Rows
from backfold.store.notes import Notes, warning_notes
from backfold.study.training_axes import View

# A batch hands back what it has not begun by then, so that finished fits reach the store soon.
BATCH_SECONDS = 1.5
_LONGEST_PATIENCE, _TOLERATED_WASTE = 60.0, 0.02
# Forecasts are scored once they take so much memory. A family that needs more is fitted in parts.
_UNSCORED_BYTES = 30 * 2**20
# Parts repeat their family's shared work, so they have this many members if that takes no more memory.
_FEWEST_MEMBERS, _MOST_PART_BYTES = 20, 128 * 2**20
# A batch also ends once the forecasts that it hands back take so much.
_RETURNED_BYTES = 32 * 2**20
_REUSED_BYTES = 31 * 2**20


class _Fit(NamedTuple):
    candidate: int
    forecast: np.ndarray
    seconds: float
    notes: Notes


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


@cache
def reuse_freed_memory() -> None:
    """glibc returns large freed blocks to the system, and paging them in again can double a quick fit's time.

    It keeps blocks up to the size of the largest that it has freed, at most 32 MB. This one stays untouched.
    """
    np.empty(_REUSED_BYTES, np.uint8)


def run_batch(context: Context, batch: Batch) -> BatchResult:
    batch_result, deadline = BatchResult(), time.perf_counter() + BATCH_SECONDS
    returned = 0
    reuse_freed_memory()
    with quiet_single_thread(context):
        for job, tasks in batch:
            earlier = len(batch_result.results)
            _run_job(context, job, tasks, deadline, batch_result)
            returned += sum(
                one.nbytes for result in batch_result.results[earlier:] for one in result.forecasts
            )
            if time.perf_counter() > deadline or returned > _RETURNED_BYTES:
                break
    return batch_result


def _run_job(
    context: Context, job: Job, tasks: list[Task], deadline: float, batch_result: BatchResult
) -> None:
    tests = [test_set.rows.index(context.table.timeline) for test_set in job.test_sets]
    test_index, view, fold_data = np.concatenate(tests), None, None
    forecast_bytes = 8 * forecast_fields(context.table) * max(1, len(test_index))
    at_once = max(
        1, min(_FEWEST_MEMBERS, _MOST_PART_BYTES // forecast_bytes), _UNSCORED_BYTES // forecast_bytes
    )
    unscored: list[_Fit] = []

    def score() -> None:
        if unscored:
            batch_result.results.extend(_score(context, job, [len(test) for test in tests], unscored))
            unscored.clear()

    for task in tasks:
        # A sandbox listens, to time each fit and to know which one crashed it.
        if announce := getattr(context.worker_cache, "announce", None):
            announce((job.number, task.members))
        family, began = context.families[task.family], time.perf_counter()
        if fold_data is None or family.view != view:
            view, fold_data = family.view, _fold_data(context, job, family.view, test_index)
        for first in range(0, len(task.members), at_once):
            members, part_began = task.members[first : first + at_once], time.perf_counter()
            made = fit_and_predict(family.fast_path, [family.specs[member] for member in members], fold_data)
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


def _fold_data(context: Context, job: Job, view: View, test_index: np.ndarray) -> FoldData:
    """The last task's fold data, if this one has the same rows and view."""
    kept = context.worker_cache
    if getattr(kept, "shift", None) != job.shift:
        kept.fold_data = kept.table = None
        kept.table = context.table.shifted(job.shift) if job.shift else context.table
        kept.shift, kept.table_cache = job.shift, {}
    train = job.train if view.window is None else job.windows.get(view.window, job.train)
    same = kept.fold_data and kept.view == view and kept.fold_data.train.identity() == train.identity()
    if not (same and np.array_equal(kept.fold_data.test_index, test_index)):
        kept.view = view
        kept.fold_data = FoldData(
            viewed(kept.table, view), context.scheme, train, test_index, kept.table_cache, context.forks
        )
    return kept.fold_data


def _stacked(forecasts: Sequence[np.ndarray]) -> np.ndarray:
    """Without a copy, where they are the consecutive parts of one array."""
    first = forecasts[0]
    whole, start = first.base, first.ctypes.data
    if isinstance(whole, np.ndarray) and whole.dtype == first.dtype and whole.flags.c_contiguous:
        parts = whole.ravel()[(start - whole.ctypes.data) // whole.itemsize :][: len(forecasts) * first.size]
        if all(
            one.base is whole and one.flags.c_contiguous and one.ctypes.data == start + number * first.nbytes
            for number, one in enumerate(forecasts)
        ):
            return parts.reshape(len(forecasts), *first.shape)
    return np.stack(forecasts)


def score_forecasts(
    scorer: Scorer, test_set: TestSet, train: Rows, forecasts: np.ndarray
) -> tuple[np.ndarray, Notes]:
    """The scores, and what the metrics warned of."""
    with warnings.catch_warnings(record=True) as caught:
        scores = scorer.score(test_set, train, forecasts)
    return scores, warning_notes("score warning", caught)


def _score(context: Context, job: Job, sizes: list[int], unscored: list[_Fit]) -> Iterator[JobResult]:
    """Under each set of trading rules in turn. A forecast comes back once at most."""
    by_rules: dict[int, list[tuple[_Fit, bool]]] = {}
    for fit in unscored:
        wanted = [one for one in context.served_by(fit.candidate) if one not in job.unwanted]
        for candidate in wanted:
            own = fit._replace(candidate=candidate), candidate == wanted[0]
            by_rules.setdefault(context.scorer_numbers[candidate], []).append(own)
    for number, pairs in by_rules.items():
        fits, first = zip(*pairs, strict=True)
        yield _result(context.scorers[number], job, sizes, fits, np.array(first))


def _result(
    scorer: Scorer, job: Job, sizes: list[int], fits: Sequence[_Fit], may_keep: np.ndarray
) -> JobResult:
    candidates, made, costs, notes = zip(*fits, strict=True)
    seconds, stacked = np.array(costs), _stacked(made)
    by_test_set = [stacked[..., start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
    pairs = zip(job.test_sets, by_test_set, strict=True)
    scored = [score_forecasts(scorer, test_set, job.train, part) for test_set, part in pairs]
    warned = {note for _, own in scored for note in own}
    kept = may_keep & (seconds / made[0].nbytes >= job.keep_above)
    return JobResult(
        job.number,
        np.array(candidates),
        [scores for scores, _ in scored],
        seconds,
        kept,
        [part[kept] for part in by_test_set],
        [(*own, *warned) for own in notes],
    )
