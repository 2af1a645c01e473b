"""The format of diff.json. docs/comparing.md explains its keys."""

from typing import Literal

from backfold.store.summary import Facts, Number, Score, Verdict

DiffVerdict = Literal["a_better", "b_better", "no_evidence", "identical", "leak_suspected"]


class ComparedFacts(Facts):
    name: str
    folder: str | None
    predicted: str | None = None
    """What the run predicts, in words."""
    model: str
    params: str
    candidates: int
    scheme: str
    metric: str
    """The one that selected."""
    verdict: Verdict
    selection_biased: bool
    rows: int
    """Its own, shared or not."""
    score: Number
    """On the shared rows."""


class DifferenceFacts(Score):
    """B's score less A's."""

    p_value: Number
    degrees: int | None


class DiffSummary(Facts):
    format: int
    verdict: DiffVerdict
    metric: str
    difference: DifferenceFacts
    a: ComparedFacts
    b: ComparedFacts
    rows: int
    start: str
    end: str
    left_out: int
    weights: Literal["none", "same", "averaged", "dropped"]
    notes: list[str]
