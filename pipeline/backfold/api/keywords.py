"""The keywords that the public names share: typed for editors, and spelled out for `help()`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, get_args

from numpy.typing import ArrayLike

from backfold.study.base import Section
from backfold.study.scheme import Moment
from backfold.study.spec import Check

if TYPE_CHECKING:
    from backfold.api.base_splitter import Splitter

Length = int | str | timedelta
"""A span: time steps (5), a duration ("3mo") or a share ("1%")."""
_Function = TypeVar("_Function", bound=Callable[..., Any])
Metric = str | Mapping[str, Any] | Callable[..., Any]


class SplitKeys(TypedDict, total=False):
    horizon: Length | None
    time: str | ArrayLike | None
    label_end: str | ArrayLike | None
    entity: str | ArrayLike | None
    purge: Length | None
    embargo: Length | None
    unseen: int | str | Sequence[str | int] | None
    sealed: Length | None
    inner: "Splitter | None"
    seed: int | None


class _WindowKeys(SplitKeys, total=False):
    step: Length | None
    anchor: Moment | None


class ExpandingKeys(_WindowKeys, total=False):
    train: Length | None
    test: Length | None


class RollingKeys(_WindowKeys, total=False):
    splits: int | None


class StudyKeys(TypedDict, total=False):
    entity: str | Sequence[str] | None
    label: Mapping[str, Any] | None
    label_end: str | None
    features: Sequence[str] | None
    floor: float | None
    weight: str | None
    half_life: Length | None
    universe: str | None
    cleared: Sequence[str]
    read: Mapping[str, Any]
    name: str
    split: Mapping[str, Any]
    search: Literal["grid", "race"]
    baselines: str | Sequence[str | Mapping[str, Length]]
    metrics: Metric | Sequence[Metric] | None
    segments: str | Sequence[str]
    trading: Mapping[str, Any] | None
    checks: Check | Sequence[Check]
    permutations: int
    sharing: bool
    deploy: bool
    schedule: Mapping[str, Any]
    cluster: Mapping[str, Any]
    store_limit: int | str
    seed: int


def show_keywords(*sections: type[Section]) -> Callable[[_Function], _Function]:
    """Lists the keys of `**keys: Unpack[...]` in a signature, with the defaults of `sections`, or None."""
    defaults: dict[str, Any] = {
        name: {} if isinstance(field.default, Section) else field.default
        for section in sections
        for name, field in section.model_fields.items()
    }

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        *named, keys = signature.parameters.values()
        named += [
            inspect.Parameter(name, keys.KEYWORD_ONLY, default=defaults.get(name), annotation=kind)
            for name, kind in get_args(keys.annotation)[0].__annotations__.items()
        ]
        function.__signature__ = signature.replace(parameters=named)
        return function

    return decorate
