"""The merged results of a sweep. Its size does not depend on the number of rows."""

from collections import Counter

import numpy as np

from backfold.errors import BackfoldError
from backfold.splits.folds import Folds
from backfold.stats.inference import variance_of_sum


class Scoreboard:
    def __init__(
        self,
        evaluations: int,
        candidates: int,
        metrics: tuple[str, ...],
        folds: Folds | None,
        raced: bool = False,
    ) -> None:
        self.metrics, self.folds = metrics, folds
        self.scores = np.full((evaluations, candidates, len(metrics)), np.nan)
        self.fitted = np.zeros((evaluations, candidates), bool)
        """The cells that the search has asked for."""
        self.failures: dict[tuple[int, int], str] = {}
        """The cause, by evaluation and candidate."""
        self.selectable = np.ones(candidates, bool)
        """Which candidates are no baseline."""
        widest = max(len(fold.blocks) for fold in folds.folds) if folds else 0
        self.choices = np.full((evaluations, candidates, widest), np.nan)
        """The first metric on the choice rows of each of a split's blocks."""
        periods = folds.period_offsets[-1] if folds else 0
        self._period_sums = np.zeros((candidates, periods))
        self._period_counts = np.zeros((candidates, periods), np.int32)
        self.raced = raced
        self.exits: dict[int, int] = {}
        """By candidate, the round after which it left a race."""
        self.contenders: np.ndarray | None = None
        """(blocks, candidates): those that a race has left to choose from, for each block."""
        self._local: dict[int, np.ndarray] = {}

    def record(self, evaluation: int, candidates: np.ndarray, scores: np.ndarray) -> None:
        """Takes scores as `Scorer.score` lays them out."""
        count = len(self.metrics)
        self.scores[evaluation, candidates] = scores[:, :count]
        if self.folds is None:
            return
        blocks, periods = len(self.folds.folds[evaluation].blocks), self._periods(evaluation)
        self.choices[evaluation, candidates, :blocks] = scores[:, count : count + blocks]
        cells = np.ix_(candidates, periods)
        # Rounded to single precision, the terms add up exactly, so the order of arrival does not matter.
        with np.errstate(over="ignore"):
            local = scores[:, count + blocks :].astype(np.float32)
        self._period_sums[cells] += np.where(np.isfinite(local), local, 0)
        self._period_counts[cells] += np.isfinite(local)
        if self.raced:
            empty = np.full((len(self.selectable), len(periods)), np.nan, np.float32)
            self._local.setdefault(evaluation, empty)[candidates] = local

    def _periods(self, split: int) -> np.ndarray:
        assert self.folds is not None
        blocks, offsets = self.folds.folds[split].blocks, self.folds.period_offsets
        return np.concatenate([np.arange(offsets[block], offsets[block + 1]) for block in blocks])

    def period_means(self, splits: np.ndarray, among: np.ndarray) -> np.ndarray:
        """(candidates, periods): a race's first metric over some splits, for some candidates; else NaN.

        Where their periods have no scores, each block's score stands in its first period.
        """
        assert self.folds is not None
        sums, counts = np.zeros((2, *self._period_sums.shape))
        by_block = not any(np.isfinite(self._local[split][among]).any() for split in splits)
        for split in splits:
            blocks = list(self.folds.folds[split].blocks)
            periods = self.folds.period_offsets[blocks] if by_block else self._periods(split)
            local = self.choices[split, :, : len(blocks)] if by_block else self._local[split]
            known = np.isfinite(local) & among[:, None]
            sums[:, periods] += np.where(known, local, 0)
            counts[:, periods] += known
        return sums / np.where(counts, counts, np.nan)

    def period_scores(self) -> np.ndarray:
        """(candidates, periods): the first metric in each period that lies on the paths, over all paths."""
        assert self.folds is not None
        on_path = np.repeat(self.folds.paths[0] >= 0, np.diff(self.folds.period_offsets))
        counts = self._period_counts[:, on_path]
        return self._period_sums[:, on_path] / np.where(counts, counts, np.nan)

    def means(self, metric: int = 0) -> np.ndarray:
        """Each candidate's mean over the evaluations where it is defined."""
        return defined_mean(self.scores[:, :, metric], axis=0)

    def eligible(self) -> np.ndarray:
        """Which candidates may be chosen: those that are no baseline, and have no failed fit."""
        eligible = self.selectable.copy()
        eligible[[candidate for _, candidate in self.failures]] = False
        return eligible

    def finished(self) -> np.ndarray:
        """Which candidates have every split: all, unless a race has dropped some."""
        return np.asarray(self.fitted.all(axis=0))

    def gaps(self, metric: int = 0) -> np.ndarray:
        """How far each candidate's mean is behind the winner's, on the splits that it has."""
        winner, means, left = self.selected(), merge_ties(self.means(metric)), ~self.finished()
        gaps = means[winner] - means
        gaps[left] = defined_mean(self.scores[:, [winner], metric] - self.scores[:, left, metric], axis=0)
        return gaps

    def comparable_means(self, metric: int) -> np.ndarray:
        """One that left a race has the winner's mean less its gap, since its splits may be the easy ones."""
        means = self.means(metric)
        return np.where(self.finished(), means, means[self.selected()] - self.gaps(metric))

    def had_choice(self) -> bool:
        """Whether the scores could decide between candidates."""
        eligible = self.eligible()
        return bool(eligible.sum() > 1 and not np.isnan(self.means()[eligible]).all())

    def selected(self) -> int:
        eligible = self.eligible()
        if not eligible.any():
            causes = (cause for (_, candidate), cause in self.failures.items() if self.selectable[candidate])
            cause, count = Counter(sorted(causes)).most_common(1)[0]
            raise BackfoldError(
                f"Every candidate has a failed fit. The commonest cause, in {count:,} fits: {cause}"
            )
        return best(self.means(), eligible & self.finished())


def best(scores: np.ndarray, eligible: np.ndarray) -> int:
    """The first of the eligible candidates with the highest score; the first of them if none has one."""
    among = np.flatnonzero(eligible)
    return int(among[np.argmax(np.nan_to_num(merge_ties(scores[among]), nan=-np.inf))])


def merge_ties(scores: np.ndarray) -> np.ndarray:
    """Scores that differ by rounding alone, each raised to the highest of them."""
    order = np.argsort(-scores)
    ordered, merged = scores[order], np.empty(len(scores))
    apart = np.r_[True, ~np.isclose(ordered[1:], ordered[:-1], rtol=1e-12, atol=0)]
    merged[order] = ordered[apart][np.cumsum(apart) - 1]
    return merged


def paired_errors(differences: np.ndarray, degrees: int, variance_factor: float) -> np.ndarray:
    """The standard error of each candidate's mean of (candidates, periods), over those that are defined."""
    centred = np.nan_to_num(differences - defined_mean(differences, axis=1)[:, None])
    variance = variance_of_sum(centred, degrees) * variance_factor
    return np.sqrt(variance) / np.maximum(np.isfinite(differences).sum(axis=1), 1)


def defined_mean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The mean of what is not NaN; NaN, with no warning, where nothing is."""
    counts = (~np.isnan(values)).sum(axis=axis)
    return np.nansum(values, axis=axis) / np.where(counts, counts, np.nan)
