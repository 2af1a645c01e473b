"""Sets up CatBoost's estimators, whose `get_params` gives copies, and only of the parameters that are set."""

from copy import deepcopy
from inspect import signature
from typing import Any, Self

import numpy as np

from backfold.errors import InputError, suggest
from backfold.study.estimators import is_a, parts

# The first of a group is set, unless the user has set any of it.
_SEEDS = ("random_seed", "random_state")
_LOGGING = ("silent", "verbose", "verbose_eval", "logging_level")
_FILES = ("allow_writing_files", "train_dir", "save_snapshot")


class UncopiedDict(dict):
    """Like a tuple, it is its own deep copy."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def clonable(estimator: Any) -> Any:
    """The estimator, or a copy in which CatBoost's parameters are their own copies, as `clone` demands."""
    if not _catboosts(estimator):
        return estimator
    estimator = deepcopy(estimator)
    for booster in _catboosts(estimator):
        params, kind = booster.get_params(), type(booster)
        # Its `set_params` takes any name.
        for name in params:
            if not can_set(booster, name):
                hint = suggest(name, signature(kind).parameters)
                raise InputError(f"{kind.__name__} has no parameter {name!r}. {hint}")
        booster.set_params(**{name: _uncopied(value) for name, value in params.items()})
    return estimator


def complete_catboost(booster: Any, seed: int) -> None:
    """Unless it says otherwise, it takes the study's seed, prints nothing and writes no files."""
    given = {name for name, value in booster.get_params().items() if value is not None}
    for names, value in ((_SEEDS, seed), (_LOGGING, True), (_FILES, False)):
        if given.isdisjoint(names) and can_set(booster, names[0]):
            booster.set_params(**{names[0]: value})


def with_catboost_set_up(estimator: Any) -> Any:
    """For use outside a study. The seed is CatBoost's own default."""
    estimator = clonable(estimator)
    for booster in _catboosts(estimator):
        complete_catboost(booster, 0)
    return estimator


def can_set(booster: Any, name: str) -> bool:
    """Not in a frozen model, nor where a subclass could then not be cloned."""
    known = signature(type(booster)).parameters
    takes_any = any(one.kind == one.VAR_KEYWORD for one in known.values())
    return not booster.is_fitted() and (takes_any or name in known)


def _catboosts(estimator: Any) -> list[Any]:
    return [part for part in parts(estimator) if is_a(part, "CatBoost") and not part.is_fitted()]


def _uncopied(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_uncopied, value))
    return UncopiedDict(value) if isinstance(value, dict) else value
