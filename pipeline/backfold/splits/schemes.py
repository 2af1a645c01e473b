"""The schemes. A new one is an entry in `SCHEMES` and a class in `api/splitters.py`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from backfold.data.arrays import distinct
from backfold.data.timeline import Clock, Timeline
from backfold.splits import combinations, windows
from backfold.splits.folds import Layout
from backfold.study.scheme import DEFAULT_SPLITS, Scheme
from backfold.study.spans import Span

LayOut = Callable[[Scheme, Timeline, np.ndarray, int], Layout]
"""From the section, the timeline, the time steps that may be tested and the seed."""


@dataclass(frozen=True, kw_only=True)
class Definition:
    """Where a scheme's tests lie and how far its training reaches. The purge is the same for all."""

    title: str
    keys: set[str]
    """Its keys of the `split` section, beside those that every scheme takes."""
    lay_out: LayOut | None
    """None for by_entity, which does not cut time."""
    forward: bool = True
    """Whether training only ever precedes the test rows."""
    required: tuple[str, ...] = ()
    least: dict[str, int] = field(default_factory=dict)
    """Lower limits on its keys, where they are above the section's own."""
    count: Callable[[Scheme, int], int | None] = lambda scheme, seed: None
    """The number of splits, or None if it depends on the data."""
    window: Callable[[Scheme, Clock, np.ndarray], Span | None] = lambda scheme, clock, steps: None
    """The length of the training window after the last split, or None for all history."""
    compared: Callable[[int, list[Any], Scheme], dict[str, Any]] = lambda sixth, times, own: {}
    """Its keys in `compare`, from a sixth of the time steps, each sixth's start and the study's scheme."""


_walk_forward = partial(
    Definition,
    keys={"splits", "train", "test", "step", "anchor"},
    lay_out=windows.expanding,
    count=lambda scheme, seed: scheme.splits or (None if scheme.test or scheme.step else DEFAULT_SPLITS),
)
_rolling = partial(_walk_forward, lay_out=windows.rolling, window=lambda scheme, clock, steps: scheme.train)

SCHEMES = {
    "holdout": Definition(
        title="holdout", keys={"train"}, lay_out=windows.holdout, count=lambda scheme, seed: 1
    ),
    "expanding": _walk_forward(title="expanding window", compared=lambda sixth, times, own: {"splits": 5}),
    "rolling": _rolling(
        title="rolling window",
        required=("train",),
        compared=lambda sixth, times, own: {"train": 2 * sixth, "test": sixth},
    ),
    "blocked": _rolling(
        title="blocked window",
        required=("train", "embargo"),
        compared=lambda sixth, times, own: (
            {"train": 2 * sixth, "test": sixth} | {"embargo": own.embargo or Span.parse("1%")}
        ),
    ),
    "landmark": _walk_forward(
        title="landmark window",
        keys={"splits", "train", "test", "step", "anchor", "start"},
        required=("start",),
        compared=lambda sixth, times, own: {"start": times[1], "splits": 4},
    ),
    "sliding_landmark": Definition(
        title="sliding landmark",
        keys={"landmarks", "test"},
        required=("landmarks", "test"),
        lay_out=windows.between_landmarks,
        count=lambda scheme, seed: len(scheme.landmarks or ()) - 1,
        window=windows.last_landmark_window,
        compared=lambda sixth, times, own: {"landmarks": times, "test": sixth},
    ),
    "purged_kfold": Definition(
        title="purged k-fold",
        forward=False,
        keys={"splits"},
        least={"splits": 2},
        lay_out=combinations.kfold,
        count=lambda scheme, seed: scheme.splits or DEFAULT_SPLITS,
        compared=lambda sixth, times, own: {"splits": 5},
    ),
    "cpcv": Definition(
        title="CPCV",
        forward=False,
        keys={"groups", "test_groups", "paths"},
        lay_out=combinations.combinatorial,
        count=lambda scheme, seed: len(
            combinations.tested_groups(scheme.groups, scheme.test_groups, scheme.paths, seed)
        ),
    ),
    "by_entity": Definition(
        title="k-fold by entity",
        forward=False,
        keys={"splits"},
        least={"splits": 2},
        lay_out=None,
        count=lambda scheme, seed: scheme.splits or DEFAULT_SPLITS,
    ),
}


def training_start(scheme: Scheme, timeline: Timeline, sealed_from: Any = None, stop: Any = None) -> int:
    """The position of the first training row, in a fit that comes after the scheme's own splits.

    Its window ends before `stop`, or else with the last row.
    A share counts the time steps before `sealed_from`, as it did in the splits.
    """
    time, clock = timeline.time, timeline.clock
    if scheme.start is not None:
        return int(np.searchsorted(time, clock.tick(scheme.start, "start")))
    steps = distinct(time)
    studied = steps if sealed_from is None else distinct(time[timeline.known_before(sealed_from)])
    window = SCHEMES[scheme.scheme].window(scheme, clock, studied)
    if window is None:
        return 0
    if window.is_duration:
        return timeline.window_start(window, stop)
    end = len(steps) if stop is None else int(np.searchsorted(steps, stop))
    return int(np.searchsorted(time, steps[max(end - window.count(len(studied)), 0)]))


def window_starts(scheme: Scheme, timeline: Timeline, stop: Any, sealed_from: Any = None) -> dict[Span, Any]:
    """The tick at which each of the scheme's `shorter` windows begins, if it ends before `stop`."""
    return {
        span: timeline.time[training_start(scheme.with_window(span), timeline, sealed_from, stop)]
        for span in scheme.shorter
    }


def comparable(own: Scheme, timeline: Timeline) -> dict[str, dict[str, Any]]:
    """The keys of the study's own scheme as it is, and of those over time with its purge and embargo."""
    steps = distinct(timeline.time)
    sixth = max(1, len(steps) // 6)
    times = timeline.clock.times(steps[np.minimum(np.arange(6) * sixth, len(steps) - 1)]).tolist()
    common = {key: getattr(own, key) for key in ("purge", "embargo", "unseen")}
    return {
        name: {"scheme": name} | common | definition.compared(sixth, times, own)
        for name, definition in SCHEMES.items()
        if definition.lay_out
    } | {own.scheme: dict(own)}
