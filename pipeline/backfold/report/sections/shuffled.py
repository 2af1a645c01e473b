"""The shuffled check: the score that ignoring time order would give."""

from backfold.checks.shuffled import ShuffledFacts
from backfold.metrics.registry import TRADING_METRIC
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.scores import ScoreRow
from backfold.store.summary import Score, Summary


@sections.SCORES.add(50)
def shuffled_score(summary: Summary) -> ScoreRow | None:
    if not (found := summary.check("shuffled", ShuffledFacts)):
        return None
    ignored = "entities" if say.is_by_entity(summary.scheme) else "time order"
    meaning = f"Not to be quoted: what a test that ignores {ignored} would claim"
    if summary.trading and found.sharpe is not None and summary.metric != TRADING_METRIC:
        meaning += (
            f", with a Sharpe ratio of {say.number(found.sharpe, say.places_for(summary.trading.headline))}"
        )
    return ScoreRow("Shuffled k-fold", meaning, Score(value=found.value), selection_biased=True)
