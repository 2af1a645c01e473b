"""The one interface of the fast paths."""

from collections.abc import Collection, Hashable, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np

from backfold.data.table import Table
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.traits import LIBRARIES
from backfold.private_apis import is_valid


class Declined(Exception):
    """A fast path knows this kind of model, but could not give clone-and-fit's answer. The text says why."""


class FastPath(Protocol):
    name: str
    """Shown by `plan`."""
    reason: str
    """What it shares, in a few words."""
    exact: bool
    """Whether it fits the very model that clone-and-fit does, so that stored fits serve for both."""

    def family(self, spec: PipelineSpec, table: Table) -> Hashable | None:
        """Equal for pipeline specs that it fits together; None for a kind of model that it does not know.

        It may raise Declined.
        """

    def forecasts(self, specs: Sequence[PipelineSpec], fold_data: FoldData) -> Sequence[np.ndarray | str]:
        """(fields, test rows) for each of some members of one family, or why it needs clone-and-fit.

        If it raises, all get clone-and-fit. A member's answer must not depend on which others are there.
        """


def unknown_parameter(model: Any, name: str) -> Declined:
    return Declined(f"`{name}` is set, and only {type(model).__name__} itself can follow it")


def _subclass(kind: type) -> Declined:
    return Declined(f"{kind.__name__} is a subclass, which may fit in its own way")


def is_exactly(model: Any, *kinds: type) -> bool:
    """Declines a subclass, but for scikit-learn's own, which are models of another kind."""
    kind = type(model)
    if kind not in kinds and isinstance(model, kinds) and not kind.__module__.startswith("sklearn."):
        raise _subclass(kind)
    return kind in kinds


def check_not_subclass(model: Any, names: Collection[str]) -> None:
    """For an instance of the classes so named, which spares importing their library."""
    kind = type(model)
    if kind.__name__ not in names or not kind.__module__.startswith(LIBRARIES):
        raise _subclass(kind)


def check_params(model: Any, understood: Collection[str]) -> None:
    """Declines invalid parameters, and any that is set but not understood, such as a later version's."""
    kind: type = type(model)
    for name, default in _defaults(kind).items():
        value = getattr(model, name)
        if name not in understood and not (np.ndim(value) == 0 and value == default):
            raise unknown_parameter(model, name)
    check_valid(model)


def check_valid(model: Any) -> None:
    if not is_valid(model):
        raise Declined(f"a parameter of {type(model).__name__} is invalid")


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return kind().get_params(deep=False)
