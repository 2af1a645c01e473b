"""Keeps the workers fed until the work is done."""

import queue
from collections.abc import Callable, Iterable
from typing import Any

from backfold.cluster.batching import Backlog, Costs
from backfold.cluster.runner import Runner
from backfold.fitting.batch import Batch, Delivery, run_batch


def dispatch(runner: Runner, work: Batch, costs: Costs, receive: Callable[[Delivery], None]) -> None:
    """Runs every piece, and hands each delivery to `receive`. It owns its futures, and leaves none behind."""
    backlog, slots = Backlog(work, costs), runner.slots()
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    flying: dict[Any, Batch] = {}
    try:
        while backlog or flying:
            while backlog and len(flying) < backlog.depth(slots):
                batch = backlog.take(slots)
                future = runner.submit(run_batch, batch)
                flying[future] = batch
                future.add_done_callback(finished.put)
            future = finished.get()
            batch, delivery = flying.pop(future), future.result()
            costs.learn(delivery)
            backlog.give_back(_not_begun(batch, len(delivery.costs)))
            receive(delivery)
    finally:
        for future in flying:
            future.cancel()


def call_each(runner: Runner, function: Callable[..., Any], items: Iterable[Any]) -> list[Any]:
    """function(context, item) for each of a few items, in their order."""
    futures = [runner.submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def _not_begun(batch: Batch, done: int) -> Batch:
    rest = []
    for job, pieces in batch:
        if done < len(pieces):
            rest.append((job, pieces[done:]))
        done = max(0, done - len(pieces))
    return rest
