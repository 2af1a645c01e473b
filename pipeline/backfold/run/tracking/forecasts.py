"""A saved model's forecasts of the rows that it cannot have learned from, in a table that can be kept."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.dtypes import holds_numbers
from backfold.data.preparing.new_rows import in_universe, prepare_new_rows, with_own_date_order
from backfold.data.preparing.prepare import Prepared, take_rows
from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.io.columns import all_matches, find_column
from backfold.metrics.outcomes import DECISION_SCORE
from backfold.run.deploying import DeployedModel
from backfold.run.model_file import unpickle_model
from backfold.stats.diff.reading import forecast_columns, forecast_fields, names_of
from backfold.stats.paths import prediction_columns
from backfold.stats.tracking.reference import Measure, Reference
from backfold.study.spec import Data
from backfold.study.unfitted import UnfittedModel

_log = logging.getLogger(__name__)
_PLACE = ["time", "entity"]


@dataclass(frozen=True, eq=False)
class NewRows:
    """A table as a run's model sees it."""

    reference: Reference
    model: DeployedModel
    frame: pd.DataFrame

    @cached_property
    def data(self) -> Data:
        """An early release's model lacks the label's roles, which its summary has."""
        stated = self.reference.run.facts.study["data"]
        roles = {key: stated.get(key) for key in ("target", "horizon", "label_end", "label", "weight")}
        return with_own_date_order(Data.checked(roles | self.model.data), self.frame)

    @cached_property
    def rows(self) -> Prepared:
        model = self.model
        types = model.input_dtypes or {}
        rows, _ = prepare_new_rows(
            self.frame, self.data, model.prepare, types, model.lookback, model.cutoff, model.price
        )
        zone = getattr(model.cutoff, "tz", None)
        return replace(rows, times=rows.times.dt.tz_convert(zone)) if zone else rows

    @property
    def lacks_history(self) -> bool:
        """Whether the rows that only served as history for `prepare` reach past the cut-off."""
        return bool(self.model.lookback) and bool(self.rows.times.iloc[0] > self.model.cutoff)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.rows.times, self.rows.entity)

    @cached_property
    def keys(self) -> pd.DataFrame:
        """What finds each row again in a later table. `checksum` tells tied rows apart."""
        rows, data, timeline = self.rows, self.data, self.timeline
        later = all_matches(filter(None, [data.target, data.label_end, data.weight]), rows.frame.columns)
        known = all_matches(self.model.dtypes, rows.frame.columns) or rows.frame.columns.difference(later)
        entity = "" if timeline.entity is None else np.array(names_of(timeline.entities))[timeline.entity]
        values = rows.frame[sorted(known)]
        # In types that a later file's empty cells cannot change, and that rounding seldom does.
        types = {name: "float32" if holds_numbers(values[name]) else "str" for name in values}
        checksum = pd.util.hash_pandas_object(values.astype(types), index=False).to_numpy()[rows.order]
        return pd.DataFrame({"row": rows.row, "time": rows.times, "entity": entity, "checksum": checksum})

    def unseen(self, at_cutoff: bool) -> np.ndarray:
        """Which rows follow every training label. With `at_cutoff`, also those at which the last one ends."""
        timeline, horizon = self.timeline, self.data.horizon
        cutoff = timeline.clock.ticks(pd.Index([self.model.cutoff]))[0]
        last = timeline.clock.ticks(pd.Index([self._last_labelled]))[0]
        later = (timeline.time > last) & (timeline.time >= cutoff if at_cutoff else timeline.time > cutoff)
        if horizon and horizon.unit == "steps" and (timeline.steps[0] <= last or cutoff == last):
            # The cut-off stops at the study's last time, though labels that were given there reach further.
            passed = timeline.step + 1 - timeline.steps.searchsorted(last, "right")
            later &= passed >= horizon.amount + (not at_cutoff)
        return later

    @cached_property
    def ahead(self) -> np.ndarray:
        """Which rows follow their entity's last value of a built-in label's column: they are yet to come."""
        rows, label, timeline = self.rows, self.data.label, self.timeline
        if label is None:
            return np.zeros(len(timeline), bool)
        observed = rows.column(find_column(rows.frame, label.column, "label")).notna()
        entity = np.zeros(len(timeline), int) if timeline.entity is None else timeline.entity
        last = pd.Series(np.where(observed, timeline.step, -1)).groupby(entity).transform("max")
        return timeline.step > last.to_numpy()

    @property
    def _last_labelled(self) -> object:
        facts, cutoff = self.reference.run.facts, self.model.cutoff
        # The summary's last time is the one before a sealed period, even where the model learned from that.
        if facts.sealed:
            return cutoff
        return pd.Timestamp(facts.data.end) if self.timeline.clock.dated else pd.to_numeric(facts.data.end)

    def _forecast(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the wanted rows that have a forecast, and their forecasts."""
        model, rows = self.model, self.rows
        # A function model reads the earlier rows too.
        inside = np.flatnonzero(in_universe(rows, self.data) & (wanted | bool(model.kind)))
        forecast = np.empty((1 if model.classes is None else 2 + len(model.classes), 0))
        if len(inside):
            present, forecast = model.forecast(take_rows(rows, inside), self.data)
            inside = inside[present]
        return inside[wanted[inside]], forecast[:, wanted[inside]]

    def forecasts(self, measures: list[Measure], issuing: bool = False) -> pd.DataFrame:
        """With the `keys`, and with the forecasts of each baseline that the model's run decides.

        A schedule that is `issuing` them takes the rows at the cut-off too, and no baseline may stop it.
        """
        model = self.model
        index, forecast = self._forecast(self.unseen(issuing))
        keys = self.keys.iloc[index].reset_index(drop=True)
        columns: dict[str, Any] = dict(as_columns(forecast, model.classes))
        if model.times:
            keys["label_end"] = (
                model.times.label_ends(self.rows, self.data).iloc[index].reset_index(drop=True)
            )
        for measure in (one for one in measures if one.saved and not one.column and len(keys)):
            try:
                columns |= self.baseline_forecasts(measure, keys["row"], issuing).items()
            except InputError as error:
                if not issuing:
                    raise
                _log.warning("The newest forecasts cannot be tracked. %s", error)
        for measure in (one for one in measures if one.is_learned):
            entity = None if self.timeline.entity is None else keys["entity"]
            learned = self.reference.learned(measure, entity, len(keys))
            columns |= as_columns(learned, model.classes, baseline_prefix(measure))
        return keys.assign(**columns, **({"scale": model.trading.scale} if model.trading else {}))

    def baseline(self, measure: Measure) -> DeployedModel:
        """The one of the study's models that is the measure's baseline."""
        with _named(measure):
            if measure.saved and (content := (self.model.baselines or {}).get(measure.saved)):
                return unpickle_model(content)
            if measure.column and self.model.classes is None:
                return replace(self.model, estimator=UnfittedModel(measure.column), kind="values")
            raise InputError("It was not saved with the model in use. That run's notes say why.")

    def baseline_forecasts(self, measure: Measure, row: pd.Series, at_cutoff: bool = False) -> pd.DataFrame:
        """That baseline's, for the rows with these numbers, and missing where it has none."""
        own = replace(self, model=self.baseline(measure))
        with _named(measure):
            # With a longer window than the model's, an estimator may have learned a label that ends later.
            unseen = True if own.model.kind else own.unseen(at_cutoff)
            index, forecast = own._forecast(np.isin(own.rows.row, row) & unseen)
        columns = as_columns(forecast, own.model.classes, baseline_prefix(measure))
        return pd.DataFrame(columns, own.rows.row[index]).reindex(row).reset_index(drop=True)


@contextmanager
def _named(measure: Measure) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        what = f"column {measure.column!r}" if measure.column else f"model {measure.baseline.name!r}"
        raise InputError(f"The backtest's baseline is the {what}. {error}") from error.__cause__


def baseline_prefix(measure: Measure) -> str:
    return "baseline_" if measure.kind == "score" else "trading_baseline_"


def as_columns(forecast: np.ndarray, classes: np.ndarray | None, prefix: str = "") -> dict[str, np.ndarray]:
    columns = prediction_columns(forecast, classes)
    if classes is not None and len(classes) == 2:
        columns["decision_score"] = forecast[DECISION_SCORE]
    return {prefix + name: column for name, column in columns.items()}


def as_fields(table: pd.DataFrame, classes: np.ndarray | None, prefix: str = "") -> np.ndarray:
    names = None if classes is None else classes.tolist()
    own = {name: table[prefix + name] for name in forecast_columns(names) if prefix + name in table}
    return forecast_fields(pd.DataFrame(own), names)


def positions_in(issued: pd.DataFrame, keys: pd.DataFrame) -> np.ndarray:
    """For each row of `keys`, the position of its forecast, or -1. Corrected features do not lose a row."""
    both = pd.concat([issued, keys], join="inner", ignore_index=True)
    later = np.arange(len(both)) >= len(issued)
    place = both.groupby(_PLACE, sort=False).ngroup().to_numpy()
    tied = np.bincount(place, pd.DataFrame({"place": place, "later": later}).duplicated())[place] > 0
    rows = pd.DataFrame({"place": place, "checksum": both["checksum"].where(tied, 0)})
    rows["repeat"] = rows.groupby([later, "place", "checksum"], sort=False).cumcount()
    return pd.MultiIndex.from_frame(rows[~later]).get_indexer(pd.MultiIndex.from_frame(rows[later]))
