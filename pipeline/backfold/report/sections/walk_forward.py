"""The walk-forward check: the score of training on the past only."""

from backfold.checks.walk_forward import WalkForwardFacts
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.brief import places_of
from backfold.report.scores import ScoreRow
from backfold.report.shown_metric import ShownMetric
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Summary


@sections.SCORES.add(20)
def walk_forward_score(summary: Summary) -> ScoreRow | None:
    if not (found := summary.check("walk_forward", WalkForwardFacts)):
        return None
    meaning = "Trained on the past only, as in real use"
    if found.headline_on_same_rows is not None:
        honest = say.number(
            ShownMetric(summary.metric).values(found.headline_on_same_rows), places_of(summary)
        )
        meaning += f"; rows from {say.moment(found.start)}, where the honest score is {honest}"
    return ScoreRow("Walk-forward", meaning, found, other_rows=found.headline_on_same_rows is not None)


@sections.METHOD.add(65)
def persistence_method(run: SavedRun) -> str | None:
    if (
        say.is_forward(run.facts.scheme)
        or say.is_by_entity(run.facts.scheme)
        or run.facts.headline.low is None
    ):
        return None
    checked = run.facts.check("walk_forward", WalkForwardFacts)
    how = "in a walk-forward test" if checked else "with the errors doubled"
    return f"If any feature drifted slowly along with the target, skill also had to show {how}."
