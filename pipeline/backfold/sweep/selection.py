"""The selected candidate's paths, and those of the whole procedure "pick the best candidate"."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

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

    @cached_property
    def winner_on_headline_rows(self) -> Paths:
        """For figures that stand beside the headline."""
        return self.winner.on_blocks_of(self.headline) if self.headline else self.winner

    @cached_property
    def winner_evidence(self) -> Evidence:
        return weigh(self.winner, self.scores.metrics[0])

    @cached_property
    def headline_evidence(self) -> Evidence | None:
        return self.evidence(self.headline) if self.headline else None

    def evidence(self, paths: Paths) -> Evidence:
        same = paths.picks == self.winner.picks
        return self.winner_evidence if same else weigh(paths, self.scores.metrics[0])
