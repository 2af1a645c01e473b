"""Holds forecasts against the labels and prices that have come since."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from backfold.data.build import NothingLabelled, build_table
from backfold.data.preparing.prepare import take_rows
from backfold.data.table import Table
from backfold.errors import InputError
from backfold.metrics.outcomes import SCALE, Outcomes
from backfold.metrics.scorer import Scorer
from backfold.run.saved_trading import SavedTrading
from backfold.run.tracking.forecasts import NewRows, as_columns, as_fields, baseline_prefix, positions_in
from backfold.splits.folds import Block, Fold, Folds
from backfold.splits.purge import Zone
from backfold.splits.rows import Rows
from backfold.stats.baselines.choosing import WINDOW
from backfold.stats.baselines.naive import POSITIONS, NaiveForecasts
from backfold.stats.baselines.past_labels import PastLabels
from backfold.stats.paths import Paths
from backfold.stats.tracking.ranges import Record
from backfold.stats.tracking.reference import Measure, Reference, returns_record
from backfold.study.baselines import Baseline
from backfold.study.scheme import Scheme
from backfold.study.spans import Span
from backfold.study.spec import StudySpec
from backfold.study.trading import Trading
from backfold.trading.simulation import Trader


class Results(NamedTuple):
    record: Record
    table: pd.DataFrame
    """The same rows, as they are saved."""
    unmatched: int = 0
    """The rows that are left out because a baseline of the study's own has no forecast for them."""


@dataclass(frozen=True, eq=False)
class Live:
    new: NewRows
    issued: pd.DataFrame
    """As `NewRows.forecasts` gives them, perhaps from several models of one study."""
    reference: Reference
    trading: SavedTrading | None
    """The rules by which they are traded."""

    def results(self, measure: Measure) -> Results:
        index, own, unmatched = np.empty(0, int) if self._table is None else self._index(measure), None, 0
        if len(index) and measure.baseline.is_model:
            present, own = self._own_baseline(measure, index)
            index, unmatched = index[present], int((~present).sum())
        if self._table is None or not len(index):
            nothing = np.empty(0)
            record = Record(
                measure.metric, Outcomes(nothing, None, nothing, nothing, nothing), nothing[None, None], None
            )
            return Results(record, pd.DataFrame({"time": self.new.rows.times[:0]}), unmatched)
        if measure.kind == "returns":
            return Results(*self._returns(measure, self._table, index, own), unmatched)
        index, baseline = self._built_in(measure, self._table, index) if own is None else (index, own)
        return Results(*self._scores(measure, self._table, index, baseline), unmatched)

    @property
    def waiting(self) -> int:
        if self._table is None:
            return len(self.issued)
        return int((positions_in(self.issued, self.new.keys) >= 0).sum()) - len(
            self._index(self.reference.measures[0])
        )

    @property
    def lacks_earlier_labels(self) -> bool:
        """Whether the table begins too late to fill a moving average's first windows."""
        if self._table is None or not (self._position >= 0).any():
            return False
        step = self._table.timeline.step
        baselines = (_baseline_of(one) for one in self.reference.measures if not one.baseline.is_model)
        return any(step[self._position >= 0][0] - step[0] < (one.window or 0) for one in baselines)

    @cached_property
    def _rules(self) -> Trading | None:
        if not (saved := self.trading):
            return None
        stated = self.new.reference.run.facts.study["trading"]
        costs = {key: stated[key] for key in ("cost_bps", "borrow_bps", "benchmark") if key in stated}
        return Trading.model_construct(**saved.rules, **costs)

    @cached_property
    def _first_row(self) -> int:
        """Where the table begins, so that a `rebalance` in steps falls where it did in the study."""
        timeline, saved, rules = self.new.timeline, self.trading, self._rules
        if not (
            saved and rules and rules.rebalance and (lacking := len(saved.steps_before(timeline, rules)))
        ):
            return 0
        return int(timeline.step.searchsorted(int(rules.rebalance.amount) - lacking))

    @cached_property
    def _table(self) -> Table | None:
        """Labelled as the study's was. Its `row` is the position among the prepared rows."""
        new, classes = self.new, self.new.model.classes
        # The features say how late a label that does not look ahead is known.
        features = tuple(name for name in new.reference.run.facts.data.features if name in new.rows.frame)
        data = new.data.model_copy(update={"features": features})
        study = StudySpec.model_construct(data=data, models={}, trading=self._rules)
        rows = take_rows(replace(new.rows, row=np.arange(len(new.rows.row))), slice(self._first_row, None))
        try:
            return build_table(study, rows, classes is not None, classes)
        except NothingLabelled:
            return None

    @cached_property
    def _position(self) -> np.ndarray:
        """For each row of the table, that of its forecast, or -1."""
        assert self._table is not None
        return positions_in(self.issued, self.new.keys)[self._table.row]

    def _index(self, measure: Measure) -> np.ndarray:
        """The table's rows that have a forecast and, for a score, a label that has ended."""
        assert self._table is not None
        timeline, kept, horizon = self._table.timeline, self._position >= 0, self.new.data.horizon
        if measure.kind == "score":
            kept &= timeline.end <= timeline.steps[-1]
            kept &= True if timeline.labelled is None else timeline.labelled
            if horizon and horizon.unit == "steps" and not self.new.data.label:
                kept &= timeline.step + horizon.amount < len(timeline.steps)
        return np.flatnonzero(kept)

    def _scorer(self, table: Table) -> Scorer:
        directions = self.reference.run.facts.data.directions
        return Scorer(table, (), directions=tuple(directions) if directions else None)

    def _own_baseline(self, measure: Measure, index: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Which of the rows have a forecast from a baseline of the study's own, and those forecasts."""
        assert self._table is not None
        made, prefix = self.issued.iloc[self._position[index]], baseline_prefix(measure)
        if measure.column:
            # Read afresh, like the outcomes, since whatever fills it may run after the schedule.
            made = self.new.baseline_forecasts(measure, self.new.keys["row"].iloc[self._table.row[index]])
        if prefix + "prediction" not in made:
            return np.zeros(len(index), bool), None
        present = made[prefix + "prediction"].notna().to_numpy()
        return present, as_fields(made[present], self._table.classes, prefix)

    def _built_in(
        self, measure: Measure, table: Table, index: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows that the baseline can forecast, and its forecasts."""
        if measure.against_zero:
            return index, None
        issued = self.issued.iloc[self._position[index]]
        if measure.is_learned:
            return index, as_fields(issued, table.classes, baseline_prefix(measure))
        earlier = int(table.timeline.latest_end.searchsorted(table.timeline.time[index[0]]))
        like = Paths(_one_split(table, earlier, index), self._scorer(table), {(0, 0): 0}, {})
        if measure.metric.is_loss and table.task in measure.metric.needs_probabilities:
            self._require_training_rows(measure, table)
        naive = NaiveForecasts(PastLabels(table, self.new.data)).paths(
            _baseline_of(measure), like, measure.metric
        )
        if not len(naive.index):
            return naive.index, None
        full = table.classes is None and measure.baseline.key in POSITIONS
        return naive.index, naive.forecast(0) * (issued["scale"].to_numpy() if full else 1)

    def _require_training_rows(self, measure: Measure, table: Table) -> None:
        facts = self.reference.run.facts
        rows = facts.model.rows if facts.model else facts.data.labelled
        if (table.timeline.time < table.timeline.time[self._position >= 0][0]).sum() < rows / 2:
            raise InputError(
                f"The baseline, {measure.baseline.label}, learns its probabilities from the model's training "
                f"rows, and most of those are missing. Give the study's own rows before the new ones."
            )

    def _scores(
        self, measure: Measure, table: Table, index: np.ndarray, baseline: np.ndarray | None
    ) -> tuple[Record, pd.DataFrame]:
        issued, timeline = self.issued.iloc[self._position[index]], table.timeline
        rows = self.new.keys.iloc[table.row[index]].drop(columns="checksum").reset_index(drop=True)
        rows = rows if timeline.entity is not None else rows.drop(columns="entity")
        outcomes = replace(self._scorer(table).outcomes(index), labelled=None)
        forecast = as_fields(issued, table.classes)
        scales = self.reference.scales(measure, rows.get("entity"), len(rows))
        columns = {
            "label_end": timeline.clock.times(timeline.end[index]),
            "target": table.labels(index),
            "weight": outcomes.weight,
            **as_columns(forecast, table.classes),
            **({} if baseline is None else as_columns(baseline, table.classes, "baseline_")),
            SCALE + measure.metric.name: None if scales is None else scales[0],
            "run": issued["run"].to_numpy() if "run" in issued else None,
        }
        record = Record(measure.metric, outcomes, forecast[None], _one_path(baseline), scales)
        return record, rows.assign(**{name: one for name, one in columns.items() if one is not None})

    def _returns(
        self, measure: Measure, table: Table, index: np.ndarray, own: np.ndarray | None
    ) -> tuple[Record, pd.DataFrame]:
        """`own` holds the forecasts of a baseline of the study's own."""
        position, facts = self._position[index], self.reference.run.facts
        returns = self._traded(position, as_fields(self.issued.iloc[position], table.classes))
        forecast, baseline = self._built_in(measure, table, index)[1] if own is None else own, None
        if forecast is not None:
            # Where the rules are an axis, such a baseline has its own.
            differ = own is not None and facts.trading and facts.trading.varied
            live = replace(self, trading=self.new.baseline(measure).trading) if differ else self
            by_time = live._traded(position, forecast).set_index("time")["net"]
            returns["baseline_net"] = baseline = by_time.reindex(returns["time"], fill_value=0).to_numpy()
        net, per_year = returns["net"].to_numpy()[None, None], self.reference.run.periods_per_year
        return returns_record(measure.metric, net, _one_path(_one_path(baseline)), per_year), returns

    def _traded(self, position: np.ndarray, forecast: np.ndarray) -> pd.DataFrame:
        """The returns of forecasts for the issued rows at these positions."""
        table = self._table
        assert table is not None
        assert self._rules is not None
        place = pd.Index(position).get_indexer(self._position)
        index = np.flatnonzero(place >= 0)
        scale = self.issued["scale"].to_numpy()[self._position[index]]
        outcomes = self._scorer(table).outcomes(index).with_scale(scale, Trader(table, self._rules))
        columns = outcomes.trade(forecast[:, place[index]]).by_step()
        times = table.timeline.clock.times(table.timeline.steps[columns.pop("step")])
        return pd.DataFrame({"time": times, **columns})


def _one_path(values: np.ndarray | None) -> np.ndarray | None:
    return None if values is None else values[None]


def _baseline_of(measure: Measure) -> Baseline:
    name = measure.baseline.name
    setting = measure.baseline.key.removeprefix(name).removeprefix("_")
    if name == "moving_average":
        return Baseline(name, window=int(setting or WINDOW))
    return Baseline(name, season=Span.parse(setting) if setting else None)


def _one_split(table: Table, earlier: int, index: np.ndarray) -> Folds:
    """It trains on the `earlier` rows, and tests those at `index`."""
    tested = np.zeros(len(table), bool)
    tested[index] = True
    first, last = table.timeline.time[index[[0, -1]]]
    zone = Zone(first, last)
    block = Block(0, Rows.where(tested), len(index), first, last, zone, zone, index[:1])
    fold = Fold(replace(Rows.between(0, earlier), labelled=True), (0,), earlier)
    return Folds(Scheme.model_construct(), table.timeline, (block,), (fold,), np.zeros((1, 1), int))
