"""The format of summary.json. docs/outputs.md explains its keys."""

import math
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict

Number = Annotated[
    float | None, BeforeValidator(lambda value: value if value is None or math.isfinite(value) else None)
]
"""None where it is undefined."""
Verdict = Literal["skill", "no_evidence", "leak_suspected"]


class Facts(BaseModel):
    """Only the keys that were given are written. Keys that earlier releases lacked have defaults."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def updated(self, **changes: Any) -> Self:
        return self.model_validate(self.as_dict() | changes)


class Score(Facts):
    """With its 95% interval."""

    value: Number = None
    low: Number = None
    high: Number = None


class TestedScore(Score):
    p_value: Number = 1.0


class Headline(TestedScore):
    method: Literal["single", "blind", "nested"]
    baseline: Number = None
    """The best constant's score."""
    training_baseline: Number = None
    tested_against: str | None = None
    lead: Number = None
    gain_low: Number = None
    gain_high: Number = None
    """The paired 95% interval of `value` less `baseline`."""
    test: Literal["correlation", "lead"] | None = None
    correlation_p_value: Number = None
    """Of the further test that a metric with columns must pass."""
    detectable: Number = None
    degrees: int | None = None
    periods: int = 0
    unscored_periods: int = 0


class BaselineFacts(Facts):
    """`value` is its score. One that counts has the model's `score` on the same `rows`, and the lead."""

    name: str
    key: str
    label: str
    counts: bool
    why_not: Literal["not_at_hand", "weak"] | None = None
    value: Number
    rows: int
    score: Number = None
    lead: Number = None
    low: Number = None
    high: Number = None
    ratio_low: Number = None
    ratio_high: Number = None
    """The 95% interval of the model's loss over the baseline's, where that ratio is what is tested."""
    p_value: Number = None
    hindsight: Number = None

    @property
    def is_model(self) -> bool:
        """Whether it is one of the study's models, and not a built-in baseline."""
        return self.key.startswith("candidate_")


class Winner(Score):
    model: str
    params: str
    split_means: dict[str, Number]


class DecayTest(Facts):
    p_value: Number
    shape: Literal["slide", "cliff"] | None
    lost: Number
    alarm: bool


class FitCounts(Facts):
    requested: int
    reused: int
    failed: int


class RaceFacts(Facts):
    rounds: int
    left: int
    """The candidates that were dropped before they had every split."""
    grid_fits: int
    """What a full grid search would have fitted."""


class SharpeInputs(Facts):
    path: int
    annual_sharpe: Number
    periods_per_year: float
    observations: int
    skew: Number
    kurtosis: Number
    trials: int
    annual_variance: Number


class TearSheet(Facts):
    """The headline's median path by Sharpe ratio."""

    path: int
    strategy: dict[str, Number]
    benchmark: dict[str, Number]


class TradingFacts(Facts):
    hold: int | str | None
    rebalance: int | str | None = None
    """With neither, positions close at the label's barrier."""
    lag: int
    cost_bps: float | str
    borrow_bps: float | str = 0
    varied: list[str] = []
    """The rules that are axes. The rules given here are then the selected candidate's."""
    position: str | dict[str, int | float | None] | None = None
    """Only where rules vary, as is `target_volatility`."""
    target_volatility: Number = None
    periods_per_year: Number
    headline: TestedScore
    tear_sheet: TearSheet | None = None
    baselines: list[BaselineFacts] = []
    """Where the Sharpe ratio does not select."""
    winner: dict[str, Number]
    inputs: SharpeInputs | None = None
    probabilistic_sharpe: Number = None
    deflated_sharpe: Number = None
    minimum_track_record_years: Number = None
    minimum_backtest_years: Number = None


class Sealed(TestedScore):
    start: str
    opened: bool
    label_steps: int | None = None


class Overfitting(Facts):
    probability: Number
    blocks: int
    periods: int
    candidates: int


class AuditFinding(Facts):
    kind: str
    severity: Literal["leak", "warning", "note"]
    text: str
    features: list[str]


class DataFacts(Facts):
    task: Literal["regression", "binary", "multiclass"]
    labelled: int
    unlabelled: int
    outside_universe: int = 0
    steps: int
    label_steps: int | None = None
    usual_step: str | None = None
    """The median time between the latest steps, in words. None where times are plain numbers."""
    entities: int
    start: str
    end: str
    features: list[str]
    classes: list[Any] | None
    directions: list[float] | None = None
    fingerprint: str


class Fallback(Facts):
    cause: str
    fits: int


class FitMethod(Facts):
    """How some of a model's candidates are fitted."""

    model: str
    way: str
    """The fast path's name, or `plain` for clone-and-fit."""
    reason: str
    candidates: int
    fallbacks: list[Fallback] = []


class RunHistory(Facts):
    looks: int
    sealed_looks: int
    unsealed_looks: int = 0
    previous: dict[str, Any] | None
    appended: int | None
    dropped: int | None
    revised: int | None
    revised_span: list[str] | None
    stale: bool
    changes: list[str]


class UserMetricFacts(Facts):
    """How a function of the user's was called."""

    name: str
    function: str
    greater_is_better: bool
    total: bool
    response_method: str
    columns: list[str]
    pos_label: Any = None


class SavedBaseline(Facts):
    model: str
    params: str


class ModelCard(Facts):
    format: int
    key: str
    sha256: str
    features: dict[str, str]
    rows: int
    label_cutoff: str
    first_time: str | None = None
    history_steps: int | Literal["all"] | None = None
    classes: list[Any] | None = None
    baselines: list[SavedBaseline] = []
    """Those of the study's own that are saved with it, for tracking."""
    verdict: Verdict


F = TypeVar("F", bound=Facts)


class Summary(Facts):
    """Each check adds a key of its own name."""

    format: int
    name: str
    verdict: Verdict
    p_value: Number
    reasons: list[str]
    metric: str
    own_metrics: list[UserMetricFacts] = []
    headline: Headline
    baseline: BaselineFacts | None = None
    """The strongest of those that count."""
    baselines: list[BaselineFacts] = []
    winner: Winner
    selected: int
    ties: list[int]
    decay: bool | None
    decay_test: DecayTest
    rows: int
    splits: int
    paths: int
    candidates: int
    trials: int
    multiple_testing: dict[str, Any] | None = None
    fits: FitCounts
    seconds: dict[str, Number]
    race: RaceFacts | None = None
    trading: TradingFacts | None = None
    sealed: Sealed | None = None
    overfitting: Overfitting | None = None
    persistent_features: list[str] = []
    audit: list[AuditFinding]
    notes: list[str]
    data: DataFacts
    ways: list[FitMethod]
    study: dict[str, Any]
    versions: dict[str, str]
    tables: list[str]
    history: RunHistory | None = None
    model: ModelCard | None = None

    @property
    def naive_baseline(self) -> BaselineFacts | None:
        """The strongest baseline, unless that is the constant."""
        return self.baseline if self.baseline and self.baseline.key != "constant" else None

    @property
    def selectable(self) -> int:
        """The candidates, less those of the models that serve as baselines."""
        named = self.study.get("baselines") or ()
        return self.candidates - sum(one.candidates for one in self.ways if one.model in named)

    @property
    def seal_was_seen(self) -> bool:
        """Whether an earlier run opened the sealed period, or used its rows before they were sealed."""
        if not (self.sealed and self.history):
            return False
        return self.history.sealed_looks + self.history.unsealed_looks > self.sealed.opened

    @property
    def scheme(self) -> str:
        return self.study["split"]["scheme"]

    def check(self, name: str, kind: type[F]) -> F | None:
        """What a check added, if it was run."""
        found = (self.model_extra or {}).get(name)
        return None if found is None else kind.model_validate(found)
