"""The axes that decide how a candidate's predictions are traded."""

from collections.abc import Hashable, Mapping
from typing import Any

from backfold.study.spans import Span
from backfold.study.trading import POSITIONS, Quantiles

HOLD, REBALANCE, POSITION, _, TARGET_VOLATILITY = TRADING_AXES = tuple(
    f"trading.{key}" for key in ("hold", "rebalance", "position", "lag", "target_volatility")
)


def superseded(settings: Mapping[str, Any]) -> set[str]:
    """The keys of the `trading` section that do not apply to a candidate with these settings."""
    position = settings.get(POSITION)
    found = {
        "hold": settings.get(REBALANCE) is not None,
        "rebalance": settings.get(HOLD) is not None,
        "max_leverage": TARGET_VOLATILITY in settings and settings[TARGET_VOLATILITY] is None,
        "columns": isinstance(position, dict | Quantiles)
        or (isinstance(position, str) and position in POSITIONS),
    }
    return {key for key, idle in found.items() if idle}


def rules_as_written(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Their spans as a study file gives them, whatever Python objects they came from."""
    spans = {key: settings.get(key) for key in (HOLD, REBALANCE)}
    return {key: span.as_written() for key, span in spans.items() if isinstance(span, Span)}


def fit_identity(point: Mapping[str, Any]) -> Hashable:
    """Equal for a model's grid points that differ in their trading rules alone, while the points last."""
    return frozenset(
        (key, type(value), value if isinstance(value, str | int | float) else id(value))
        for key, value in point.items()
        if key not in TRADING_AXES
    )
