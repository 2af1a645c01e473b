"""Runs the sweeps of one plan, on its cluster and with its store."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self, TypeVar

import numpy as np

from backfold.cluster.batching import Costs
from backfold.cluster.progress import Progress
from backfold.cluster.runners.base import Runner
from backfold.cluster.runners.choosing import make_runner
from backfold.cluster.scratch import scratch_folder
from backfold.cluster.signals import unwinding_on_sigterm
from backfold.errors import BackfoldError, ClusterLost
from backfold.metrics.metric import Metric
from backfold.splits.folds import Folds
from backfold.stats.baselines.choosing import PlannedBaseline
from backfold.stats.paths import Paths, Picks, always
from backfold.stats.racing import Goal
from backfold.stats.scoreboard import Scoreboard
from backfold.stats.selection import blind_picks
from backfold.store.fits import FitStore
from backfold.store.storage_path import StoragePath
from backfold.study.secrets import hide_in_text
from backfold.sweep.baselines import planned_baselines
from backfold.sweep.plan import Plan
from backfold.sweep.predicting import PredictSweep
from backfold.sweep.scoring import ScoreSweep
from backfold.sweep.selection import Selection

_NUMBER = re.compile(r"\b\d[\d.]*(?:e[-+]?\d+)?")
_MOST_WARNINGS = 5
T = TypeVar("T")


class Executor(ExitStack):
    """A context manager. The cluster starts when the first fit needs it, and stops on every exit."""

    def __init__(
        self,
        plan: Plan,
        progress: Progress | None = None,
        refit: bool = False,
        cluster_of: "Executor | None" = None,
    ) -> None:
        """With `refit`, it first discards the stored fits. `cluster_of` lends it workers."""
        super().__init__()
        self._refit, self._cluster_of = refit, cluster_of
        self.plan, self._progress, self.costs = plan, progress or Progress(), Costs()
        self.warnings: set[str] = set()
        """What fits have warned of."""
        self.forecast_keys: set[bytes] = set()
        """Those under which this run has kept a forecast."""
        self._runner: Runner | None = None
        self._waited, self._closed = 0.0, False
        self._last_loss: ClusterLost | None = None
        self._starting, self._thread = threading.Lock(), threading.local()

    def __enter__(self) -> Self:
        study = self.plan.study
        # Without a store of its own, a run still needs somewhere to keep forecasts until it has a winner.
        location = study.locate(study.store) if study.store else self.enter_context(scratch_folder())
        self.store = FitStore(
            StoragePath.at(location), self.plan.keys.lineage, study.store_limit, durable=bool(study.store)
        )
        if self._refit and study.store:
            self._discard_fits()
        self.callback(self.store.close)
        # Closing the runner ends what these threads wait for.
        self._background = self.enter_context(
            ThreadPoolExecutor(initializer=setattr, initargs=(self._thread, "progress", Progress()))
        )
        self.callback(self.progress.end)
        self.callback(self._close_runner)
        self.enter_context(unwinding_on_sigterm())
        return self

    def _discard_fits(self) -> None:
        try:
            self.store.start_afresh()
        except OSError as error:
            raise BackfoldError(
                f"The stored fits cannot be discarded ({error.strerror or type(error).__name__}), so later "
                "runs would reuse them. Make the store writable, or choose another `store`."
            ) from None

    @property
    def progress(self) -> Progress:
        """Work in the background shows none."""
        return getattr(self._thread, "progress", self._progress)

    def begin(self, work: Callable[[], T]) -> Callable[[], T]:
        """Begins it in a thread if several workers are up, and returns a function that gives its result.

        `work` may only wait for the workers and use the store. A second call does it anew.
        """
        runner = self._runner
        begun = (
            [self._background.submit(work)] if runner and not runner.is_lost() and runner.slots() > 1 else []
        )
        return lambda: begun.pop().result() if begun else work()

    def sweep(self, label: str, folds: Folds, goal: Goal = "both") -> ScoreSweep:
        """The study's search on these folds, with all that selection needs."""
        return ScoreSweep(self, label, [(folds, 0)], goal=goal)

    def sweep_many(
        self, label: str, shifted_folds: Sequence[tuple[Folds, float]], candidates: np.ndarray, goal: Goal
    ) -> ScoreSweep:
        """The search on several sets of folds, each with its features rotated by a share."""
        return ScoreSweep(self, label, shifted_folds, candidates, goal)

    def predict(self, folds: Folds, *picks: Picks) -> list[Paths]:
        """The first picks are one candidate's. It predicts every split, even one that no path takes."""
        context, learns = self.plan.context, self.plan.learns
        cells = {(split, candidate) for candidate in set(picks[0].values()) for split in range(len(folds))}
        cells |= {(split, candidate) for one in picks for (split, _), candidate in one.items()}
        cells = {(split, context.fit_of(candidate)) for split, candidate in cells}
        forecasts = PredictSweep(self, folds, cells).run()
        return [
            Paths(
                folds,
                context.scorer,
                one,
                forecasts,
                learns=any(learns[number] for number in set(one.values())),
                traders=context.traders,
                shared_fits=context.shared_fits,
            )
            for one in picks
        ]

    def baseline_paths(self, planned: PlannedBaseline, like: Paths, metric: Metric) -> Paths:
        """A baseline's forecasts for the rows of a model's paths."""
        if planned.candidate is None:
            return self.plan.naive.paths(planned.baseline, like, metric)
        return self.predict(like.folds, always(like.folds, planned.candidate))[0].on_blocks_of(like)

    def select(
        self,
        scores: Scoreboard,
        selected: int,
        nested: Picks | None = None,
        baselines: Sequence[PlannedBaseline] | None = None,
    ) -> Selection:
        """Without `nested` picks, each block's candidate is chosen by scores that are blind to it.

        `baselines` default to the study's.
        """
        assert scores.folds is not None
        own = always(scores.folds, selected)
        method: Any = "nested" if nested else "blind" if scores.had_choice() else "single"
        picks = nested or (blind_picks(scores) if scores.had_choice() else own)
        winner, chosen = self.predict(scores.folds, own, picks)
        headline = winner if picks == own else chosen.beside(winner) if picks else None
        if baselines is None:
            baselines = planned_baselines(self.plan, scores, headline or winner)
        return Selection(scores, selected, method, winner, headline, baselines, self.baseline_paths)

    @property
    def waited(self) -> float:
        """Seconds that fits have waited for the cluster to start."""
        return self._waited + (self._runner.waited if self._runner else 0)

    def notes(self) -> list[str]:
        """What the report should say about the fitting and the storing."""
        # Warnings that differ only in their numbers are one warning.
        kinds = {_NUMBER.sub("", text): text for text in sorted(self.warnings)}
        warned = [f"A fit warned: {hide_in_text(text)}" for text in list(kinds.values())[:_MOST_WARNINGS]]
        return [*self.plan.notes, *warned, *filter(None, [self.store.fault])]

    def runner(self) -> Runner:
        """The running cluster. If the last one was lost, it connects or launches anew."""
        earlier_loss = self._last_loss
        with self._starting:
            # Threads that waited for an attempt share its failure, and do not each wait as long again.
            if self._last_loss is not earlier_loss:
                raise ClusterLost(str(self._last_loss))
            if self._runner and not self._runner.is_lost():
                return self._runner
            began = time.perf_counter()
            if self._runner:
                self._runner.close()
            runner = self._runner = self._make_runner()
            try:
                # After the assignment, so that an exit in another thread either sees the runner or is seen.
                if self._closed:
                    raise BackfoldError("The run has ended.")
                runner.start()
            except BaseException as error:
                self._runner = None
                runner.close()
                if isinstance(error, ClusterLost):
                    self._last_loss = error
                raise
            self._waited += time.perf_counter() - began
            return runner

    def _make_runner(self) -> Runner:
        study, context = self.plan.study, self.plan.context
        if self._cluster_of and (owner := self._cluster_of.runner().cluster):
            from backfold.cluster.runners.guests import guest_of

            return guest_of(owner, context)
        return make_runner(study, context)

    def _close_runner(self) -> None:
        self._closed = True
        if runner := self._runner:
            runner.close()
