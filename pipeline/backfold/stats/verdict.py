"""The verdict. Skill must pass every test that was run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from backfold.stats.evidence import Evidence
from backfold.stats.inference import LEVEL
from backfold.stats.multiple_testing import MultipleTesting


class FurtherTest(NamedTuple):
    """One that a check adds."""

    against: str
    """What the score was compared with."""
    p_value: float


@dataclass(frozen=True)
class Judgement:
    headline: Evidence | None
    leaking: bool
    further: Sequence[FurtherTest]
    persistent: Sequence[str]
    """Features through which training on later rows can tell a model its test labels."""
    forward: Evidence | None
    """From models that trained on the past only, which those features cannot fool."""
    multiple_testing: MultipleTesting | None = None

    @property
    def headline_p_value(self) -> float:
        return self.headline.p_value if self.headline else 1.0

    @property
    def corrected_p_value(self) -> float:
        """The headline's, allowing for every candidate that was tried on the data."""
        own = self.headline_p_value
        return self.multiple_testing.p_value(own) if self.multiple_testing else own

    @property
    def persistence_p_value(self) -> float | None:
        """Of the second test that persistent features call for, where the headline shows skill."""
        if self.persistent and self.headline and self.headline.p_value < LEVEL:
            return (self.forward or self.headline.doubted()).p_value
        return None

    @property
    def p_value(self) -> float:
        further = (test.p_value for test in self.further)
        return max(self.corrected_p_value, self.persistence_p_value or 0, *further)

    @property
    def verdict(self) -> Literal["skill", "no_evidence", "leak_suspected"]:
        return "leak_suspected" if self.leaking else "skill" if self.p_value < LEVEL else "no_evidence"


def tested(evidence: Evidence | None) -> dict[str, Any]:
    """A score with its interval and p-value, by the summary's keys."""
    if evidence is None:
        return {"value": None, "low": None, "high": None, "p_value": 1.0}
    return evidence.interval() | {"p_value": evidence.p_value}
