"""The time and memory that a sweep would take, from a few sample fits in a worker process."""

import sys
import time
from collections import defaultdict
from typing import Any

import numpy as np

from backfold.cluster.batching import Costs
from backfold.cluster.dispatch import call_each, dispatch
from backfold.cluster.runners.base import Runner
from backfold.cluster.runners.choosing import make_runner
from backfold.errors import InputError
from backfold.fitting.jobs import Batch, BatchResult, Context, Job, Task
from backfold.study.cluster import Cluster
from backfold.sweep.plan import Plan

_SAMPLES = 8
_SECONDS_PER_MODEL = 5.0

Fit = tuple[Job, Task]


def estimate(plan: Plan, work: Batch, workers: int) -> dict[str, Any]:
    """For the main sweep's `work`, on workers as fast as this machine. It stores nothing."""
    if workers < 1:
        raise InputError(f"An estimate needs 1 worker or more, not {workers}.")
    by_model: dict[str, list[Fit]] = defaultdict(list)
    for job, tasks in work:
        for task in tasks:
            by_model[plan.candidates[task.members[0]].model].append((job, task))
    total, longest, sampled, memory = 0.0, 0.0, 0, 0
    if by_model:
        one = Cluster(workers=1, fit_timeout=plan.study.cluster.fit_timeout)
        runner = make_runner(plan.study.model_copy(update={"cluster": one}), plan.context)
        try:
            runner.start()
            for fits in by_model.values():
                seconds, count = _sample(runner, fits)
                # The first pays for imports and for what later training sets share.
                total += seconds[0] + float(np.mean(seconds[1:] or seconds)) * (len(fits) - 1)
                longest, sampled = max(longest, *seconds), sampled + count
            (memory,) = call_each(runner, _peak_bytes, [None])
        finally:
            runner.close()
    seconds_in_all = max(total / workers, longest)
    return {"workers": workers, "seconds": seconds_in_all, "worker_bytes": memory, "sampled_fits": sampled}


def _sample(runner: Runner, fits: list[Fit]) -> tuple[list[float], int]:
    """The seconds of each sample, and the number of candidates in them."""
    seconds: list[float] = []
    count = 0
    for position in np.random.default_rng(0).permutation(len(fits))[:_SAMPLES]:
        job, task = fits[position]
        began = time.perf_counter()
        batch_results: list[BatchResult] = []
        dispatch(runner, [(job, [task])], Costs(), batch_results.append)
        measured = [cost for batch_result in batch_results for *_, cost in batch_result.costs]
        # A fit that killed its process or ran out of time has no cost of its own to report.
        seconds.append(sum(measured) if measured else time.perf_counter() - began)
        count += len(task.members)
        if sum(seconds) > _SECONDS_PER_MODEL:
            break
    return seconds, count


def _peak_bytes(context: Context, _: None) -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    else:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
