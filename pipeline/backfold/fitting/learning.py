"""Tells from its source whether an estimator learns nothing from its training rows. In doubt, it learns."""

import ast
import inspect
import re
import textwrap
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_array, check_consistent_length, check_X_y, validate_data

from backfold.fitting.traits import LIBRARIES, classifies, needs_guard
from backfold.study.estimators import steps_of
from backfold.study.unfitted import UnfittedModel

_VALIDATORS = (check_array, check_classification_targets, check_consistent_length, check_X_y, validate_data)
# Through these, code can read an argument without naming it.
_INTROSPECTION = {"locals", "vars", "eval", "exec", "f_locals", "_getframe", "currentframe", "stack"}
_DESCRIBES_COLUMNS = re.compile(
    r"\w+\.shape\[1\]|(?:(?:len|list|tuple|np\.array|np\.asarray)\()?\w+\.columns"
    r"(?:\.to_numpy\(\)|\.tolist\(\)|\.values)?(?:, dtype=object)?\)?"
)


def learns(estimator: Any) -> bool:
    """False only where no step's `fit` can carry anything of the rows into its predictions."""
    return not isinstance(estimator, UnfittedModel) and any(map(_step_learns, steps_of(estimator)))


def _step_learns(step: Any) -> bool:
    kind = type(step)
    if kind is FunctionTransformer:
        return False
    fit = inspect.getattr_static(step, "fit", None)
    if kind.__module__.startswith(LIBRARIES) or not isinstance(fit, FunctionType):
        return True
    # scikit-learn wraps a transformer's methods, to set the type of their output.
    together = inspect.unwrap(getattr(kind, "fit_transform", TransformerMixin.fit_transform))
    if together is not inspect.unwrap(TransformerMixin.fit_transform):
        return True
    return _reads_rows(fit, classifies(step)) or needs_guard(step, 2**62)


@lru_cache(maxsize=64)
def _reads_rows(fit: FunctionType, is_classifier: bool) -> bool:
    code = fit.__code__
    count = code.co_argcount + code.co_kwonlyargcount
    count += bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
    if not code.co_argcount or _INTROSPECTION & set(code.co_names):
        return True
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(code))).body
    except (OSError, SyntaxError, ValueError):
        return True
    spelt = _names(definition) | {one.attr for one in ast.walk(definition) if isinstance(one, ast.Attribute)}
    # The file may have been edited since it was imported.
    if (
        not isinstance(definition, ast.FunctionDef)
        or not spelt >= set(code.co_names)
        or spelt & _INTROSPECTION
    ):
        return True
    data = set(code.co_varnames[1:count])
    for statement in definition.body:
        if not _names(statement) & data or isinstance(statement, ast.Delete):
            continue
        if not isinstance(statement, ast.Assign | ast.Expr):
            return True
        value, targets = statement.value, getattr(statement, "targets", [])
        stored = [one for target in targets for one in getattr(target, "elts", [target])]
        if _calls(value, fit, data, _VALIDATORS) and all(isinstance(one, ast.Name) for one in stored):
            names = {one.id for one in stored}
            data |= names
            if not names <= set(code.co_varnames):
                return True
        elif not _DESCRIBES_COLUMNS.fullmatch(ast.unparse(value)):
            as_classes = is_classifier and [getattr(one, "attr", None) for one in targets] == ["classes_"]
            if not (as_classes and _calls(value, fit, data, (np.unique, unique_labels), keywords=False)):
                return True
    return False


def _names(node: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name)}


def _calls(
    call: ast.expr, fit: FunctionType, data: set[str], functions: tuple[Any, ...], keywords: bool = True
) -> bool:
    """Whether it calls one of `functions`, and hands on the `data` as it is."""
    if not isinstance(call, ast.Call) or (call.keywords and not keywords):
        return False
    first, *rest = ast.unparse(call.func).split(".")
    called = None if first in fit.__code__.co_varnames else fit.__globals__.get(first)
    for name in rest:
        called = getattr(called, name, None) if inspect.ismodule(called) else None
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    plain = all(isinstance(one, ast.Name) or not _names(one) & data for one in arguments)
    return plain and any(called is function for function in functions)
