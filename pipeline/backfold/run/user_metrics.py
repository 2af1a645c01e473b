"""What a summary says of the user's own metrics."""

from functools import partial
from typing import Any

import numpy as np

from backfold.metrics.scorer import Scorer
from backfold.stats.scoreboard import Scoreboard


def user_metric_facts(scorer: Scorer) -> dict[str, Any]:
    facts = []
    for own in scorer.functions:
        function = own.function.func if isinstance(own.function, partial) else own.function
        keys = ("name", "greater_is_better", "total", "response_method", "columns")
        facts.append(
            {key: getattr(own, key) for key in keys}
            | {"function": getattr(function, "__name__", type(function).__name__)}
            | ({"pos_label": own.classes[own.positive]} if scorer.table.task == "binary" else {})  # type: ignore[index]
        )
    return {"own_metrics": facts} if facts else {}


def undefined_notes(scorer: Scorer, board: Scoreboard) -> list[str]:
    """A mean leaves out the splits that have no score, which can favour a candidate."""
    scored = board.fitted.copy()
    for cell in board.failures:
        scored[cell] = False
    counts = {
        one.name: np.isnan(board.scores[scored, board.metrics.index(one.name)]).sum()
        for one in scorer.functions
    }
    return [
        f"The metric {name} has no score in {count:,} of {scored.sum():,} fits, where it raised a "
        "ValueError or an ArithmeticError, or returned NaN or infinity. "
        "A candidate's mean leaves those splits out."
        for name, count in counts.items()
        if count
    ]
