"""The checks that read the table's columns, and which studies each applies to."""

from collections.abc import Callable, Collection, Iterator

from backfold.audit.breaks import broken_prices
from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding
from backfold.audit.group_statistics import group_statistics, leave_one_out_means
from backfold.audit.interpolation import interpolated_features, interpolated_inputs, interpolated_labels
from backfold.audit.label_ends import early_outcomes, immature_labels
from backfold.audit.later_values import later_values
from backfold.audit.long_labels import long_labels
from backfold.audit.overwritten import overwritten
from backfold.audit.prices import find_market, known_moves, untradable_price
from backfold.audit.recorded_afterwards import recorded_afterwards
from backfold.audit.target_leakage import target_leakage
from backfold.splits.folds import Folds
from backfold.study.spec import StudySpec
from backfold.sweep.plan import Inputs


def leaking_features(excerpt: Excerpt, inputs: Inputs, cleared: Collection[str]) -> list[Finding]:
    """A feature is named by the first check that finds it to leak."""
    stretch, market = excerpt.stretch, find_market(excerpt.stretch, inputs.study.data.label)
    price = market.price if market else None
    checks: list[Callable[[set[str]], list[Finding]]] = [
        lambda skipped: target_leakage(excerpt, skipped),
        lambda skipped: later_values(stretch, price, skipped),
        lambda skipped: group_statistics(excerpt, skipped),
        lambda skipped: leave_one_out_means(excerpt, skipped),
        lambda skipped: interpolated_inputs(excerpt.table, inputs.sample, skipped),
        lambda skipped: interpolated_features(stretch, skipped),
        lambda skipped: overwritten(stretch, skipped),
        lambda skipped: recorded_afterwards(excerpt, skipped),
        lambda skipped: known_moves(stretch, price, skipped),
    ]
    findings: list[Finding] = []
    for check in checks:
        named = (name for one in findings if one.severity == "leak" for name in one.features)
        findings += check({*cleared, *named})
    return findings


def faulty_labels(excerpt: Excerpt, study: StudySpec, folds: Folds, unlagged: bool) -> Iterator[Finding]:
    """Faults of the labels, and of the prices that stand in for them where a trade has no lag."""
    data, trading = study.data, study.trading
    yield from immature_labels(excerpt.table)
    yield from broken_prices(excerpt.table, data.horizon)
    if data.label_end and not folds.scheme.by_entity:
        yield from early_outcomes(excerpt, folds)
    if data.target not in data.cleared:
        yield from interpolated_labels(excerpt.stretch)
        # A label that backfold made has the right end by construction.
        if not data.label:
            market = find_market(excerpt.stretch, None)
            yield from long_labels(excerpt, market.steps if market else None)
    if trading and unlagged and trading.price not in data.cleared:
        yield from untradable_price(excerpt.stretch, trading.price)
