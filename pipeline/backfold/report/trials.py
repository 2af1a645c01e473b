"""The verdict's reason about all the candidates that were tried."""

from backfold.report.wording import counted, p_text
from backfold.stats.inference import LEVEL
from backfold.stats.verdict import Judgement


def about_trials(judged: Judgement) -> list[str]:
    if not (tried := judged.multiple_testing) or not tried.applies:
        return []
    if not tried.earlier_candidates and judged.headline_p_value >= LEVEL:
        return []
    p_value, runs = judged.corrected_p_value, counted(tried.earlier_runs + 1, "run")
    independent = counted(round(tried.effective), "independent test")
    outcome = "the result still stands" if p_value < LEVEL else "luck could explain the best of them"
    return [
        f"{tried.trials:,} candidates were tried on this data in {runs}, and count as about "
        f"{independent}. Allowing for them, {outcome} ({p_text(p_value)})."
    ]
