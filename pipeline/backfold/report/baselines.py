"""The baselines, as the summary lists them and as people name them."""

from typing import Any

import numpy as np

from backfold.data.timeline import Timeline
from backfold.stats.baselines.choosing import PlannedBaseline
from backfold.stats.baselines.comparing import Comparison, Standing
from backfold.stats.baselines.seasons import has_steps_within_days
from backfold.study.spans import Span

_LABELS = {
    "constant": "a constant forecast",
    "entity_mean": "each entity's mean",
    "last_value": "the last value",
    "always_long": "being always long",
    "always_short": "being always short",
    "every_bet": "taking every bet",
}
_LATEST_KNOWN = {
    1: "the last value at that time of day",
    7: "the last value at that time of week",
    364: "the last value at that time of year",
}


def baseline_label(planned: PlannedBaseline, timeline: Timeline) -> str:
    """As in "no better than ..."."""
    baseline = planned.baseline
    if planned.candidate is not None:
        return f"the baseline {baseline.name}"
    if baseline.window:
        return f"the moving average of {baseline.window:,} values"
    if not (season := baseline.season):
        return _LABELS[baseline.name]
    within_days = has_steps_within_days(timeline)
    unit = "time" if within_days else "day"
    usual = {
        Span(1, "days"): "the same time yesterday" if within_days else "the day before",
        Span(7, "days"): f"the same {unit} last week",
        Span(364, "days"): "the same time last year",
        Span(12, "months"): "the same time last year",
    }
    # A week ahead, yesterday's value is not known yet, and the baseline goes back further.
    if season.unit == "days" and season in usual and _days_ahead(timeline) > season.amount + 0.01:
        return _LATEST_KNOWN[int(season.amount)]
    return usual.get(season, f"the value a season of {season}{' steps' * (not season.is_duration)} earlier")


def _days_ahead(timeline: Timeline) -> float:
    return 365.25 * timeline.clock.years(np.median(timeline.end[:10_000] - timeline.time[:10_000]))


def label_of(standing: Standing, planned: PlannedBaseline) -> str:
    return baseline_label(planned, standing.constant.model_paths.folds.timeline)


def strongest_facts(standing: Standing) -> dict[str, Any]:
    return _counted(standing, standing.strongest)


def baseline_facts(standing: Standing) -> list[dict[str, Any]]:
    """Those that count, strongest first, and then the others."""
    counted = sorted(
        (*standing.counted, standing.constant), key=lambda one: np.nan_to_num(one.lead.value, nan=np.inf)
    )
    return [_counted(standing, one) for one in counted] + [
        _named(standing, one.planned)
        | {"counts": False, "why_not": one.reason, "value": one.value, "rows": len(one.paths.labelled.index)}
        for one in standing.uncounted
    ]


def _counted(standing: Standing, comparison: Comparison) -> dict[str, Any]:
    evidence, lead, constant = standing.evidence, comparison.lead.interval(), comparison.paths is None
    learned = evidence.training_baseline if constant else None
    return _named(standing, comparison.planned) | {
        "counts": True,
        "value": comparison.trace.value if learned is None else learned,
        "score": comparison.score.value,
        "rows": len(comparison.model_paths.labelled.index),
        "lead": lead["value"],
        "low": lead["low"],
        "high": lead["high"],
        **_ratio(comparison),
        "p_value": evidence.constant_p_value if constant else comparison.test.p_value,
        **({} if comparison.hindsight is None else {"hindsight": comparison.hindsight}),
    }


def _ratio(comparison: Comparison) -> dict[str, float]:
    if comparison.log_ratio is None:
        return {}
    ends = comparison.log_ratio.interval()
    with np.errstate(over="ignore"):
        return {"ratio_low": float(np.exp(-ends["high"])), "ratio_high": float(np.exp(-ends["low"]))}


def _named(standing: Standing, planned: PlannedBaseline) -> dict[str, Any]:
    return {"name": planned.baseline.name, "key": planned.key, "label": label_of(standing, planned)}
