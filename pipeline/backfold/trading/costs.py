"""What trading costs."""

import numpy as np

from backfold.study.spec import Trading

Charge = tuple[np.ndarray, float]
"""(steps, entities): the amounts that are charged for; and the rate."""


def charges(rules: Trading, holding: np.ndarray, traded: np.ndarray) -> list[Charge]:
    """One for each cost rule, from the holdings after each step's trades and the sizes of those."""
    return [(traded, rules.cost_bps / 1e4)]
