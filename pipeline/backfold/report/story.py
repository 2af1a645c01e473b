"""What a run found, in the words that the page, the terminal and the Markdown all use."""

from dataclasses import dataclass
from typing import Any, Literal

from backfold.audit.findings import joined
from backfold.report import wording as say

Summary = dict[str, Any]
Tone = Literal["good", "bad", "warn", "plain"]

_VERDICTS: dict[str, tuple[str, Tone]] = {
    "skill": ("The model shows skill", "good"),
    "no_evidence": ("No evidence of skill", "plain"),
    "leak_suspected": ("A leak is suspected", "bad"),
}
_HONEST = {
    "single": "Out of sample, with no choice of candidate to flatter it",
    "blind": "Each period's candidate was chosen without that period",
    "nested": "Each split's candidate was tuned on its training rows",
}


@dataclass(frozen=True)
class Score:
    label: str
    meaning: str
    value: float | None
    low: float | None
    high: float | None
    shown: str
    shown_interval: str
    selection_biased: bool


@dataclass(frozen=True)
class Flag:
    label: str
    state: str
    detail: str
    tone: Tone


@dataclass(frozen=True)
class Story:
    name: str
    verdict: str
    tone: Tone
    scope: str
    reasons: list[str]
    metric: str
    scores: list[Score]
    """The honest one is first."""
    baseline: float | None
    baseline_text: str
    flags: list[Flag]
    notes: list[str]


def tell(summary: Summary) -> Story:
    verdict, tone = _VERDICTS[summary["verdict"]]
    headline, metric = summary["headline"], say.metric_name(summary["metric"])
    places, baseline = say.places_for(headline), headline.get("baseline")
    # Rounding leaves the R² of the mean a hair off 0.
    if baseline is not None and summary["metric"] == "r2":
        baseline = round(baseline, 9)
    flags = (flag(summary) for flag in (_selected, _decay, _audit, _trading, _sealed, _failures, _looks))
    warnings = [finding["text"] for finding in summary["audit"] if finding["severity"] == "warning"]
    return Story(
        name=summary["name"],
        verdict=verdict,
        tone=tone,
        scope=scope_of(summary, summary["study"]["split"]["scheme"]),
        reasons=[_with_metric_named(reason, summary["metric"]) for reason in summary["reasons"]],
        metric=metric,
        scores=_scores(summary, places),
        baseline=baseline,
        baseline_text="" if baseline is None else _about_baseline(summary, baseline, places),
        flags=[flag for flag in flags if flag],
        notes=[
            *warnings,
            *_unscored(headline, metric),
            *summary.get("history", {}).get("changes", []),
            *summary["notes"],
        ],
    )


def _unscored(headline: Summary, metric: str) -> list[str]:
    if not (count := headline.get("unscored_periods")):
        return []
    return [
        f"{count:,} of {say.counted(headline['periods'], 'period')} had no score: {metric} is undefined "
        "there, as it can be where the outcomes or the forecasts do not vary. Their rows still count in the "
        "scores above."
    ]


def _with_metric_named(reason: str, metric: str) -> str:
    name = say.metric_name(metric)
    if reason.startswith(f"{metric} is "):
        return say.capital(name) + reason.removeprefix(metric)
    return reason.replace(f", {metric} is ", f", {name} is ")


def scope_of(summary: Summary, scheme: str) -> str:
    data = summary["data"]
    entities = f" of {data['entities']:,} entities" if data["entities"] > 1 else ""
    paths = f", {summary['paths']:,} paths" if summary["paths"] > 1 else ""
    return (
        f"{say.counted(data['labelled'], 'labelled row')}{entities} "
        f"from {say.moment(data['start'])} to {say.moment(data['end'])}. "
        f"{say.capital(say.SCHEMES[scheme])}: {say.counted(summary['splits'], 'split')}{paths}, "
        f"{say.counted(summary['candidates'], 'candidate')}."
    )


def score_of(
    label: str, meaning: str, found: Any, places: int | None, selection_biased: bool = False
) -> Score:
    value, low, high = (
        found.get(key) if say.known(found.get(key)) else None for key in ("value", "low", "high")
    )
    return Score(
        label,
        meaning,
        value,
        low,
        high,
        say.number(value, places),
        say.interval(found, places),
        selection_biased,
    )


def _about_baseline(summary: Summary, baseline: float, places: int | None) -> str:
    headline = summary["headline"]
    rival = (
        "A forecast with no skill" if headline["tested_against"] == "chance" else "The best constant forecast"
    )
    # With no decimals, a small baseline beside a wide interval would read as exactly 0.
    shown = f"{baseline:zg}" if baseline in (0, 0.5) else say.number(baseline, places or None)
    return f"{rival} scores {shown}."


def _scores(summary: Summary, places: int | None) -> list[Score]:
    headline, sealed = summary["headline"], summary.get("sealed", {})
    leaky = summary["verdict"] == "leak_suspected"
    meaning = "Not to be trusted until the leak is ruled out" if leaky else _HONEST[headline["method"]]
    scores = [score_of("Honest score", meaning, headline, places)]
    if forward := summary.get("walk_forward"):
        meaning = "Trained on the past only"
        if say.known(same := forward.get("headline_on_same_rows")):
            rows = f"rows from {say.moment(forward['start'])}"
            meaning += f"; {rows}, where the honest score is {say.number(same, places)}"
        scores.append(score_of("Walk-forward", meaning, forward, places))
    if sealed.get("opened"):
        scores.append(
            score_of(
                "Sealed period",
                f"The winner, on rows from {say.moment(sealed['start'])} ({say.p_value(sealed['p_value'])})",
                sealed,
                places,
            )
        )
    if headline["method"] != "single" and summary["candidates"] > 1:
        meaning = "Flattered: chosen on the rows that score it"
        scores.append(score_of("Naive winner", meaning, summary["winner"], places, selection_biased=True))
    if shuffled := summary.get("shuffled"):
        meaning = "Leaks: the winner, with time order ignored"
        scores.append(score_of("Shuffled k-fold", meaning, shuffled, places, selection_biased=True))
    return scores


def _selected(summary: Summary) -> Flag:
    winner, ties, count = summary["winner"], len(summary["ties"]), summary["candidates"]
    detail = f"The best of {count:,}" if count > 1 else "The only candidate"
    if ties:
        detail += f"; {say.counted(ties, 'other')} cannot be told from it"
    return Flag(
        "Selected", say.clipped(say.candidate_name(winner["model"], winner["params"]), 120), detail, "plain"
    )


def _decay(summary: Summary) -> Flag:
    test = summary["decay_test"]
    if summary["decay"] is None:
        return Flag("Decay", "Cannot tell", "Too little data to test for it", "plain")
    if not summary["decay"]:
        skilled = summary["verdict"] == "skill"
        return Flag("Decay", "None found", "No clear slide, and no late drop", "good" if skilled else "plain")
    shape = "A steady slide" if test["shape"] == "slide" else "A drop in the latest period"
    return Flag("Decay", "Found", f"{shape} ({say.p_value(test['p_value'])})", "bad")


def _audit(summary: Summary) -> Flag:
    grades: tuple[tuple[str, str, Tone], ...] = (
        ("leak", "suspected leak", "bad"),
        ("warning", "warning", "warn"),
    )
    for severity, noun, tone in grades:
        if found := [finding for finding in summary["audit"] if finding["severity"] == severity]:
            names = list(dict.fromkeys(say.clipped(name, 40) for one in found for name in one["features"]))
            detail = f"In {joined(names)}" if names else "In the data or the splits"
            return Flag("Leak audit", say.counted(len(found), noun), detail, tone)
    features = say.counted(len(summary["data"]["features"]), "feature")
    return Flag("Leak audit", "Nothing found", f"{features} examined", "good")


def _trading(summary: Summary) -> Flag | None:
    if not (trading := summary.get("trading")):
        return None
    honest = trading["headline"]
    places = say.places_for(honest)
    unit = "Annual" if trading["periods_per_year"] else "Per step"
    detail = f"{unit}, after costs of {trading['cost_bps']:g} bp"
    if bounds := say.interval(honest, places):
        detail += f"; 95% interval {bounds}"
    if say.known(shuffled := summary.get("shuffled", {}).get("sharpe")):
        detail += f"; shuffled {say.number(shuffled, places)}"
    return Flag("Trading", f"Sharpe {say.number(honest['value'], places)}", detail, "plain")


def _sealed(summary: Summary) -> Flag | None:
    if not (sealed := summary.get("sealed")):
        return None
    looks = summary.get("history", {}).get("sealed_looks", 0)
    if looks > sealed["opened"]:
        return Flag(
            "Sealed period", f"Opened {say.counted(looks, 'time')}", "It is no longer a fresh test", "warn"
        )
    if sealed["opened"]:
        return None
    return Flag(
        "Sealed period", "Not opened", f"Rows from {say.moment(sealed['start'])} took no part", "plain"
    )


def _failures(summary: Summary) -> Flag | None:
    fits = summary["fits"]
    if not fits["failed"]:
        return None
    state = f"{fits['failed']:,} of {fits['requested']:,}"
    return Flag("Failed fits", state, "Their candidates could not be selected", "warn")


def _looks(summary: Summary) -> Flag | None:
    looks = summary.get("history", {}).get("looks", 1)
    if looks < 2:
        return None
    detail = f"{say.counted(summary['trials'], 'candidate')} tried in all; the verdict counts only this run's"
    return Flag(
        "Looks at this data",
        f"{looks:,} runs",
        detail,
        "warn" if summary["trials"] > summary["candidates"] else "plain",
    )
