"""The 95% interval of the model's lead over a baseline, on the scale on which the two are compared."""

from dataclasses import dataclass

from backfold.report import wording as say
from backfold.report.shown_metric import ShownMetric
from backfold.store.summary import BaselineFacts, Score, Summary

_LOSSES = {"r2": "squared error", "accuracy": "share of wrong answers"}


@dataclass(frozen=True)
class LeadInterval:
    low: float
    high: float
    is_share: bool = False
    """Whether it is a share of the baseline's loss, and not in the metric's units."""

    @property
    def is_positive(self) -> bool:
        """Whether the whole interval is above 0."""
        return self.low > 0

    def subject(self, metric: ShownMetric) -> str:
        return _LOSSES.get(metric.name, "loss") if self.is_share and not metric.is_error else metric.label

    def words(self) -> str:
        scale, unit, better, worse = (
            (100, "%", "lower", "higher") if self.is_share else (1, "", "better", "worse")
        )
        places = say.places_for(Score(low=scale * self.low, high=scale * self.high))
        if self.is_share and places:
            places -= 1
        low, high = (say.signed(abs(scale * end), places) + unit for end in (self.low, self.high))
        if self.is_positive:
            return f"{low} to {high} {better}"
        return f"{high} to {low} {worse}" if self.high < 0 else f"{low} {worse} to {high} {better}"


def lead_over(baseline: BaselineFacts) -> LeadInterval | None:
    if baseline.ratio_low is not None and baseline.ratio_high is not None:
        return LeadInterval(1 - baseline.ratio_high, 1 - baseline.ratio_low, is_share=True)
    return (
        None if baseline.low is None or baseline.high is None else LeadInterval(baseline.low, baseline.high)
    )


def headline_lead(summary: Summary) -> LeadInterval | None:
    """Over the baseline of the first screen. Earlier releases saved none for the constant."""
    if summary.naive_baseline:
        return lead_over(summary.naive_baseline)
    low, high = summary.headline.gain_low, summary.headline.gain_high
    return None if low is None or high is None else LeadInterval(low, high)


def is_gain_uncertain(summary: Summary) -> bool:
    """Whether skill was shown by a test that asks for less than the lead's interval does."""
    if summary.verdict != "skill":
        return False
    if lead := headline_lead(summary):
        return not lead.is_positive
    low, baseline = summary.headline.low, summary.headline.baseline
    return low is not None and baseline is not None and low <= baseline
