"""The selected candidate's paths, and those of the whole procedure "pick the best candidate"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from backfold.stats.baselines.choosing import CONSTANT, PlannedBaseline, constant_positions
from backfold.stats.baselines.comparing import BaselinePaths, Comparison, Standing, compare
from backfold.stats.evidence import Evidence, weigh
from backfold.stats.paths import Paths
from backfold.stats.scoreboard import Scoreboard


@dataclass(frozen=True, eq=False)
class Selection:
    scores: Scoreboard
    selected: int
    method: Literal["single", "blind", "nested"]
    """How the headline's candidates were chosen."""
    winner: Paths
    headline: Paths | None
    """Each block predicted by a candidate that was chosen without it; None if no block can be."""
    baselines: Sequence[PlannedBaseline]
    baseline_paths: BaselinePaths

    @cached_property
    def winner_on_headline_rows(self) -> Paths:
        """For figures that stand beside the headline."""
        return self.winner.on_blocks_of(self.headline) if self.headline else self.winner

    @cached_property
    def winner_evidence(self) -> Evidence:
        """Against the constant alone."""
        return weigh(self.winner, self.scores.metrics[0])

    @cached_property
    def evidence_beside_headline(self) -> Evidence:
        """The winner's, on the headline's rows."""
        return self.evidence(self.winner_on_headline_rows)

    @cached_property
    def standing(self) -> Standing | None:
        """The headline against every baseline."""
        if not self.headline:
            return None
        return compare(self.headline, self.evidence(self.headline), self.baselines, self.baseline_paths)

    @property
    def headline_evidence(self) -> Evidence | None:
        return self.standing.evidence if self.standing else None

    @property
    def counting(self) -> list[PlannedBaseline]:
        """The baselines that count, to hold other paths against."""
        return self.standing.counting if self.standing else []

    @property
    def strongest(self) -> PlannedBaseline:
        return self.standing.strongest.planned if self.standing else CONSTANT

    def winner_against(self, baseline: PlannedBaseline) -> Comparison:
        """Against a baseline that counts."""
        standing = self.standing if self.headline is self.winner else self._winner_standings.get(baseline)
        if not standing:
            own = [] if baseline is CONSTANT else [replace(baseline, counts="always")]
            standing = compare(self.winner, self.winner_evidence, own, self.baseline_paths)
            self._winner_standings[baseline] = standing
        return next((one for one in standing.counted if one.planned.key == baseline.key), standing.constant)

    @cached_property
    def _winner_standings(self) -> dict[PlannedBaseline, Standing]:
        return {}

    def traded(self, metric: str) -> Standing | None:
        """The headline by a trading metric. Unless that selects, a constant position is its one baseline."""
        if not self.headline or metric == self.scores.metrics[0]:
            return self.standing
        evidence = weigh(self.headline, metric)
        return compare(self.headline, evidence, constant_positions(self.headline), self.baseline_paths)

    def evidence(self, paths: Paths) -> Evidence:
        """Against the constant alone."""
        if paths.picks == self.winner.picks:
            return self.winner_evidence
        same_rows = paths.picks.keys() == self.winner.picks.keys()
        return weigh(paths, self.scores.metrics[0], self.winner_evidence if same_rows else None)
