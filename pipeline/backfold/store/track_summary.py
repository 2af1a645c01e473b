"""The format of track.json. docs/tracking.md explains its keys."""

from typing import Literal

from backfold.store.summary import Facts, Number, Verdict

TrackStatus = Literal["within_range", "below_range", "above_range", "too_few"]


class Lead(Facts):
    steps: int
    score: Number
    baseline_score: Number
    lead: Number


class StretchFacts(Facts):
    """One measure on one stretch of the live rows."""

    kind: Literal["score", "returns"]
    stretch: Literal["whole", "recent"]
    status: TrackStatus
    metric: str
    baseline: str
    baseline_label: str
    relative: bool
    """Whether a lead is the logarithm of the baseline's error over the model's, or else a difference."""
    start: str | None
    end: str | None
    rows: int
    live: Lead
    backtest: Lead
    fewest_steps: int
    shortage: Literal["backtest", "steps", "events", "undefined"] | None
    low: Number = None
    high: Number = None
    critical_value: Number = None
    live_error: Number = None
    backtest_error: Number = None
    total_return: Number = None
    worst_part: Number = None
    best_part: Number = None
    """The least and the greatest lead among the backtest's tenths."""


class Correlation(Facts):
    """The rank correlation of forecasts with outcomes, over windows of `steps` time steps."""

    steps: int
    latest: Number
    usual: Number
    lowest: Number
    """These two are of the windows in the backtest's later half."""
    dropped_at: str | None = None
    """Where the window began in which it dropped, unless it has recovered since."""
    before: Number = None
    after: Number = None


class TrackSummary(Facts):
    format: int
    name: str
    status: TrackStatus
    verdict: Verdict
    """Of the backtest that foretold the range."""
    cutoff: str
    waiting: int
    """The rows that have a forecast and no ended label."""
    stretches: list[StretchFacts]
    correlation: Correlation | None = None
    notes: list[str]
