"""What is tracked of a run, against which baseline, and what its backtest saved of that."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from backfold.errors import InputError
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import Outcomes, constant_forecast
from backfold.metrics.registry import DEFAULT_METRIC, TRADING_METRIC, is_built_in, metric_named
from backfold.stats.diff.pairing import TradedSteps, directions_of
from backfold.stats.diff.reading import ComparedRun, SavedPaths, forecast_columns, forecast_fields, names_of
from backfold.stats.tracking.ranges import Expectation, Record
from backfold.store.summary import BaselineFacts
from backfold.trading.calendars import periods_per_year

# For times that are plain numbers.
_STEPS_A_YEAR = 252
_CONSTANT = BaselineFacts(
    name="constant", key="constant", label="a constant forecast", counts=True, value=None, rows=0
)
Kind = Literal["score", "returns"]


@dataclass(frozen=True, eq=False)
class Measure:
    kind: Kind
    metric: Metric
    baseline: BaselineFacts
    column: str | None = None
    """The column that holds the baseline's forecasts, if it is a `column` model."""
    saved: tuple[str, str] | None = None
    """The baseline's `model` and `params`, if it was saved with the run's model."""

    @property
    def against_zero(self) -> bool:
        return self.baseline.key == "constant" and self.metric.baseline == "zero"

    @property
    def is_learned(self) -> bool:
        """Whether the baseline's forecasts come from training rows, and so from the run's folder."""
        return self.baseline.key in ("constant", "entity_mean") and not self.against_zero


@dataclass(frozen=True, eq=False)
class Reference:
    run: ComparedRun
    trades: bool
    """Whether the saved model holds trading rules."""
    saved: Collection[tuple[str, str]] = ()
    """The baselines that it holds, for a run without a folder, whose summary has no `model` to list them."""

    def __post_init__(self) -> None:
        facts = self.run.facts
        if facts.scheme == "by_entity":
            raise InputError(
                "This run tested new entities and not later times, so it foretells no range for a stretch of "
                "time. To track the model, run the study with a scheme over time."
            )
        if facts.sealed and not facts.sealed.opened:
            raise InputError(
                "This run's sealed period follows its model's cut-off, so tracking would open it unrecorded. "
                "Run the study with --open-sealed, and track that run."
            )

    @cached_property
    def measures(self) -> list[Measure]:
        facts = self.run.facts
        own = {one.name for one in facts.own_metrics}
        names = [facts.metric, *facts.winner.split_means, DEFAULT_METRIC[facts.data.task]]
        metrics = [
            metric_named(name, facts.data.task) for name in names if is_built_in(name) and name not in own
        ]
        first = metrics[0] if metrics[0].name == facts.metric else None
        score = next(metric for metric in metrics if not metric.needs_trading)
        found = [self._against_strongest("score", score, facts.baselines if score is first else [])]
        if facts.trading and self.trades:
            selects = first is not None and first.needs_trading
            metric = metrics[0] if selects else metric_named(TRADING_METRIC, facts.data.task)
            baselines = facts.baselines if selects else facts.trading.baselines
            found.append(self._against_strongest("returns", metric, baselines))
        return found

    def _against_strongest(self, kind: Kind, metric: Metric, baselines: list[BaselineFacts]) -> Measure:
        """Of those that count and can forecast new rows."""
        facts = self.run.facts
        saved = [(one.model, one.params) for one in facts.model.baselines] if facts.model else self.saved
        for one in (one for one in baselines if one.counts):
            if not one.is_model:
                return Measure(kind, metric, one)
            column = facts.study["models"][one.name].get("column")
            if (name := (one.name, self._candidate(one)["params"])) in saved:
                return Measure(kind, metric, one, column, name)
            # With classes, new rows may not show what kind of forecast a column holds.
            if column and kind == "score" and not facts.data.classes:
                return Measure(kind, metric, one, column)
        return Measure(kind, metric, _CONSTANT)

    def _candidate(self, baseline: BaselineFacts) -> pd.Series:
        number = int(baseline.key.removeprefix("candidate_"))
        return self.run.read("candidates", ["params", "learns"]).iloc[number]

    def expectations(self) -> Iterator[tuple[Measure, Expectation]]:
        run = self.run
        for measure in self.measures:
            times, record = (self._scores if measure.kind == "score" else self._returns)(measure)
            steps = pd.Index(times.unique())
            dated = isinstance(steps, pd.DatetimeIndex) and len(steps) > 1
            stated = run.facts.trading and run.facts.trading.periods_per_year
            per_year = periods_per_year(steps) if dated else stated or _STEPS_A_YEAR
            overlap = measure.metric.overlap or run.label_steps(len(steps))
            fitted = measure.saved is not None and bool(self._candidate(measure.baseline)["learns"])
            two_sided = run.two_sided and (fitted or run.learns())
            yield measure, Expectation.of(record, overlap, per_year, two_sided, len(self.measures))

    def learned(self, measure: Measure, entity: pd.Series | None, rows: int) -> np.ndarray:
        """(fields, rows): the baseline's forecasts as the backtest's last split learned them."""
        level = np.repeat(self._constants(measure)[:, self._splits[0, -1], None], rows, axis=1)
        name = f"baseline_{measure.baseline.key}_predictions"
        if entity is None or name not in self.run.facts.tables:
            return level
        table = self._table(name, "split", "entity")
        latest = table.iloc[np.argsort(table["split"] == self._splits[0, -1], kind="stable")]
        fields = forecast_fields(latest, self.run.facts.data.classes)
        return _of_entities(fields, latest["entity"], entity, level)

    def scales(self, measure: Measure, entity: pd.Series | None, rows: int) -> np.ndarray | None:
        """(1, rows): each entity's last scale, for a scaled error."""
        if (scales := (saved := self._saved).scales) is None or not measure.metric.scaled:
            return None
        if entity is None:
            return np.full((1, rows), scales[0, -1])
        return _of_entities(scales[:1], saved.rows["entity"], entity, np.full((1, rows), np.nan))

    @cached_property
    def _saved(self) -> SavedPaths:
        return self.run.predictions(self.measures[0].metric)

    @cached_property
    def _splits(self) -> np.ndarray:
        """(paths, rows)"""
        splits = self.run.read(self.run.prediction_table, ["split"])["split"]
        return splits.to_numpy().reshape(self.run.facts.paths, -1)

    def _table(self, name: str, *keys: str) -> pd.DataFrame:
        return self.run.read(name, [*keys, *forecast_columns(self.run.facts.data.classes)])

    def _constants(self, measure: Measure) -> np.ndarray:
        """(fields, splits). Where the run saved none for this metric, the tested rows' average."""
        facts, rows = self.run.facts, self._saved.rows
        if "baseline_predictions" in facts.tables and measure.metric.name == facts.metric:
            table = self._table("baseline_predictions", "baseline")
            return forecast_fields(table[table["baseline"] == table["baseline"][0]], facts.data.classes)
        target, classes = rows["target"].to_numpy(), facts.data.classes
        labels = target if classes is None else target == np.arange(len(classes))[:, None]
        level = constant_forecast(np.average(labels, axis=-1, weights=rows.get("weight")))
        return np.repeat(level[:, None], facts.splits, axis=1)

    def _scores(self, measure: Measure) -> tuple[pd.Series, Record]:
        saved, rows, baseline = self._saved, self._saved.rows, None
        kept = np.ones(len(rows), bool)
        if measure.baseline.key != "constant":
            table = self._table(f"baseline_{measure.baseline.key}_predictions", "split", "row", "entity")
            keys = [key for key in ("split", "row", "entity") if key in table]
            index = pd.MultiIndex.from_frame(table[keys])
            places = np.array(
                [
                    index.get_indexer(pd.MultiIndex.from_frame(rows.assign(split=split)[keys]))
                    for split in (self._splits if "split" in keys else self._splits[:1])
                ]
            )
            kept &= (places >= 0).all(axis=0)
            baseline = forecast_fields(table, self.run.facts.data.classes)[:, places[:, kept]].swapaxes(0, 1)
        elif not measure.against_zero:
            baseline = self._constants(measure)[:, self._splits].swapaxes(0, 1)
        rows = rows[kept]
        outcomes = Outcomes(
            rows["target"].to_numpy(),
            rows["weight"].to_numpy(float) if "weight" in rows else None,
            pd.factorize(rows["time"])[0],
            pd.factorize(rows["entity"])[0] if "entity" in rows else np.zeros(len(rows), int),
            np.ones(len(rows)),
            directions=directions_of(measure.metric, self.run, self.run),
        )
        scales = None if saved.scales is None else saved.scales[:, kept]
        return rows["time"], Record(measure.metric, outcomes, saved.forecasts[..., kept], baseline, scales)

    def _returns(self, measure: Measure) -> tuple[pd.Series, Record]:
        saved, baseline = self.run.returns(), None
        times = saved.rows["time"]
        if not measure.against_zero:
            table = self.run.read(f"baseline_{measure.baseline.key}_returns", ["time", "path", "net"])
            by_path = table.pivot(index="time", columns="path", values="net").reindex(times, fill_value=0)
            baseline = by_path.to_numpy(float).T[:, None]
        return times, returns_record(measure.metric, saved.forecasts, baseline, self.run.periods_per_year)


def returns_record(metric: Metric, net: np.ndarray, baseline: np.ndarray | None, per_year: float) -> Record:
    zeros = np.zeros(steps := net.shape[-1])
    outcomes = TradedSteps(zeros, None, np.arange(steps), zeros, zeros, per_year=per_year)
    return Record(metric, outcomes, net, baseline)


def _of_entities(values: np.ndarray, owners: pd.Series, wanted: pd.Series, default: np.ndarray) -> np.ndarray:
    """For each wanted entity, the last column of `values` that it owns."""
    last = np.flatnonzero(~owners.duplicated(keep="last"))
    codes, names = pd.factorize(wanted)
    found = pd.Index(names_of(pd.Index(owners.iloc[last]))).get_indexer(names_of(names))[codes]
    return np.where(found < 0, default, values[:, last[found]])
