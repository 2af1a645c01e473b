"""The shuffled check: the score that ignoring time order would give."""

from backfold.checks.shuffled import ShuffledFacts
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.scores import ScoreRow
from backfold.store.summary import Score, Summary


@sections.SCORES.add(50)
def shuffled_score(summary: Summary) -> ScoreRow | None:
    if not (found := summary.check("shuffled", ShuffledFacts)):
        return None
    meaning = (
        f"Leaks: the winner, with {'entities' if say.is_by_entity(summary.scheme) else 'time order'} ignored"
    )
    return ScoreRow("Shuffled k-fold", meaning, Score(value=found.value), selection_biased=True)
