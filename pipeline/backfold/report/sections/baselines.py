"""What the model was held against."""

from backfold.audit.findings import joined
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.sections import Cell, Table
from backfold.store.run_folder import SavedRun
from backfold.store.summary import BaselineFacts, Score

_WHY_NOT = {
    "weak": "No: not clearly better than a constant",
    "not_at_hand": "No: the model has no past labels either",
}


@sections.table("baselines", "Time", 5)
def baseline_table(run: SavedRun) -> Table | None:
    if len(baselines := run.facts.baselines) < 2:
        return None
    reading = (
        "Skill needs a lead over every baseline that counts. One that repeats past labels is compared "
        "on the rows that have an earlier label. To make one count, name it among the study's baselines."
    )
    columns = ["Baseline", "Counts", "Rows", "Its score", "The model's", "Lead", "95% interval"]
    return Table("Baselines", reading, columns, [_row(one) for one in baselines], numeric=range(2, 7))


@sections.METHOD.add(65)
def baseline_method(run: SavedRun) -> str | None:
    if not (counted := [one.label for one in run.facts.baselines if one.counts and one.key != "constant"]):
        return None
    return f"It also required a lead over {joined(counted, 8)}, in paired two-sided tests at the 5% level."


def _row(baseline: BaselineFacts) -> list[Cell | str]:
    lead = Score(value=baseline.lead, low=baseline.low, high=baseline.high)
    places = say.places_for(lead)
    shown = [say.number(value, places) for value in (baseline.value, baseline.score, baseline.lead)]
    return [
        say.capital(baseline.label),
        _WHY_NOT[baseline.why_not] if baseline.why_not else "Yes",
        f"{baseline.rows:,}",
        *(shown if baseline.counts else [shown[0], "", ""]),
        say.interval(lead, places),
    ]
