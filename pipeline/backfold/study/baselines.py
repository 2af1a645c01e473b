"""The `baselines` key: what a model has to beat."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from backfold.errors import InputError, suggest
from backfold.study.spans import Span

BUILT_IN = ("auto", "constant", "entity_mean", "last_value", "moving_average", "seasonal")


@dataclass(frozen=True)
class Baseline:
    """A built-in baseline, or one of the study's models."""

    name: str
    window: int | None = None
    """How many labels a moving average takes, if the study says."""
    season: Span | None = None
    """The length of a season, if the study says."""

    @classmethod
    def parse(cls, given: Any) -> "Baseline":
        if isinstance(given, Baseline):
            return given
        if isinstance(given, str) or _is_whole(given):
            return cls(str(given))
        keys = list(given) if isinstance(given, Mapping) else []
        if keys == ["moving_average"]:
            window = given["moving_average"]
            if not _is_whole(window) or window < 1:
                raise InputError(f"moving_average takes a number of labels, 1 or more, not {window!r}.")
            return cls("moving_average", window=int(window))
        if keys == ["seasonal"]:
            season = Span.parse(given["seasonal"])
            if not season or season.unit == "share":
                raise InputError(f"seasonal takes steps (7) or a duration (1W) above 0, not {season}.")
            return cls("seasonal", season=season)
        raise InputError("a baseline is a name, {moving_average: N} or {seasonal: SPAN}.")

    @property
    def is_built_in(self) -> bool:
        return self.name in BUILT_IN

    def as_written(self) -> str | dict[str, int | str]:
        """As a study file gives it."""
        setting = self.season.as_written() if self.season else self.window
        return self.name if setting is None else {self.name: setting}


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_baselines(baselines: Sequence[Baseline], models: Collection[str], has_entity: bool) -> None:
    """Refuses a list that does not suit the rest of its study."""
    for baseline in baselines:
        name = baseline.name
        if not baseline.is_built_in and name not in models:
            hint = suggest(name, [*BUILT_IN, *models])
            raise InputError(f"baselines: {name!r} is neither a built-in baseline nor a model. {hint}")
        if baseline.is_built_in and baseline.as_written() in list(models):
            raise InputError(
                f"baselines: {name!r} is both a built-in baseline and a model. Rename the model."
            )
        if name == "entity_mean" and not has_entity:
            raise InputError("baselines: entity_mean needs `data.entity`. Without entities it is `constant`.")
    if set(models) <= {baseline.name for baseline in baselines if not baseline.is_built_in}:
        raise InputError("baselines: every model is named, so none is left to select. Take one off the list.")


def _with_setting(name: str, *forms: dict[str, Any]) -> dict[str, Any]:
    setting = {name: {"anyOf": [{"type": "integer", "minimum": 1}, *forms]}}
    return {"type": "object", "properties": setting, "required": [name], "additionalProperties": False}


BaselineField = Annotated[
    Baseline,
    PlainValidator(Baseline.parse),
    PlainSerializer(lambda baseline: baseline.as_written()),
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "string", "examples": list(BUILT_IN)},
                _with_setting("moving_average"),
                _with_setting("seasonal", {"type": "string"}),
            ]
        }
    ),
]
