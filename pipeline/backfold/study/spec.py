"""The whole study: the one validated model behind the file and the Python API."""

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ByteSize, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from backfold.study.base import Section
from backfold.study.baselines import Baseline, BaselineField, check_baselines
from backfold.study.cluster import Cluster
from backfold.study.label import Label
from backfold.study.metrics import MetricField, UserMetric
from backfold.study.models import Function, Model
from backfold.study.reading import ReadOptions
from backfold.study.schedule import Schedule
from backfold.study.scheme import Scheme, VariedWindow
from backfold.study.spans import SpanField
from backfold.study.trading import Trading
from backfold.study.trading_axes import TRADING_AXES
from backfold.study.training_axes import FEATURES, WINDOW, varies

# A check is named by its module, which is not imported until a run needs it.
CHECKS = tuple(
    module.name
    for module in pkgutil.iter_modules([Path(__file__).parents[1] / "checks"])
    if module.name != "base"
)
Check = Literal[CHECKS]  # type: ignore[valid-type]


class Data(Section):
    """The table, and the role of each column."""

    path: str | None = None
    """A file, folder, glob or fsspec URL, relative to the study file."""
    read: ReadOptions = ReadOptions()
    prepare: Function | None = None
    """file.py:function, from DataFrame to DataFrame. It gets the rows in time order."""
    time: str | tuple[str, str]
    """The time column, or a date column and a time-of-day column."""
    entity: str | tuple[str, ...] | None = None
    """The column that says whose a row is, or several that say so together."""
    target: str
    """The column to predict; with `label`, the name of the column that is made."""
    label: Label | None = None
    floor: float | None = Field(None, allow_inf_nan=False)
    """The least value that the target can take, such as 0 for counts. Lower forecasts are raised to it."""
    horizon: SpanField | None = None
    """How far past its row's time a label looks. 0 is allowed."""
    label_end: str | None = None
    """The column that holds the time at which each label is known."""
    features: tuple[str, ...] | None = None
    """Default: every column with no other role, in file order; none if no model is fitted."""
    weight: str | None = None
    """A column, or `uniqueness`."""
    half_life: SpanField | None = None
    """A training row's weight halves with each such span before the newest training row."""
    universe: str | None = None
    """A column, known at its row's time, that marks the rows which may be trained on, scored and traded."""
    cleared: tuple[str, ...] = ()
    """Features that are known in time, however well they give the target."""

    @field_validator("entity")
    @classmethod
    def _parts_are_distinct(cls, given: Any) -> Any:
        if isinstance(given, tuple) and not 0 < len(set(given)) == len(given):
            raise ValueError("list at least one column, and each only once.")
        return given[0] if isinstance(given, tuple) and len(given) == 1 else given

    @property
    def entity_names(self) -> tuple[str, ...]:
        return self.entity if isinstance(self.entity, tuple) else tuple(filter(None, [self.entity]))

    @model_validator(mode="after")
    def _label_interval_is_stated(self) -> Self:
        if self.horizon is None and self.label_end is None:
            raise ValueError(
                "say how far each label looks ahead, with `horizon` (0 if it is known at its row's time) "
                "or `label_end: COLUMN`. Without it, overlapping labels cannot be purged."
            )
        if self.horizon is not None and self.label_end is not None:
            raise ValueError("give `horizon` or `label_end`, not both.")
        if self.label and not self.horizon:
            raise ValueError("`label` needs a `horizon` above 0, and makes its own label ends.")
        if self.half_life is not None and not self.half_life:
            raise ValueError("`half_life` must be above 0.")
        return self


class StudySpec(Section):
    """A backfold study."""

    name: str = Field("study", min_length=1)
    data: Data
    # Not validated, since that loads the schemes, and so pandas, before a command can start its workers.
    split: Scheme = Scheme.model_construct()
    models: dict[str, Model] = Field(min_length=1)
    search: Literal["grid", "race"] = "grid"
    """`race` fits in rounds, and stops fitting the candidates that paired tests show cannot win."""
    baselines: tuple[BaselineField, ...] = (Baseline("auto"),)
    """What skill has to beat: built-in baselines, and names of models. `constant` always counts."""
    metrics: tuple[MetricField, ...] | None = Field(None, min_length=1)
    """Names or functions; the first selects. Default: r2, roc_auc for two classes, accuracy for more."""
    segments: tuple[str, ...] = ()
    """Columns, or calendar parts such as `weekday`, in whose values the headline is scored apart."""
    trading: Trading | None = None
    checks: tuple[Check, ...] = ("shuffled", "walk_forward")
    permutations: int = Field(99, ge=20, le=9999)
    """Reruns of the search in the permutation check."""
    sharing: bool = True
    """False fits every candidate by clone-and-fit."""
    deploy: bool = True
    """Refit the selected candidate on the latest rows, and save it for `predict`."""
    schedule: Schedule = Schedule()
    cluster: Cluster = Cluster()
    store: str | None = ".backfold"
    """A path or fsspec URL for finished fits and the ledger; null keeps nothing."""
    store_limit: ByteSize = ByteSize(2 * 10**9)
    """The size that the stored fits are pruned to, such as 10GB."""
    seed: int = Field(0, ge=0, lt=2**32)
    folder: SkipJsonSchema[Path] = Field(default_factory=Path.cwd, exclude=True)
    """Where relative paths and the user's modules are looked up."""

    @field_validator("metrics", "segments", "checks", mode="before")
    @classmethod
    def _listed_once(cls, names: Any) -> Any:
        if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
            return tuple(dict.fromkeys(names))
        return (names,) if isinstance(names, str | Mapping) or callable(names) else names

    @field_validator("split", mode="before")
    @classmethod
    def _window_may_be_in_a_grid(cls, given: Any) -> Any:
        return VariedWindow.if_lacking(given)

    @field_validator("baselines", mode="before")
    @classmethod
    def _baselines_listed_once(cls, given: Any) -> Any:
        listed = [given] if isinstance(given, str | Mapping) else given
        return (
            tuple(dict.fromkeys(map(Baseline.parse, listed))) if isinstance(listed, list | tuple) else given
        )

    @property
    def varied_rules(self) -> list[str]:
        """The trading rules that some model has as an axis."""
        return [key for key in TRADING_AXES if any(varies(model, key) for model in self.models.values())]

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        data, trading, by_entity = self.data, self.trading, self.split.by_entity
        predicts = self.schedule.predict
        faults = {
            f"split: {self.split.scheme} needs `train`. Add it, or put {WINDOW} in a model's grid.": (
                self.split.train is None
                and isinstance(self.split, VariedWindow)
                and not any(varies(model, WINDOW) for model in self.models.values())
            ),
            "`split.inner` has no effect without the nested check. Add `nested` to `checks`.": (
                self.split.inner and "nested" not in self.checks
            ),
            "`permutations` has no effect without the permutation check. Add `permutation` to `checks`.": (
                "permutations" in self.changed() and "permutation" not in self.checks
            ),
            "`store_limit` has no effect without a `store`. Remove it.": (
                "store_limit" in self.changed() and not self.store
            ),
            "The causality check examines `data.prepare` and functions, and there is none. Remove it.": (
                "causality" in self.checks and data.prepare is None and not self.has_functions
            ),
            "data.features: an estimator needs at least 1 feature. List some, or leave the key out.": (
                data.features == ()
                and not all(one.unfitted or varies(one, FEATURES) for one in self.models.values())
            ),
            "`data.floor` applies to the forecasts of estimators, and there is none. Remove it.": (
                data.floor is not None and not self.has_estimators
            ),
            "`split.unseen` holds out entities, so it needs `data.entity`.": (
                self.split.unseen is not None and data.entity is None
            ),
            "by_entity holds out entities, so it needs `data.entity`.": by_entity and data.entity is None,
            "`trading` needs one clock for all entities, and by_entity has none. Use a scheme over time.": (
                by_entity and trading
            ),
            "baselines: under by_entity no test entity has training rows. Remove entity_mean.": (
                by_entity and Baseline("entity_mean") in self.baselines
            ),
            "The permutation check moves features in time, which leaves their link with each entity's level. "
            "Remove it under by_entity.": by_entity and "permutation" in self.checks,
            "`schedule.predict` needs a saved model. Remove `deploy: false`.": predicts and not self.deploy,
            "`schedule.predict` would score the newest rows, which are sealed. Remove `split.sealed`.": (
                predicts and self.split.sealed
            ),
            "`schedule.predict` tracks later times, and by_entity tests none. Use a scheme over time.": (
                predicts and by_entity
            ),
        }
        # Rules that vary are checked for each candidate.
        if (
            trading
            and not self.varied_rules
            and (fault := trading.fault(data.entity is not None, bool(data.horizon)))
        ):
            faults[fault] = True
        for message, found in faults.items():
            if found:
                raise ValueError(message)
        if "baselines" in self.changed():
            check_baselines(self.baselines, self.models, data.entity is not None)
        return self

    @property
    def has_estimators(self) -> bool:
        return not all(model.unfitted for model in self.models.values())

    @property
    def has_functions(self) -> bool:
        return any(model.function is not None for model in self.models.values())

    @property
    def metric_columns(self) -> tuple[str, ...]:
        own = (metric for metric in self.metrics or () if isinstance(metric, UserMetric))
        return tuple(dict.fromkeys(name for metric in own for name in metric.columns))

    @property
    def baseline_models(self) -> tuple[str, ...]:
        """The models that `baselines` names, which cannot be selected."""
        return tuple(baseline.name for baseline in self.baselines if not baseline.is_built_in)

    def locate(self, path: str) -> str:
        """A path or URL of the study, made independent of the working directory."""
        return path if "://" in path else str(self.folder / Path(path).expanduser())
