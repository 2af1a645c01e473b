"""Leak-free backtests of models on time-ordered data."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that the command line starts at once.
_EXPORTS = {
    "api.study": ["Study"],
    "api.backtesting": ["backtest"],
    "api.result": ["Result"],
    "api.splitters": [
        "CPCV",
        "PurgedKFold",
        "Holdout",
        "Expanding",
        "Rolling",
        "Blocked",
        "Landmark",
        "SlidingLandmark",
        "out_of_fold_predict",
    ],
    "data.labels.functions": [
        "forward_return",
        "forward_value",
        "direction",
        "event_within",
        "triple_barrier",
    ],
    "data.synthetic": ["make_regression", "make_classification"],
    "scaffold.advice": ["advise_scheme", "advise_embargo"],
    "splits.combinations": ["choose_groups"],
    "fitting.ensemble": ["TemporalEnsemble"],
    "api.audit": ["audit_splitter"],
    "stats.sharpe": ["TrackRecord", "minimum_backtest_years"],
    "stats.overfitting": ["overfitting_probability"],
    "errors": ["BackfoldError", "InputError"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
