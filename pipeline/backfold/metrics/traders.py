"""Makes a trader for each candidate's trading rules."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.splits.folds import Folds
from backfold.study.axes import with_settings
from backfold.study.candidates import Candidate
from backfold.study.spec import StudySpec
from backfold.trading.simulation import Trader, make_trader


def make_traders(
    study: StudySpec, table: Table, folds: Folds, sealed_from: Any, candidates: Sequence[Candidate]
) -> tuple[Trader, ...]:
    """By candidate, and none without `trading`. Candidates with equal rules have the same one."""
    if study.trading is None:
        return ()
    # The rows after a block's last label are the exception, and no fault of the study.
    blocks = tuple(replace(block, rows=replace(block.rows, labelled=True)) for block in folds.blocks)
    by_settings: dict[Hashable, Trader] = {}
    by_rules: dict[Hashable, Trader] = {}
    shared: dict[Any, Any] = {}
    for candidate in candidates:
        if (key := _identity(own := candidate.rules)) in by_settings:
            continue
        try:
            trader = replace(make_trader(with_settings(study, own), table, sealed_from), shared=shared)
            by_settings[key] = by_rules.setdefault(_identity(dict(trader.rules)), trader)
            by_settings[key].check_trades_close(replace(folds, blocks=blocks))
        except InputError as error:
            if not own:
                raise
            raise InputError(f"models.{candidate.model} with {candidate.params}: {error}") from None
    return tuple(by_settings[_identity(candidate.rules)] for candidate in candidates)


def _identity(rules: dict[str, Any]) -> Hashable:
    """By text, which tells the count 1 from the share 1.0."""
    return tuple((key, id(value) if callable(value) else repr(value)) for key, value in rules.items())
