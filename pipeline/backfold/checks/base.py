"""The interface of a check."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    # The report reads the checks' results, and must not wait for scikit-learn's imports.
    from backfold.audit.findings import Finding
    from backfold.stats.paths import Picks
    from backfold.stats.tables import Tables
    from backfold.stats.verdict import FurtherTest
    from backfold.store.summary import Facts
    from backfold.sweep.executor import Executor
    from backfold.sweep.plan import Plan
    from backfold.sweep.scoring import ScoreSweep
    from backfold.sweep.selection import Selection


@dataclass(frozen=True, eq=False)
class CheckResult:
    """What a check saves, and what it adds to the verdict."""

    facts: Facts | None = None
    """Its entry in the summary."""
    tables: Tables = field(default_factory=dict)
    test: FurtherTest | None = None
    """A further test that skill must pass."""
    forward: Selection | None = None
    """The search repeated on past rows only. Decay is tested on it too, and so is skill that training on
    later rows could explain."""
    seconds: float | None = None
    """Of its own sweep, for the summary's timings."""


class Check:
    """A check overrides the methods that it needs. It is made before any fit, and may refuse the study."""

    title: ClassVar[str]
    """As in "the walk-forward check"."""
    required: ClassVar[bool] = False
    """Whether its failure ends the run. Otherwise the run goes on without it, and says so."""
    obstacle: str | None = None
    """Why it cannot be run on this data, if it finds so when it is made."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    def fits(self) -> int:
        """How many fits it makes, at most."""
        return 0

    def audit(self) -> list[Finding]:
        """What it can find before any fit."""
        return []

    def choose(self, executor: Executor, sweep: ScoreSweep) -> Picks | None:
        """The candidates behind the headline, if it chooses them."""
        return None

    def begin(self, executor: Executor, selection: Selection) -> bool:
        """Whether it has begun fits in the background. If so, it is run after the checks that have not."""
        return False

    def run(self, executor: Executor, selection: Selection) -> CheckResult:
        return CheckResult()
