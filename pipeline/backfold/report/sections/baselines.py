"""What the model was held against."""

from typing import Any

import pandas as pd

from backfold.audit.findings import joined
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.brief import places_of
from backfold.report.charts import kit
from backfold.report.columns import interval_places
from backfold.report.lead_interval import lead_over
from backfold.report.sections import Table
from backfold.report.shown_metric import ShownMetric
from backfold.stats.inference import LEVEL
from backfold.store.run_folder import SavedRun
from backfold.store.summary import BaselineFacts, Score

_WHY_NOT = {
    "weak": "No: not clearly better than a constant",
    "not_at_hand": "No: it uses past labels, which the model lacks",
}


@sections.table("baselines", "Time", 5)
def baseline_table(run: SavedRun) -> Table | None:
    if len(baselines := run.facts.baselines) < 2:
        return None
    metric, headline = ShownMetric(run.facts.metric), run.facts.headline
    leads = [Score(value=one.lead, low=one.low, high=one.high) for one in baselines]
    places = places_of(run.facts)
    places = interval_places(leads, [one.value for one in baselines]) if places is None else places
    reading = (
        f"Skill needs a lead over every baseline that counts. The scores are {metric.label}: "
        f"{metric.direction}."
    )
    if len({one.rows for one in baselines if one.counts}) > 1:
        reading += " The model is scored again on the rows that each baseline can forecast."
    if headline.training_baseline is not None and headline.baseline is not None:
        reading += (
            " The constant here is the training rows' average. The best constant, known only in hindsight, "
            f"scores {say.baseline_number(metric.values(headline.baseline), places)}."
        )
    if any(
        (one.p_value or 0) < LEVEL and (lead := lead_over(one)) and not lead.is_positive for one in baselines
    ):
        reading += " An interval asks for more evidence than its test, which can pass while it includes 0."
    if not all(one.counts for one in baselines):
        reading += " To make another count, name it among the study's baselines."
    columns = ["Baseline", "Counts", "Rows", "Its score", "The model's", "Lead"]
    records = [_record(one, metric) for one in baselines]
    rows = [
        [name, counts, f"{size:,}", *(say.number(one, places) if one is not None else "" for one in scores)]
        for name, counts, size, *scores, _, _ in records
    ]
    data = pd.DataFrame(records, columns=[*columns, *kit.INTERVAL.values()])
    # Each baseline has one interval: the one on the scale of its test.
    shares = [lead.words() if (lead := lead_over(one)) and lead.is_share else "" for one in baselines]
    for row, score, share in zip(rows, leads, shares, strict=True):
        row += ["" if share else say.interval(score, places), *[share] * any(shares)]
    columns.append("95% interval")
    if any(shares):
        columns.append("The model's error, 95% interval")
        reading += " Where the test is of the ratio of the two errors, the interval is in percent."
        for end, name in kit.INTERVAL.items():
            data[f"Ratio of errors, {name}"] = [getattr(one, f"ratio_{end}") for one in baselines]
    return Table("Baselines", reading, columns, rows, range(2, 7), data=data)


@sections.METHOD.add(65)
def baseline_method(run: SavedRun) -> str | None:
    if not (counted := [one.label for one in run.facts.baselines if one.counts and one.key != "constant"]):
        return None
    return f"It also required a lead over {joined(counted, 8)}, in paired two-sided tests at the 5% level."


def _record(baseline: BaselineFacts, metric: ShownMetric) -> list[Any]:
    counts = _WHY_NOT[baseline.why_not] if baseline.why_not else "Yes"
    scores = map(metric.values, (baseline.value, baseline.score))
    return [
        say.capital(baseline.label),
        counts,
        baseline.rows,
        *scores,
        baseline.lead,
        baseline.low,
        baseline.high,
    ]
