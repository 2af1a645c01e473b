"""What a run found, in the words that the page, the terminal and the Markdown all use."""

from dataclasses import replace

from backfold.metrics.registry import metrics_named
from backfold.report import wording as say
from backfold.report.sections import CARDS, SCORES, Tone
from backfold.stats.inference import LEVEL
from backfold.store.summary import DataFacts, Summary

_VERDICTS: dict[str, tuple[str, Tone]] = {
    "skill": ("The model shows skill", "good"),
    "no_evidence": ("No evidence of skill", "neutral"),
    "leak_suspected": ("A leak is suspected", "bad"),
}


class Story:
    def __init__(self, summary: Summary) -> None:
        places = say.places_for(summary.headline)
        self.name, self.reasons = summary.name, summary.reasons
        self.verdict, self.tone = _title(summary), _VERDICTS[summary.verdict][1]
        self.scope = scope_of(summary.data, summary.scheme, summary.splits, summary.paths, summary.candidates)
        self.metric = say.metric_label(summary.metric)
        self.scores = [replace(row, places=places) for row in SCORES.collect(summary)]
        """The honest one is first."""
        self.baseline = baseline_of(summary)
        self.baseline_text = _about_baseline(summary, places)
        self.cards = CARDS.collect(summary)
        self.notes = _notes(summary)


def _title(summary: Summary) -> str:
    title, baseline = _VERDICTS[summary.verdict][0], summary.baseline
    if baseline is None or baseline.lead is None or summary.verdict == "leak_suspected":
        return title
    # The model may beat the strongest baseline, and fail against one whose errors differ more from its own.
    unbeaten = [one for one in summary.baselines if one.lead is not None and (one.p_value or 0) >= LEVEL]
    if unbeaten and (baseline := unbeaten[0]).key != "constant":
        return f"{'Not clearly' if (baseline.lead or 0) > 0 else 'No'} better than {baseline.label}"
    traded = baseline.key == "constant" and _is_of_returns(summary)
    return f"{title} against {'not trading' if traded else baseline.label}"


def _is_of_returns(summary: Summary) -> bool:
    own = {one.name: one.response_method == "net_returns" for one in summary.own_metrics}
    return own.get(summary.metric) or any(one.needs_trading for one in metrics_named(summary.metric))


def scope_of(data: DataFacts, scheme: str, splits: int, paths: int, candidates: int) -> str:
    entities = f" of {data.entities:,} entities" * (data.entities > 1)
    return (
        f"{say.counted(data.labelled, 'labelled row')}{entities} from {say.period(data.start, data.end)}. "
        f"{say.capital(say.scheme_title(scheme))}: {say.counted(splits, 'split')}"
        f"{f', {paths:,} paths' * (paths > 1)}, {say.counted(candidates, 'candidate')}."
    )


def baseline_of(summary: Summary) -> float | None:
    if summary.naive_baseline:
        return summary.naive_baseline.value
    baseline = summary.headline.baseline
    # Rounding leaves the R² of the mean a hair off 0.
    return round(baseline, 9) if baseline is not None and summary.metric == "r2" else baseline


def _about_baseline(summary: Summary, places: int | None) -> str:
    if (baseline := baseline_of(summary)) is None:
        return ""
    if naive := summary.naive_baseline:
        return f"The strongest baseline, {naive.label}, scores {say.number(baseline, places or None)}."
    chance = summary.headline.tested_against == "chance"
    # With no decimals, a small baseline beside a wide interval would read as exactly 0.
    shown = f"{baseline:zg}" if baseline in (0, 0.5) else say.number(baseline, places or None)
    return f"{'A forecast with no skill' if chance else 'The best constant forecast'} scores {shown}."


def _notes(summary: Summary) -> list[str]:
    notes = [finding.text for finding in summary.audit if finding.severity == "warning"]
    if count := summary.headline.unscored_periods:
        notes.append(
            f"{count:,} of {say.counted(summary.headline.periods, 'period')} had no score: "
            f"{say.metric_label(summary.metric)} is undefined there, as it can be where the outcomes or the "
            "forecasts do not vary. Each score above pools the rows of the periods that it covers."
        )
    return notes + (summary.history.changes if summary.history else []) + summary.notes
