"""Finds entities that share a clock, which holding out whole entities does not keep apart."""

import numpy as np

from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding
from backfold.data.arrays import stable_order
from backfold.data.table import Table

_MOST_ROWS, _LEAST_CORRELATION, _LEAST_Z = 500_000, 0.02, 5
_FIX = (
    "Under by_entity, a model learns from other entities what happened at a test row's own time, and the "
    "interval takes the entities to be independent. Use a scheme over time, with `split.unseen` for new ones."
)


def shared_clock(table: Table, cleared: bool) -> list[Finding]:
    """Plain numbers may be ages, and entities of one age may be alike for good reason. Dates may not."""
    timeline = table.timeline
    correlation, z = _common_shocks(table)
    if z > _LEAST_Z and correlation > _LEAST_CORRELATION:
        text = (
            f"The entities' targets jump together at the same times (correlation {correlation:.2f}). {_FIX}"
        )
        if timeline.clock.dated and not cleared:
            advice = "If the dates are not a real calendar, list the target in `data.cleared`."
            return [Finding("shared_clock", "leak", f"{text} {advice}")]
        return [Finding("shared_clock", "warning", text)]
    if timeline.clock.dated and not cleared and _overlap_in_time(table):
        text = f"The entities were observed over the same dates, so slow changes may reach them all. {_FIX}"
        return [Finding("shared_clock", "warning", text)]
    return []


def own_times(excerpt: Excerpt) -> set[str]:
    """The features that equal the row's time. An age is known, though the life left falls with it."""
    table = excerpt.table
    same = (excerpt.numbers == table.timeline.time[excerpt.index, None]).all(axis=0)
    return {table.features.numeric_names[column] for column in np.flatnonzero(same)}


def _common_shocks(table: Table) -> tuple[float, float]:
    """The correlation between entities at one time, and its z. Second differences remove smooth ageing."""
    timeline, target = table.timeline.take(slice(_MOST_ROWS)), table.target[:_MOST_ROWS]
    assert timeline.entity is not None
    values = target if table.classes is None else 1.0 * (target == np.bincount(target).argmax())
    visits = np.unique(timeline.step * len(timeline.entities) + timeline.entity, return_index=True)[1]
    order = visits[stable_order(timeline.entity[visits])]
    inside = timeline.entity[order][2:] == timeline.entity[order][:-2]
    moves, step = np.diff(values[order], 2)[inside], timeline.step[order][2:][inside]
    # Signs, so that neither an outlier nor an entity's scale decides.
    signs = np.sign(moves) * (np.abs(moves) > 1e-6 * np.abs(values).max())
    if not signs.any():
        return 0, 0
    signs -= signs.mean()
    sums, squares, fourths, counts = (np.bincount(step, signs**power) for power in (1, 2, 4, 0))
    products, pairs = (sums**2 - squares).sum(), ((counts - 1) * squares).sum()
    # Doubled, since neighbouring differences share their values.
    variance = 4 * (squares**2 - fourths).sum()
    return (products / pairs, products / np.sqrt(variance)) if variance > 0 else (0, 0)


def _overlap_in_time(table: Table) -> bool:
    """Whether the rows change entity far more often than they would with one entity after another."""
    timeline = table.timeline
    return bool(np.count_nonzero(np.diff(np.asarray(timeline.entity))) > 4 * len(timeline.entities))
