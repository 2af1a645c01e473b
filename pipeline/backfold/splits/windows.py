"""Where the forward schemes put their training and test windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from backfold.data.months import MonthlyDates
from backfold.data.timeline import Clock, Timeline
from backfold.errors import InputError
from backfold.splits.combinations import check_split_count
from backfold.splits.folds import Layout
from backfold.study.scheme import DEFAULT_SPLITS, Scheme
from backfold.study.spans import Span


class Window(NamedTuple):
    """Training starts at `reach`; the test runs from `start` up to `stop`. All in ticks."""

    reach: Any
    start: Any
    stop: Any


@dataclass(frozen=True)
class _Axis:
    """The time axis, on which spans are measured between the boundaries of half-open windows."""

    steps: np.ndarray
    clock: Clock

    @cached_property
    def monthly(self) -> MonthlyDates | None:
        return MonthlyDates.of(self.steps, self.clock)

    @property
    def end(self) -> Any:
        last = self.steps[-1]
        return np.nextafter(last, np.inf) if self.steps.dtype.kind == "f" else last + 1

    def position(self, tick: Any) -> int:
        return int(np.searchsorted(self.steps, tick))

    def move(self, tick: Any, span: Span, times: int) -> Any:
        """None where that lies before the data."""
        if span.unit == "months" and self.monthly:
            moved = self.monthly.move_boundary(tick, span, times)
            return None if times < 0 and self.monthly.lacks_rows_from(moved) else moved
        if span.is_duration:
            moved = self.clock.add(np.array([tick]), span, times)[0]
            if moved >= self.steps[0] or times >= 0:
                return moved
            # A window that opens less than one usual step before the data still lacks nothing.
            usual = np.median(np.diff(self.steps[:1000])) if len(self.steps) > 1 else 0
            return moved if self.steps[0] - moved < usual else None
        position = self.position(tick) + times * span.count(len(self.steps))
        return None if position < 0 else self.steps[position] if position < len(self.steps) else self.end


def lay_out(timeline: Timeline, windows: list[Window]) -> Layout:
    """One split for each window."""
    edges = np.searchsorted(timeline.time, np.array(windows))
    return Layout.of_windows([(row[1], row[2]) for row in edges], [(row[0], row[1]) for row in edges])


def holdout(scheme: Scheme, timeline: Timeline, steps: np.ndarray, seed: int) -> Layout:
    axis, train = _Axis(steps, timeline.clock), scheme.train or Span.parse("80%")
    window = Window(steps[0], axis.move(steps[0], train, 1), axis.end)
    if window.start >= axis.end:
        raise InputError(
            f"`train` ({train}) takes all {len(steps):,} time steps, so none is tested. Shorten it."
        )
    return lay_out(timeline, [window])


def rolling(scheme: Scheme, timeline: Timeline, steps: np.ndarray, seed: int) -> Layout:
    if scheme.train is None:
        raise InputError(f"{scheme.scheme} needs `train`. Add it; a span must be above 0.")
    axis = _Axis(steps, timeline.clock)
    windows = _walk(scheme, axis)
    starts = [{span: _shorter_reach(scheme, axis, one, span) for span in scheme.shorter} for one in windows]
    return lay_out(timeline, windows)._replace(window_starts=starts)


def _shorter_reach(scheme: Scheme, axis: _Axis, window: Window, span: Span) -> Any:
    reach = axis.move(window.start, span, -1)
    if reach is None or axis.position(reach) < axis.position(window.reach):
        raise InputError(
            f"split.train: {span} is shorter than {scheme.train} in some splits, and longer in others. "
            "Give both in one unit."
        )
    return reach


def expanding(scheme: Scheme, timeline: Timeline, steps: np.ndarray, seed: int) -> Layout:
    if scheme.start is not None:
        steps = steps[steps >= timeline.clock.tick(scheme.start, "start")]
        if not len(steps):
            raise InputError(f"`start` ({scheme.start}) is after the last labelled row. Move it earlier.")
    windows = _walk(scheme, _Axis(steps, timeline.clock))
    return lay_out(timeline, [window._replace(reach=steps[0]) for window in windows])


def between_landmarks(scheme: Scheme, timeline: Timeline, steps: np.ndarray, seed: int) -> Layout:
    axis, landmarks = _Axis(steps, timeline.clock), _landmarks(scheme, timeline.clock)
    if (np.diff(landmarks) <= 0).any():
        raise InputError("`landmarks` must be in ascending order, with no repeats.")
    test = scheme.test or Span(0)
    windows = [Window(reach, start, axis.move(start, test, 1)) for reach, start in pairwise(landmarks)]
    for number, window in enumerate(windows):
        if axis.position(window.start) == axis.position(window.stop):
            raise InputError(
                f"Split {number} has no test rows after landmark {number + 1}. Move it earlier, "
                "or lengthen `test`."
            )
    return lay_out(timeline, windows)


def last_landmark_window(scheme: Scheme, clock: Clock, steps: np.ndarray) -> Span:
    return Span(int(np.ptp(np.searchsorted(steps, _landmarks(scheme, clock)[-2:]))))


def _landmarks(scheme: Scheme, clock: Clock) -> list[Any]:
    return [clock.tick(landmark, "landmarks") for landmark in scheme.landmarks or ()]


def _walk(scheme: Scheme, axis: _Axis) -> list[Window]:
    steps, wanted, test = axis.steps, scheme.splits, scheme.test or scheme.step
    if test is None:
        wanted = wanted or DEFAULT_SPLITS
        after_training = len(steps) - axis.position(axis.move(steps[0], scheme.train or Span(0), 1))
        test = Span(after_training // wanted if scheme.train else len(steps) // (wanted + 1))
    found: list[Window] = []
    if test:
        step = scheme.step or test
        stride = axis.move(steps[0], step, 1) - steps[0]
        if not stride:
            raise InputError(f"A window of {step} is finer than the time column. Lengthen `test` or `step`.")
        fitting = (
            (axis.end - steps[0]) // stride if step.is_duration else len(steps) // step.count(len(steps))
        )
        # Windows that hold no rows are passed over, so a count of them alone does not bound the search.
        check_split_count(
            int(fitting) if step.is_duration or not wanted else min(wanted, int(fitting)),
            "Lengthen `test` or `step`.",
        )
        history = scheme.train or (Span(1) if wanted or scheme.anchor is not None else test)
        found = list(islice(_windows(scheme, axis, test, step, history), wanted))
    if len(found) < (wanted or 1):
        raise InputError(
            f"{len(steps):,} labelled time steps have room for {len(found)} {scheme.scheme} splits, not "
            f"{wanted or 1}. Lower `splits`, or shorten `train`, `test` or `step`"
            + (", or move `anchor` earlier." if scheme.anchor is not None else ".")
        )
    return sorted(found, key=lambda window: window.start)


def _windows(scheme: Scheme, axis: _Axis, test: Span, step: Span, history: Span) -> Iterator[Window]:
    """The windows that hold rows and have `history` before them: from the anchor on, or from the end back."""
    anchored = scheme.anchor is not None
    if anchored:
        origin = axis.clock.tick(scheme.anchor, "anchor")
    elif test.unit == "months" and axis.clock.dated:
        origin = axis.clock.add(np.array([axis.clock.month_start(axis.steps[-1])]), Span(1, "months"))[0]
    else:
        origin = axis.end
    if anchored and step.is_duration:
        lead = (axis.steps[0] - origin) // (axis.move(origin, step, 1) - origin)
        check_split_count(int(lead), "Move `anchor` nearer to the data.")
    for number in count():
        if anchored:
            start = axis.move(origin, step, number)
            if start >= axis.end:
                return
            stop = axis.move(origin, step, number + 1) if step == test else axis.move(start, test, 1)
        else:
            stop = axis.move(origin, step, -number)
            if stop is None:
                return
            start = axis.move(origin, step, -number - 1) if step == test else axis.move(stop, test, -1)
        reach = None if start is None or start <= axis.steps[0] else axis.move(start, history, -1)
        if reach is None and not anchored:
            return
        if reach is not None and axis.position(start) < axis.position(stop):
            yield Window(reach, start, stop)
