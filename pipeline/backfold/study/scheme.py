"""The `split` section."""

from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, GetPydanticSchema, PrivateAttr, model_validator

from backfold.study.base import Section
from backfold.study.spans import Span, SpanField

if TYPE_CHECKING:
    from backfold.splits.schemes import Definition

DEFAULT_SPLITS = 5
COMMON_KEYS = {"scheme", "purge", "embargo", "unseen", "sealed", "inner"}
Moment = int | float | str | datetime | date


def _schemes() -> dict[str, "Definition"]:
    # Imported late: the schemes' layouts read this section.
    from backfold.splits.schemes import SCHEMES

    return SCHEMES


SchemeName = Annotated[str, GetPydanticSchema(lambda _, schema: schema(Literal[tuple(_schemes())]))]


class Scheme(Section):
    """Where the test blocks lie, and how far training may reach."""

    scheme: SchemeName = "cpcv"
    groups: int = Field(6, ge=2)
    """cpcv: the number of groups that the timeline is cut into."""
    test_groups: int = Field(2, ge=1)
    """cpcv: the groups that each split tests."""
    paths: int | None = Field(None, ge=1)
    """cpcv: run only a seeded subset of the splits, which makes this many whole paths."""
    splits: int | None = Field(None, ge=1)
    """The number of test windows; for by_entity, of groups of entities."""
    train: SpanField | None = None
    """The training window; for expanding and landmark, the first one."""
    test: SpanField | None = None
    """The length of a test window."""
    step: SpanField | None = None
    """From one test window's start to the next. Default: `test`."""
    anchor: Moment | None = None
    """Windows count from this time, so that appended rows leave earlier folds as they were."""
    start: Moment | None = None
    """landmark: training begins here."""
    landmarks: tuple[Moment, ...] | None = Field(None, min_length=2)
    """sliding_landmark: fold i trains from landmark i up to landmark i + 1."""
    purge: SpanField = Span(0)
    """Widens each test block on both sides, for features that look back."""
    embargo: SpanField = Span(0)
    """A further gap, on top of the purge."""
    unseen: int | str | tuple[str | tuple[str, ...], ...] | None = None
    """Entities to test on and never train on: a count, a share such as 25%, or their names."""
    sealed: SpanField | None = None
    """A final period that nothing touches until it is opened."""
    inner: "Scheme | None" = None
    """The scheme that the nested check tunes with."""

    @property
    def forward(self) -> bool:
        """Whether training only ever precedes the test rows."""
        return _schemes()[self.scheme].forward

    @property
    def by_entity(self) -> bool:
        """Whether it holds out whole entities, and not stretches of time."""
        return self.scheme == "by_entity"

    @property
    def rolls(self) -> bool:
        """Whether `train` is the length of every training window."""
        return "train" in _schemes()[self.scheme].required

    @property
    def shorter(self) -> tuple[Span, ...]:
        """The other training windows, where a grid varies them. `train` is then the longest."""
        return ()

    def takes(self, key: str) -> bool:
        return key in _schemes()[self.scheme].keys

    def with_window(self, window: Span | None) -> "Scheme":
        """As a candidate with one of the `shorter` windows has it."""
        return self if window is None else VariedWindow.of(self, window, ())

    def inside(self, outer: "Scheme") -> "Scheme":
        """With the outer scheme's purge and embargo, where it sets none of its own."""
        gaps = {key: getattr(outer, key) for key in ("purge", "embargo") if key not in self.model_fields_set}
        return self.model_copy(update=gaps)

    @model_validator(mode="after")
    def _keys_fit_the_scheme(self) -> Self:
        definition = _schemes()[self.scheme]
        own = definition.keys
        if idle := sorted(self.changed() - own - COMMON_KEYS):
            raise ValueError(
                f"`{idle[0]}` has no effect under {self.scheme}, which takes {', '.join(sorted(own))}. "
                "Remove it, or change the scheme."
            )
        if self.by_entity and (idle := sorted(self.changed() & {"purge", "embargo", "unseen", "sealed"})):
            raise ValueError(
                f"by_entity holds out whole entities in turn, and takes no `{idle[0]}`. Remove it."
            )
        if self.inner and self.inner.by_entity != self.by_entity:
            raise ValueError("by_entity must be both the scheme and its `inner`, or neither.")
        for key in definition.required:
            if key not in self.changed() and not (key == "train" and isinstance(self, VariedWindow)):
                raise ValueError(f"{self.scheme} needs `{key}`. Add it; a span must be above 0.")
        for key in ("train", "test", "step", "sealed"):
            if getattr(self, key) == Span(0):
                raise ValueError(f"`{key}` must be above 0.")
        if self.test_groups >= self.groups:
            raise ValueError(f"`test_groups` ({self.test_groups}) must be below `groups` ({self.groups}).")
        for key, least in definition.least.items():
            if (getattr(self, key) or least) < least:
                raise ValueError(f"{self.scheme} needs `{key}` of {least} or more.")
        if self.anchor is not None:
            spans = [span for span in (self.train, self.test, self.step) if span]
            if self.test is None or any(span.unit == "share" for span in spans):
                raise ValueError(
                    "`anchor` needs `test`, and windows in steps or durations: "
                    "a share moves as rows are added."
                )
        if self.inner and (self.inner.inner or self.inner.sealed):
            raise ValueError("`inner` takes neither `inner` nor `sealed`. Remove it there.")
        return self


class VariedWindow(Scheme):
    """A scheme that may leave `train` to the models' grids."""

    _shorter: tuple[Span, ...] = PrivateAttr(())

    @classmethod
    def if_lacking(cls, given: Any) -> Any:
        """A `split` section, validated as this class if it lacks a `train` that its scheme needs."""
        definition = _schemes().get(str(given.get("scheme"))) if isinstance(given, dict) else None
        lacking = definition and "train" in definition.required and given.get("train") is None
        return cls.model_validate(given) if lacking else given

    @classmethod
    def of(cls, scheme: Scheme, longest: Span, shorter: tuple[Span, ...]) -> Self:
        made = cls.checked(
            {key: getattr(scheme, key) for key in scheme.model_fields_set} | {"train": longest}
        )
        made._shorter = shorter
        return made

    @property
    def shorter(self) -> tuple[Span, ...]:
        return self._shorter
