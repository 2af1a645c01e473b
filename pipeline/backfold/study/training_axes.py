"""The axes that decide what a candidate is trained on: its features, its half-life and its window."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from backfold.errors import InputError
from backfold.study.models import Model
from backfold.study.scheme import Scheme, VariedWindow
from backfold.study.spans import Span

FEATURES, HALF_LIFE, WINDOW = TRAINING_AXES = "data.features", "data.half_life", "split.train"
_SECONDS = {"seconds": 1, "days": 86_400, "months": 86_400 * 365.25 / 12}


@dataclass(frozen=True)
class View:
    """How a candidate's training data differs from the table's. None stands for no difference."""

    features: tuple[str, ...] | None = None
    half_life: Span | None = None
    """A span of 0 turns the table's off."""
    window: Span | None = None
    """One of the scheme's `shorter` windows."""

    def identity(self, steps: int) -> tuple[object, ...]:
        """Part of a stored fit's key, on a timeline of `steps`. Empty where nothing differs."""
        if self == WHOLE:
            return ()
        spans = [
            None if span is None else (span.amount, span.unit) if span.is_duration else span.count(steps)
            for span in (self.half_life, self.window)
        ]
        return self.features, *spans


WHOLE = View()


def varies(model: Model, key: str) -> bool:
    return key in model.axes


def check_training_axes(scheme: Scheme, model: Model, given: Mapping[str, Any]) -> None:
    """Refuses what the study's own keys would take, but an axis cannot."""
    if model.unfitted and (idle := [key for key in TRAINING_AXES if key in given]):
        raise InputError(f"{idle[0]} has no effect on a model that is not fitted. Remove it from the grid.")
    if isinstance(names := given.get(FEATURES), str) or (isinstance(names, list | tuple) and not names):
        raise InputError(f"each value of {FEATURES} must list at least 1 column, as in [[a, b], [a, b, c]].")
    if WINDOW in given and not scheme.rolls:
        raise InputError(
            f"{WINDOW} can vary only under rolling and blocked, which train on a window of that length "
            f"before each test. Under {scheme.scheme}, "
            + ("it only places the tests. " if scheme.takes("train") else "there is no such window. ")
            + f"Change `split.scheme`, or vary {HALF_LIFE}."
        )
    if WINDOW in given and given[WINDOW] is None:
        raise InputError(f"each value of {WINDOW} must be a span, such as 250 or 1Y, and not null.")


def as_written(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The values of these axes as a study file gives them, whatever Python objects they came from."""
    own = {key: settings[key] for key in TRAINING_AXES if key in settings}
    return {key: value.as_written() if isinstance(value, Span) else value for key, value in own.items()}


def with_windows(scheme: Scheme, windows: Iterable[Span | None]) -> Scheme:
    """The scheme with the longest of the candidates' windows, and with the others as its `shorter`."""
    spans = [span for span in dict.fromkeys(windows) if span]
    if spans in ([], [scheme.train]):
        return scheme
    if len(kinds := {span.is_duration or span.unit: span for span in spans}) > 1:
        first, second, *_ = kinds.values()
        raise InputError(
            f"{WINDOW}: the windows {first} and {second} cannot be compared. "
            "Give all in time steps, all as durations, or all as shares."
        )
    *shorter, longest = sorted(spans, key=lambda span: span.amount * _SECONDS.get(span.unit, 1))
    return VariedWindow.of(scheme, longest, tuple(shorter))
