"""The `prepare` module of a first study, as it is put together line by line."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from backfold.scaffold.helpers_text import CHANGE_IMPORTS, CHANGE_REGRESSOR, TRAILING_MEAN, VALUE_AT
from backfold.scaffold.profiling import Profile
from backfold.study.spans import Span

BASELINES = {
    "drift": "the latest value, carried on at its mean change so far",
    "recent_drift": "the latest value, carried on at its recent mean change",
    "seasonal_change": "the latest value, plus its mean change over the same span in four earlier seasons",
}
AS_CATEGORY = '.astype("category")'
_HEAD = '"""Makes the features. List any that you add under `features` in the study."""'


@dataclass(frozen=True)
class Series:
    """What a label is made from."""

    profile: Profile
    source: str
    entity: tuple[str, ...]
    horizon: Span
    stacked: tuple[str, ...] = ()
    """The columns of a wide table, which become entities."""
    classes: tuple[str, ...] = ()
    """The values of a source that holds text."""
    keeps_ties: bool = False
    floor: int | None = None
    """The least value that is forecast."""

    @property
    def drops_repeats(self) -> bool:
        return bool(self.profile.repeats) and not self.keeps_ties


@dataclass
class PrepareText:
    imports: list[str] = field(default_factory=lambda: ["import pandas as pd"])
    body: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    cleared: list[str] = field(default_factory=list)
    """The features that read later rows."""
    baselines: dict[str, str] = field(default_factory=dict)
    """The column of each further baseline's forecasts."""
    start: str | None = None
    """For a series that trends, the feature from which the models learn the change."""
    replaced: list[str] = field(default_factory=list)
    """The columns whose changes are features in their place."""
    window: int = 1
    """The rows behind one row's returns."""
    relative: bool = False
    """Whether earlier values are given as differences from the latest, as suits a level that wanders."""
    categories: bool = False
    """Whether the source's values are classes with no order."""

    def add(self, name: str, expression: str) -> None:
        self.features.append(name)
        self.body.append(f"frame[{name!r}] = {expression}")

    def add_past(self, name: str, expression: str) -> None:
        """An earlier value of the source. Where there is none yet, the latest stands in."""
        suffix, less = ("_less_latest", " - latest") if self.relative else ("", "")
        self.add(name + suffix, f"{expression}.fillna(latest){less}{AS_CATEGORY * self.categories}")

    def add_baseline(self, name: str, series: Series, lines: Sequence[str], expression: str) -> None:
        if not self.baselines:
            self.body += [
                "",
                "# Baselines. They start from the values as measured,",
                "# so that a change to the features cannot weaken them.",
                *["# They stop at the study's `floor`. If you remove it, remove each `.clip(lower=0)` too."]
                * (series.floor is not None),
                'measured = rows.groupby("series")["value"].ffill()',
            ]
        column = self.baselines[name] = f"{series.source}_{name}"
        self.body += ["", f"# {BASELINES[name].capitalize()}.", *lines]
        if series.floor is not None:
            # Else a model would lead by its floor alone.
            expression = f"({expression}).clip(lower={series.floor})"
        self.body.append(f"frame[{column!r}] = {expression}")

    def __str__(self) -> str:
        body = "\n".join(f"    {line}".rstrip() for line in [*self.body, "return frame"])
        used = {"value_at(": VALUE_AT, "trailing_mean(": TRAILING_MEAN}
        helpers = [text for call, text in used.items() if call in body]
        imports = self.imports
        if self.start:
            helpers.append(CHANGE_REGRESSOR.format(start=self.start))
            after = imports.index("import pandas as pd") + 1
            imports = [*imports[:after], *CHANGE_IMPORTS, *imports[after:]]
        head = "\n".join([_HEAD, "", *imports])
        return "\n\n\n".join([head, f"def build(frame):\n{body}", *helpers]) + "\n"
