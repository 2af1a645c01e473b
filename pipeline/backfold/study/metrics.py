"""The `metrics` key: names, built-in metrics with a setting, and the user's own."""

from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from backfold.errors import InputError, suggest
from backfold.study.base import Section
from backfold.study.models import Function
from backfold.study.spans import Span, SpanField

ResponseMethod = Literal["predict", "predict_proba", "decision_function", "net_returns"]


class UserMetric(Section):
    """A metric of your own."""

    function: Function
    """file.py:function. It gets `y_true` and `y_pred`, and returns one number."""
    greater_is_better: bool | None = None
    """False for a loss, which is then negated. Default: whichever makes the true outcomes score best."""
    columns: tuple[str, ...] = ()
    """Further columns, which the function gets as keyword arguments."""
    response_method: ResponseMethod | None = None
    """What `y_pred` holds. Default: predict. With net_returns, the function gets those alone."""
    pos_label: bool | int | str | None = None
    """Of two classes, the one whose probability `y_pred` holds. Default: the greater."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Further keyword arguments."""
    total: bool | None = None
    """Whether it adds up over rows, and so is divided by their number. Default: as a sample call shows."""
    name: str | None = Field(None, pattern=r"^[A-Za-z][A-Za-z0-9_]*$")
    """Default: the function's."""

    @model_validator(mode="before")
    @classmethod
    def _columns_are_listed(cls, given: Any) -> Any:
        single = isinstance(given, dict) and isinstance(given.get("columns"), str)
        return given | {"columns": [given["columns"]]} if single else given

    @model_validator(mode="after")
    def _arguments_agree(self) -> Self:
        if self.response_method == "net_returns" and (self.columns or self.pos_label is not None):
            raise ValueError("a metric of net returns gets those alone. Remove `columns` and `pos_label`.")
        if taken := set(self.columns) & {"y_true", "y_pred", "sample_weight", "pos_label", *self.params}:
            raise ValueError(
                f"the column {min(taken)!r} has another argument's name. Rename it in `prepare`."
            )
        return self


class MetricSetting(BaseModel):
    """A built-in metric with its setting."""

    # It serves the schema. A study holds such a metric by its name.
    model_config = Section.model_config

    mase: SpanField | None = None
    """The season of the naive forecast whose error scales the model's."""
    rmsse: SpanField | None = None
    pinball: float | None = Field(None, gt=0, lt=1)
    """The quantile."""


def _parsed(given: Any) -> Any:
    """A setting becomes a part of the metric's name, as in mase_7 and pinball_90."""
    if isinstance(given, str | UserMetric):
        return given
    if callable(given) or (isinstance(given, Mapping) and "function" in given):
        return UserMetric.checked({"function": given} if callable(given) else dict(given))
    if not isinstance(given, Mapping) or len(given) != 1:
        raise InputError("a metric is a name, {mase: 7}, {pinball: 0.9} or {function: file.py:name}.")
    ((name, setting),) = given.items()
    if name == "pinball":
        if not isinstance(setting, Real) or not 0 < float(setting) < 1:
            raise InputError(
                f"pinball takes a quantile between 0 and 1, as in {{pinball: 0.9}}, not {setting!r}."
            )
        return f"pinball_{100 * float(setting):.10f}".rstrip("0").rstrip(".").replace(".", "_")
    if name not in MetricSetting.model_fields:
        raise InputError(f"unknown key {name!r}. {suggest(name, ['function', *MetricSetting.model_fields])}")
    return f"{name}_{parse_season(name, setting).as_written()}".replace(" ", "")


def parse_season(metric: str, given: Any) -> Span:
    season = None if isinstance(given, Mapping) else Span.parse(given)
    if not season or season.unit == "share" or "." in str(season):
        raise InputError(f"{metric} takes a whole season above 0, as in {{{metric}: 7}} or {{{metric}: 1W}}.")
    return season


MetricField = Annotated[
    str | UserMetric, BeforeValidator(_parsed, json_schema_input_type=str | MetricSetting | UserMetric)
]
