"""The verdict, with its reasons in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from backfold.audit.findings import Finding
from backfold.stats.chronology import Decay
from backfold.stats.evidence import Evidence
from backfold.stats.inference import LEVEL


@dataclass(frozen=True)
class Hurdles:
    """What skill must pass besides the headline's own test."""

    permutation_p: float | None
    persistent: Sequence[str]
    """Features through which training on later rows can tell a model its test labels."""
    forward: Evidence | None
    """The walk-forward check's, which those features cannot fool."""


def judge(
    evidence: Evidence | None,
    hurdles: Hurdles,
    findings: Sequence[Finding],
    decay: Decay,
    trading: Evidence | None,
) -> dict[str, Any]:
    """`verdict`, `p_value` and `reasons`. Skill must pass every test that was run."""
    leaks = [finding.text for finding in findings if finding.severity == "leak"]
    p_value, reasons = evidence.p_value if evidence else 1.0, [*leaks, *_about_skill(evidence)]
    trading = None if trading is evidence else trading
    if hurdles.persistent:
        trading = trading and trading.doubted()
    if hurdles.persistent and evidence and p_value < LEVEL:
        further = (hurdles.forward or evidence.doubted()).p_value
        p_value = max(p_value, further)
        reasons.append(_about_memory(hurdles, further))
    if hurdles.permutation_p is not None:
        p_value = max(p_value, hurdles.permutation_p)
        reasons.append(
            f"Against the search rerun with the features moved in time, {p_text(hurdles.permutation_p)}."
        )
    if trading:
        shown = "is" if trading.p_value < LEVEL else "is not"
        reasons.append(
            f"Traded after costs, the Sharpe ratio is {trading.score.value:.2f}, "
            f"which {shown} clearly above 0 "
            f"both as it is and hedged ({p_text(trading.p_value)})."
            if np.isfinite(trading.score.value)
            else "The traded returns do not vary, so they have no Sharpe ratio."
        )
    if decay.found and decay.lost:
        course = "slid over time" if decay.shape == "slide" else "dropped in the latest period"
        lost = "all" if decay.lost >= 1 else f"{decay.lost:.0%}"
        reasons.append(
            f"The score has {course}, losing {lost} of its earlier lead ({p_text(decay.p_value or 0)})."
        )
    verdict = "leak_suspected" if leaks else "skill" if p_value < LEVEL else "no_evidence"
    return {"verdict": verdict, "p_value": p_value, "reasons": reasons}


def _about_memory(hurdles: Hurdles, p_value: float) -> str:
    first, *others = hurdles.persistent
    cause = (
        f"{first!r}{f' (and {len(others)} more)' * bool(others)} drifts slowly along with the target, "
        "so training on later rows can flatter the score."
    )
    if hurdles.forward:
        outcome = "also shows skill" if p_value < LEVEL else "does not show skill"
        return f"{cause} Walk-forward, which never does that, {outcome} ({p_text(p_value)})."
    outcome = "holds" if p_value < LEVEL else "does not hold"
    advice = "The walk_forward check is a surer test."
    return f"{cause} With the error doubled, skill {outcome} ({p_text(p_value)}). {advice}"


def _about_skill(evidence: Evidence | None) -> list[str]:
    if evidence is None:
        return [
            "No test rows are left once a candidate is chosen without them. Add splits, or the nested check."
        ]
    metric, lead, test = evidence.metric, evidence.lead, evidence.test
    if not np.isfinite(lead.value):
        return [f"{metric} is undefined on these test rows, so nothing can be shown."]
    if not np.isfinite(lead.error):
        return ["The test rows span too few labels' lengths to measure chance, so nothing can be shown."]
    by_chance = not evidence.by_correlation
    rival = "by chance alone" if by_chance else "for always predicting the training rows' average"
    score = evidence.score.value
    baseline = evidence.constant.value if evidence.training_baseline is None else evidence.training_baseline
    standing = f"Out of sample, {metric} is {score:.3g}, against {round(baseline, 9):.3g} {rival}"
    meaning = "luck does not explain" if test.p_value < LEVEL else "luck could explain"
    if not np.isfinite(test.value):
        return [f"{standing}.", "The forecasts do not vary, so they say nothing about the outcomes."]
    if by_chance:
        reasons = [
            f"{standing}: a lead that {meaning} ({p_text(test.p_value)})."
            if lead.value > 0
            else f"{standing}."
        ]
    else:
        link = f"The forecasts' correlation with the outcomes is {np.tanh(test.value):.2g}"
        reasons = [
            f"{standing}.",
            f"{link}, which {meaning} ({p_text(test.p_value)})." if test.value > 0 else f"{link}.",
        ]
    if test.p_value < LEVEL and lead.value <= 0:
        reasons.append("But the score is no better than that average's.")
    elif test.p_value < LEVEL and not evidence.ahead:
        reasons.append(
            "But a constant forecast does at least as well: "
            f"the best scores {round(evidence.constant.value, 9):.3g}."
        )
    elif test.p_value < LEVEL and evidence.hedged and evidence.hedged.p_value >= LEVEL:
        reasons.append(
            f"But with the market hedged out, the profit could be chance ({p_text(evidence.hedged.p_value)})."
        )
    elif test.p_value < LEVEL and evidence.interval()["low"] <= evidence.constant.value:
        reasons.append("The gain may be slight, though: its 95% interval reaches down to none.")
    effect = "lead" if by_chance else "correlation"
    return [
        *reasons,
        f"This much data would show a true {effect} of {evidence.detectable:.2g} four times in five.",
    ]


def p_text(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"
