"""Study keys in a grid, such as `trading.hold`: axes beside a model's own parameters."""

from typing import Any

from backfold.errors import InputError, suggest
from backfold.study.spec import StudySpec
from backfold.study.trading_axes import TRADING_AXES, superseded
from backfold.study.training_axes import TRAINING_AXES, check_training_axes

AXES: tuple[str, ...] = (*TRAINING_AXES, *TRADING_AXES)
"""The keys that may vary. None of them changes which rows are tested, or what they are held against."""


def split_point(study: StudySpec, model: str, point: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A grid point's parameters, and its study keys with their validated values."""
    given = {key: value for key, value in point.items() if "." in key}
    for key in given:
        if key not in AXES:
            raise InputError(f"models.{model}: {key} cannot vary in a grid. {suggest(key, AXES)}")
    try:
        check_training_axes(study.split, study.models[model], given)
        varied = with_settings(study, given)
        if fault := varied.trading and varied.trading.fault(
            study.data.entity is not None, bool(study.data.horizon)
        ):
            raise InputError(fault)
    except InputError as error:
        raise InputError(f"models.{model}: {error}") from None
    settings = {key: getattr(getattr(varied, key.split(".")[0]), key.split(".")[1]) for key in given}
    return {key: value for key, value in point.items() if key not in given}, settings


def with_settings(study: StudySpec, settings: dict[str, Any]) -> StudySpec:
    """The study as one candidate has it."""
    sections: dict[str, dict[str, Any]] = {}
    for key, value in settings.items():
        name, field = key.split(".")
        if (section := getattr(study, name)) is None:
            raise InputError(f"{key} needs a `{name}` section. Add one.")
        kept = section.changed() - (superseded(settings) if name == "trading" else set())
        sections.setdefault(name, {own: getattr(section, own) for own in kept})[field] = value
    checked = {name: type(getattr(study, name)).checked(keys) for name, keys in sections.items()}
    return study.model_copy(update=checked) if checked else study
