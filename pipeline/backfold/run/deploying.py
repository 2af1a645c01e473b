"""The model to deploy: the selected candidate, fitted on the latest rows as the tested ones were."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import config_context

from backfold.audit.auditing import cleared_features
from backfold.cluster.dispatch import call_each
from backfold.data.dtypes import value_dtypes
from backfold.data.entities import part_table, with_parts
from backfold.data.predictions import Kind, Predictions
from backfold.data.preparing.lookback import Lookback, measure_lookback
from backfold.data.preparing.new_rows import features_like, in_universe, prepare_new_rows, with_own_date_order
from backfold.data.preparing.prepare import Prepared, in_time_order, prepare_rows, take_rows
from backfold.data.table import Features
from backfold.data.timeline import Timeline
from backfold.data.views import viewed
from backfold.errors import BackfoldError, InputError
from backfold.fitting.batch import quiet_single_thread
from backfold.fitting.fast_paths.precomputed import as_forecast
from backfold.fitting.jobs import Context
from backfold.fitting.predicting import floored, forecast_with
from backfold.fitting.traits import needs_names
from backfold.io.memory import release_freed_memory
from backfold.io.reading import new_table
from backfold.report.predictions import gap_note
from backfold.run.forecast_times import ForecastTimes
from backfold.run.history.recording import LedgerEntry
from backfold.run.known_ahead import about_missing, missing_ahead, required_features
from backfold.run.model_file import dump_model, earlier_file
from backfold.run.saved_trading import SavedTrading
from backfold.run.unfitted import answer_of, unfitted_lookback
from backfold.splits.schemes import training_start
from backfold.stats.path_rows import forget_long_rows
from backfold.stats.paths import prediction_columns
from backfold.store.digest import digest
from backfold.store.fingerprint import Fingerprints
from backfold.store.run_folder import FORMAT
from backfold.study.secrets import hide_in_text
from backfold.study.spec import Data
from backfold.sweep.executor import Executor
from backfold.usercode.modules import import_function

_log = logging.getLogger(__name__)
_NO_BASELINE = "The baseline {} was not saved for `track`."
Deployment = Callable[[], tuple[dict[str, Any], bytes]]
"""Waits for the refit, and gives the summary's `model` and the model's file."""


@dataclass(frozen=True, eq=False)
class DeployedModel:
    """A fitted estimator, with all that turns raw rows into its features."""

    estimator: Any
    data: dict[str, Any]
    """The study's `read` and the roles of its columns, which also settle the order of tied rows."""
    prepare: Callable[..., Any] | None
    dtypes: dict[str, Any]
    named: bool
    classes: np.ndarray | None
    cutoff: Any
    """The latest time that any training label depends on."""
    # Files of earlier versions lack the fields below, and so take their defaults.
    categories: dict[str, list[str]] | None = None
    input_dtypes: dict[str, Any] | None = None
    """Those that `prepare` was given."""
    lookback: Lookback | None = None
    config: dict[str, Any] | None = None
    """The scikit-learn configuration that it was fitted under."""
    price: str | None = None
    kind: Kind | None = None
    """What a `column` or `function` model gives. None for an estimator."""
    trading: SavedTrading | None = None
    times: ForecastTimes | None = None
    required: tuple[str, ...] = ()
    """The features without which a coming time is not forecast."""
    baselines: dict[tuple[str, str], bytes] | None = field(default=None, repr=False)
    """For tracking, by `model` and `params`. They stay pickled, so `predict` needs nothing that they do."""

    def predict(self, table: Any, weights: bool | None = None) -> pd.DataFrame:
        """Scores the rows of a table or file, labelled or not, in time order.

        `is_forecast` marks the rows that follow every training row, and `label_end` is the time that each
        prediction is for. Rows outside the universe are left out, unless they are still held. So are those
        that lack the history for `prepare`, which are counted in `attrs["lacking_history"]`.
        A study that trades adds `weight`. Where the rows cannot give it, `weights=True` refuses them, and
        the default leaves the column out with a warning.
        """
        if weights and not self.trading:
            raise InputError("This model holds no trading rules. Run the study again, with `trading`.")
        data = Data.checked({"target": "", "horizon": 0} | self.data)
        frame = new_table(table, data.read)
        data = with_own_date_order(data, frame)
        rows, left_out = prepare_new_rows(
            frame, data, self.prepare, self.input_dtypes or {}, self.lookback, self.cutoff, self.price
        )
        # A model that reads the hour learned it in the study's zone.
        zone = getattr(self.cutoff, "tz", None)
        times = rows.times.dt.tz_convert(zone) if zone else rows.times
        local, member = replace(rows, times=times), in_universe(rows, data)
        inside = np.flatnonzero(member)
        present, forecast = self.forecast(members := take_rows(local, inside), data)
        missing = missing_ahead(members, data, self.required, self.times)
        if lacking := about_missing(missing, members, data):
            _log.warning("%s", lacking)
        made = pd.DataFrame(prediction_columns(forecast, self.classes), inside[present]).reindex(times.index)
        if self.trading and weights is not False:
            try:
                if lacking:
                    raise InputError("The latest rows have no forecast.")
                made["weight"] = self.trading.weights(local, data, member, inside[present], forecast)
            except InputError as error:
                refusal = f"No weights can be given. {error}"
                if weights:
                    raise InputError(refusal) from error.__cause__
                _log.warning("%s", refusal)
        entity = {} if (owner := rows.entity) is None else {"entity": owner}
        columns = {**made, "after_cutoff": rows.times > self.cutoff}
        if self.times:
            ends = self.times.label_ends(local, data)
            columns["is_forecast"] = (rows.times > self.times.last_trained) & made["prediction"].notna()
            zoned = zone and isinstance(ends.dtype, pd.DatetimeTZDtype)
            columns["label_end"] = ends.dt.tz_convert(rows.clock.zone) if zoned else ends
        scored = pd.DataFrame({"row": rows.row, "time": rows.times, **entity, **columns})
        if (parts := part_table(rows.frame, rows.entity_columns)) is not None:
            scored = with_parts(scored.astype({"entity": "str"}), parts)
        if not member.all():
            scored = scored[member | _held(scored)].reset_index(drop=True)
        if (
            self.times
            and self.times.horizon
            and self.times.horizon.is_duration
            and (gaps := gap_note(scored))
        ):
            _log.warning("%s", gaps)
        if left_out:
            scored.attrs["lacking_history"] = left_out
        return scored

    def forecast(self, rows: Prepared, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the prepared rows that have a forecast, and their forecasts."""
        if self.kind:
            return self._unfitted(rows, data)
        present, forecast = self._fitted(rows, data)
        complete = ~missing_ahead(rows, data, self.required, self.times).to_numpy(bool).any(axis=1)
        return present[complete], floored(forecast[:, complete], data.floor)

    def _unfitted(self, rows: Prepared, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """A function also reads the rows that only serve as history."""
        every = prepare_rows(rows.frame, data, None, self.price)
        try:
            answer = answer_of(self.estimator, every.in_order()).take(np.argsort(every.order)[rows.order])
            made = Predictions.of(answer, self.classes, self.kind)
        except InputError as error:
            raise InputError(f"The model cannot score these rows: {error}") from error.__cause__
        present = np.flatnonzero(made.present)
        return present, as_forecast(made.take(present), self.classes)

    def _fitted(self, rows: Prepared, data: Data) -> tuple[np.ndarray, np.ndarray]:
        features = features_like(rows, data, self.dtypes, self.categories)
        timeline = Timeline.of(rows.times, rows.entity)
        try:
            inputs = features.frame(slice(None)) if self.named else features.numbers
            with config_context(**self.config or {}):
                return np.arange(len(timeline)), forecast_with(self.estimator, inputs, self.classes, timeline)
        except Exception as error:
            raise InputError(
                f"The model cannot score these rows: {str(error).strip().splitlines()[0]}"
            ) from error


def _held(scored: pd.DataFrame) -> pd.Series:
    """The rows that have a weight, and the next of their entity, which may close it."""
    if "weight" not in scored:
        return pd.Series(False, scored.index)
    held = scored["weight"].abs() > 0
    return held | (held.groupby(scored["entity"]) if "entity" in scored else held).shift(fill_value=False)


class _Refit(NamedTuple):
    card: dict[str, Any]
    begin: Callable[[], Callable[[], DeployedModel]]
    """Begins the fit, and gives a function that waits for it."""


def begin_deploying(
    executor: Executor,
    entry: LedgerEntry,
    candidate: int,
    baselines: Sequence[int],
    optional: Callable[[str], AbstractContextManager[None]],
) -> Deployment:
    """Begins the refits, unless an earlier run's file is the same and can be copied.

    A baseline's work is done within `optional`, so that its failure does not cost the model.
    """
    own, others = _plan_refit(executor, candidate), {}
    for number in baselines:
        one = executor.plan.candidates[number]
        with optional(_NO_BASELINE.format(one.model)):
            others[one.model, one.params] = _plan_refit(executor, number)

    def card_with(names: Sequence[tuple[str, str]]) -> dict[str, Any]:
        if not names:
            return own.card
        key = digest(own.card["key"], [(name, others[name].card["key"]) for name in names]).hex()
        return own.card | {
            "key": key,
            "baselines": [{"model": name, "params": params} for name, params in names],
        }

    def with_card(content: bytes, names: Sequence[tuple[str, str]]) -> tuple[dict[str, Any], bytes]:
        return card_with(names) | {"sha256": hashlib.sha256(content).hexdigest()}, content

    if (earlier := earlier_file(entry, card_with(list(others))["key"])) is not None:
        return partial(with_card, earlier, list(others))
    fitted, begun = own.begin(), {name: one.begin() for name, one in others.items()}

    def completed() -> tuple[dict[str, Any], bytes]:
        model, saved = fitted(), {}
        for name, baseline in begun.items():
            with optional(_NO_BASELINE.format(name[0])):
                saved[name] = dump_model(baseline())
        return with_card(dump_model(replace(model, baselines=saved)), list(saved))

    return completed


def _plan_refit(executor: Executor, candidate: int) -> _Refit:
    plan = executor.plan
    study, table, timeline = plan.study, plan.labelled.table, plan.labelled.table.timeline
    chosen, source = plan.candidates[candidate], plan.inputs.source
    unfitted = chosen.estimator if chosen.unfitted else None
    features = Features({}, np.empty((0, 0))) if unfitted else viewed(table, chosen.view).features
    prepare = import_function(study.data.prepare, study.folder) if study.data.prepare else None
    roles = {"time", "entity", "target", "label", "horizon", "label_end", "features", "weight", "universe"}
    data = study.data.model_dump(include={*roles, "floor"}, exclude_defaults=True)
    data |= {"horizon": data.get("horizon"), "read": plan.inputs.read}
    price = study.trading.price if study.trading else None
    scheme = plan.context.scheme
    first = training_start(scheme.with_window(chosen.view.window), timeline, plan.sealed_from)
    # As in the backtest, a proportional position takes its scale from the longest window.
    longest = training_start(scheme, timeline, plan.sealed_from) if chosen.view.window else first
    trading = SavedTrading.of(replace(plan.context.scorer_of(candidate), table=table), study.data, longest)
    inputs, lookback = None, None
    if source is not None and (prepare or (unfitted and unfitted.column is None)):
        inputs = value_dtypes(in_time_order(source, study.data)[0])
        if unfitted:
            lookback = unfitted_lookback(plan, candidate, prepare)
        elif prepare:
            lookback = measure_lookback(source, study.data, prepare, features.names)
    times = ForecastTimes.of(timeline, study.data.horizon)
    required = required_features(features, cleared_features(plan))
    described = Fingerprints().of(
        (
            prepare,
            data,
            price,
            first,
            features.categories,
            repr(inputs),
            repr(lookback),
            unfitted,
            trading,
            repr(times),
            required,
        )
    )
    key = digest(
        plan.keys.whole_fit, plan.candidate_keys[candidate], executor.store.generation, described
    ).hex()
    cutoff = timeline.end[first:].max()
    card = {
        "format": FORMAT,
        "key": key,
        "features": {name: str(dtype) for name, dtype in features.dtypes.items()},
        "rows": len(table) - first,
        "first_time": timeline.describe(timeline.time[first]),
        "label_cutoff": timeline.describe(cutoff),
        "history_steps": (lookback.steps or "all") if lookback else 0,
    }
    if table.classes is not None:
        card["classes"] = table.classes[np.unique(table.target[0 if unfitted else first :])].tolist()
    model = partial(
        DeployedModel,
        data=data,
        prepare=prepare,
        dtypes=features.dtypes,
        named=needs_names(chosen.estimator, features),
        classes=table.classes,
        cutoff=timeline.clock.times([cutoff])[0],
        categories=features.categories,
        input_dtypes=inputs,
        lookback=lookback,
        config=plan.context.config,
        price=price,
        kind=table.predictions[candidate].kind if unfitted else None,
        trading=trading,
        times=times,
        required=required,
    )

    def begin() -> Callable[[], DeployedModel]:
        if unfitted:
            return partial(model, unfitted)
        fitted = executor.begin(partial(_refitted, executor, candidate, first))
        return lambda: model(fitted())

    return _Refit(card, begin)


def _refitted(executor: Executor, candidate: int, first: int) -> Any:
    forget_long_rows(executor.plan.context.scorer)
    (fitted,) = call_each(executor.runner(), _refit, [(candidate, first)])
    if isinstance(fitted, str):
        raise BackfoldError(fitted)
    return fitted


def _refit(context: Context, task: tuple[int, int]) -> Any:
    """A candidate fitted on the labelled rows from a position on, or the cause of the failure."""
    candidate, first = task
    # The fit needs copies of all rows, and is often the process's peak.
    context.worker_cache.fold_data = None
    if trader := context.scorer.trader:
        trader.make_room()
    release_freed_memory()
    try:
        with quiet_single_thread(context):
            labelled = context.table.timeline.labelled
            index = np.arange(len(context.table)) if labelled is None else np.flatnonzero(labelled)
            return context.fit(candidate, index[first:])
    except Exception as error:
        return hide_in_text(f"{type(error).__name__}: {error}")
