"""The honest score and its test, and what qualifies them: leaks, the seal and repeated looks."""

import pandas as pd

from backfold.audit.findings import joined
from backfold.metrics.registry import metrics_named
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.scores import ScoreRow
from backfold.report.sections import Card, Table, Tone
from backfold.report.shown_metric import ShownMetric
from backfold.report.story import Story
from backfold.stats.inference import LEVEL
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Summary

_HONEST = {
    "single": "The one to quote: on rows that the model was not trained on",
    "blind": "The one to quote: each period's candidate was chosen without that period",
    "nested": "The one to quote: each split's candidate was tuned on its training rows",
}
_SEVERITIES = ("leak", "warning", "note")


@sections.SCORES.add(10)
def honest_score(summary: Summary) -> ScoreRow:
    meaning = _HONEST[summary.headline.method]
    if say.is_by_entity(summary.scheme):
        meaning = meaning.replace("period", "entity")
    if summary.verdict == "leak_suspected":
        meaning = "Not to be trusted until the leak is ruled out"
    return ScoreRow("Honest score", meaning, summary.headline)


@sections.SCORES.add(30)
def sealed_score(summary: Summary) -> ScoreRow | None:
    if not (sealed := summary.sealed) or not sealed.opened:
        return None
    outcome = "Skill" if sealed.p_value is not None and sealed.p_value < LEVEL else "No clear skill"
    rows = (
        "No fresh test: earlier runs saw the rows"
        if summary.seal_was_seen
        else "A last test, on rows kept back"
    )
    meaning = (
        f"{rows} from {say.moment(sealed.start)}. "
        f"{outcome} against those rows' own baseline ({say.p_text(sealed.p_value)})"
    )
    return ScoreRow("Sealed period", meaning, sealed, other_rows=True)


@sections.chart("scores", "Verdict", 10, needs="a score that is defined")
def score_chart(run: SavedRun) -> Chart:
    story = Story(run.facts)
    table = pd.DataFrame([vars(row) | row.score.model_dump() for row in story.scores])
    traces = []
    for selection_biased, rows in table.groupby("selection_biased"):
        name, colour = ("Selection-biased", kit.AMBER) if selection_biased else ("Fair", kit.BLUE)
        trace = kit.dots(name, kit.numbers(rows["value"]), rows.index, colour, 10)
        tip = kit.hover("%{x:.4g}<br>%{hovertext}", rows["meaning"])
        traces.append(trace | {"error_x": kit.error_bars(rows, colour)} | tip)
    if story.baseline is not None:
        beside = [at + side for at in table.index[~table["other_rows"]] for side in (-0.5, 0.5, float("nan"))]
        traces.append(kit.line("Baseline", [story.baseline] * len(beside), beside, kit.GREY, 1, "dash"))
    panel = kit.panel(
        traces, kit.axis(ShownMetric(run.facts.metric).axis_title), kit.named_axis(list(table["label"])), 260
    )
    return Chart("The honest score, beside the selection-biased ones", "Bars are 95% intervals.", [panel])


@sections.CARDS.add(30)
def audit_card(summary: Summary) -> Card:
    grades: dict[str, tuple[str, Tone]] = {"leak": ("suspected leak", "bad"), "warning": ("warning", "warn")}
    for severity, (noun, tone) in grades.items():
        if found := [finding for finding in summary.audit if finding.severity == severity]:
            names = list(dict.fromkeys(say.clipped(name, 40) for one in found for name in one.features))
            detail = f"In {joined(names)}" if names else "In the data or the splits"
            return Card("Leak audit", say.counted(len(found), noun), detail, tone)
    features = say.counted(len(summary.data.features), "feature")
    detail = f"{features} examined for knowledge of the future"
    if summary.audit:
        detail += f"; the report has {say.counted(len(summary.audit), 'lesser finding')}"
    return Card("Leak audit", "No leak found", detail, "good")


@sections.table("audit", "Features", 20)
def audit_table(run: SavedRun) -> Table | None:
    if not (findings := sorted(run.facts.audit, key=lambda finding: _SEVERITIES.index(finding.severity))):
        return None
    rows = [[say.capital(finding.severity), finding.text] for finding in findings]
    reading = "A suspected leak overrides the verdict. The audit cannot prove that there is none."
    return Table(
        "Leak audit", reading, ["Grade", "Finding"], rows, row_styles=[one.severity for one in findings]
    )


@sections.CARDS.add(50)
def sealed_card(summary: Summary) -> Card | None:
    if not (sealed := summary.sealed):
        return None
    if summary.history and (looks := summary.history.sealed_looks) > sealed.opened:
        return Card(
            "Sealed period", f"Opened {say.counted(looks, 'time')}", "It is no longer a fresh test", "warn"
        )
    if summary.history and (looks := summary.history.unsealed_looks):
        detail = "These rows were used before they were sealed, so they are no fresh test"
        return Card("Sealed period", f"Seen by {say.counted(looks, 'earlier run')}", detail, "warn")
    if sealed.opened:
        return None
    return Card(
        "Sealed period", "Not opened", f"Rows from {say.moment(sealed.start)} are kept back for a last test"
    )


@sections.CARDS.add(70)
def looks_card(summary: Summary) -> Card | None:
    if not summary.history or summary.history.looks < 2:
        return None
    allowed = "allows for them" if summary.multiple_testing else "counts only this run's"
    detail = f"{say.counted(summary.trials, 'candidate')} tried in all; the verdict {allowed}"
    tone: Tone = "warn" if summary.trials > summary.selectable else "neutral"
    return Card("Looks at this data", f"{summary.history.looks:,} runs", detail, tone)


@sections.METHOD.add(40)
def sealed_method(run: SavedRun) -> str | None:
    if not (sealed := run.facts.sealed):
        return None
    use = "used only to test the selected candidate" if sealed.opened else "not used"
    seen = " Earlier runs had used them." * run.facts.seal_was_seen
    return f"Rows from {say.moment(sealed.start)} were sealed, and {use}.{seen}"


@sections.METHOD.add(60)
def inference_method(run: SavedRun) -> str:
    headline = run.facts.headline
    if headline.low is None:
        return "The test rows were too few for an interval or a test."
    variance = "equal-weighted cosine estimate of the long-run variance of the periods' contributions"
    if say.is_by_entity(run.facts.scheme):
        variance = "variance between the contributions of whole entities"
    interval = (
        f"The score's 95% interval uses the {variance}, "
        f"with Student's t on {headline.degrees} degrees of freedom"
    )
    if not say.is_forward(run.facts.scheme):
        interval += "; the variance was raised, by up to 2.5 times, since groups train each other's models"
    if headline.tested_against == "the best constant forecast":
        linked = ", and a positive correlation of forecasts and outcomes" * (
            headline.correlation_p_value is not None
        )
        return (
            f"{interval}. Skill required, by a one-sided test at the 5% level, a score above that of the "
            f"constant forecast that does best on the test rows{linked}."
        )
    if headline.tested_against == "chance":
        # Of the user's own metrics, only those of net returns are tested against chance.
        hedges = all(metric.hedged for metric in metrics_named(run.facts.metric))
        hedged = ", both as traded and with the market hedged out" if hedges else ""
        return f"{interval}. Skill required a score above chance in a one-sided test at the 5% level{hedged}."
    return (
        f"{interval}. Skill required a positive correlation of forecasts and outcomes in a one-sided test at "
        "the 5% level, and a score above those of the training rows' average and the best constant forecast."
    )
