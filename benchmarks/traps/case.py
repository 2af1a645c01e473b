"""What a case is, and how its study is written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

Study = dict[str, Any]
Build = Callable[[np.random.Generator, bool], Study | list[Study]]


@dataclass(frozen=True)
class Case:
    """`build(rng, mistake)` gives the trap or its twin. Of several runs on one store, the last is judged."""

    name: str
    source: str
    pattern: str
    build: Build


def trap(source: str, pattern: str) -> Callable[[Build], Case]:
    """Make a function a case. A reason names the mistake if it matches `pattern`, in any case."""
    return lambda build: Case(build.__name__, source, pattern, build)


def study(table: pd.DataFrame, model: Any, features: list[str], **keys: Any) -> Study:
    """The keywords of `backfold.backtest`. Unless told otherwise, `y` looks one step ahead."""
    horizon = {} if "label_end" in keys else {"horizon": 1}
    fixed = {"data": table, "models": model, "features": features, "time": "time", "target": "y"}
    return fixed | horizon | keys
