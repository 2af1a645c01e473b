"""From signals to positions: the weights that one cross-section asks for."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from backfold.errors import InputError
from backfold.study.trading import Quantiles
from backfold.trading.ranks import Ranks


def sized(rule: str, signal: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """From -1 to 1, by a rule that looks at each entity alone."""
    if rule == "proportional":
        return np.clip(signal / scale, -1, 1)
    return np.sign(signal) if rule == "sign" else (signal > 0).astype(float)


def ranked(rule: Quantiles | str, ranks: Ranks) -> np.ndarray:
    """A gross exposure of 1 in each step, unless ties leave less."""
    centred, sizes = ranks.centred, ranks.sizes
    if not isinstance(rule, Quantiles):
        return centred / np.repeat(np.maximum(ranks.power_sums(1), 1e-300), sizes, axis=1)
    sides = [(1, rule.top), (-1, rule.bottom)]
    sides, parts = [side for side in sides if side[1]], []
    for direction, size in sides:
        assert isinstance(size, int | float)
        wanted = size if isinstance(size, int) else np.maximum(np.floor(size * sizes + 1e-9), 1)
        places = np.minimum(wanted, sizes // len(sides))
        # Of the places that a value and its equals take, the share that lies on this side.
        inside = (np.add if direction > 0 else np.subtract)(np.repeat(places - sizes / 2, sizes), centred)
        if not isinstance(ranks.tied, int):
            inside /= ranks.tied
        inside += 0.5
        np.clip(inside, 0, 1, out=inside)
        inside *= np.repeat(direction / len(sides) / np.maximum(places, 1), sizes)
        parts.append(inside)
    return np.add(parts[0], parts[1], out=parts[0]) if len(parts) == 2 else parts[0]


def users_positions(function: Callable[..., Any], frame: pd.DataFrame) -> np.ndarray:
    try:
        sizes = np.asarray(function(frame.copy()), float)
    except Exception as error:
        raise InputError(
            f"`trading.position` failed: {type(error).__name__}: {error}. It gets a DataFrame with the "
            f"columns {', '.join(frame)}, and returns one position for each row."
        ) from error
    if sizes.shape != (len(frame),) or np.isinf(sizes).any():
        raise InputError("`trading.position` must return one finite number, or NaN for flat, for each row.")
    return np.nan_to_num(sizes)


def check_causal(function: Callable[..., Any], frame: pd.DataFrame) -> None:
    """Refuses a function whose early positions change when later signals are taken away."""
    whole, time = users_positions(function, frame), frame["time"]
    for share in (0.2, 0.5, 0.8):
        early = frame[time <= time.iloc[int(len(frame) * share)]]
        if not np.allclose(users_positions(function, early), whole[: len(early)]):
            raise InputError(
                "`trading.position` looks ahead: its positions change when later rows are removed. "
                "Use only the same and earlier times, and the `scale` column to size positions."
            )
