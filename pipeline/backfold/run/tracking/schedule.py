"""What a scheduled run does once it is saved: it issues forecasts, tracks them, and removes old runs."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd
from pydantic import BaseModel

from backfold.data.build import read_input
from backfold.errors import BackfoldError, InputError
from backfold.report.predictions import forecast_period
from backfold.report.track import track_lines
from backfold.run.model_file import is_signed, load_model
from backfold.run.saved_trading import SavedTrading
from backfold.run.state import Notify, Run
from backfold.run.tracking.forecasts import NewRows, positions_in
from backfold.run.tracking.judging import judge
from backfold.run.tracking.live import Live
from backfold.stats.diff.reading import ComparedRun
from backfold.stats.tracking.reference import Reference
from backfold.store.digest import digest
from backfold.store.run_folder import FORMAT, MODEL, Content, SavedRun, as_json, locked, write_files
from backfold.store.scheduled import ScheduledRun, prune_runs, scheduled_runs
from backfold.store.track_summary import TrackSummary

NEWEST, _STATE = "newest.parquet", "state.json"
_LABEL_KEYS = ("time", "entity", "target", "label", "horizon", "label_end")


class _State(BaseModel, defer_build=True):
    format: int = FORMAT
    model: str | None = None
    """The run whose model is in use."""
    first: str | None = None
    """The run whose model began the record, and whose backtest foretells its range."""
    out_of_range: bool = False
    no_model: bool = False
    """Each is saved as true only once `notify` has its alert."""

    def files(self) -> dict[str, Content]:
        return {_STATE: as_json(self.model_dump())}


class _Origin(NamedTuple):
    """The run that began the record, and the trading rules that the record is traded by."""

    run: ScheduledRun
    trading: SavedTrading | None


def follow_up(run: Run, notify: Notify) -> list[str]:
    """For a run that is saved in a folder of scheduled runs. Returns what to log."""
    assert run.out is not None
    schedule = run.study.schedule
    lines: list[str] = []
    if not (schedule.predict or schedule.keep):
        return lines
    runs = [one for one in scheduled_runs(run.out.parent, run.study.name) if _same_label(one, run.saved)]
    folder = _live_folder(run.out, run.study.name)
    if schedule.predict:
        folder.mkdir(exist_ok=True)
        with locked(folder, create=True):
            lines = _issue(run, runs, folder, notify)
    if schedule.keep:
        state = _read_state(folder)
        prune_runs(
            runs,
            schedule.keep,
            {run.out, *(run.out.parent / (one or "") for one in (state.model, state.first))},
        )
    return lines


def record_reference(run: Run) -> Reference | None:
    """That of the record as it stands before the run, if there is one."""
    assert run.out is not None
    if not (first := _read_state(_live_folder(run.out, run.study.name)).first):
        return None
    runs = scheduled_runs(run.out.parent, run.study.name)
    return next((_reference(one, trades=True) for one in runs if one.folder.name == first), None)


def _live_folder(out: Path, name: str) -> Path:
    return out.parent / f"live-{quote(name, safe='')}"


def _issue(run: Run, runs: list[ScheduledRun], folder: Path, notify: Notify) -> list[str]:
    state, skilled = _read_state(folder), {one.folder.name: one for one in runs if one.has_skill}
    try:
        if not skilled:
            raise InputError("No run of this study has had the verdict skill and saved a model.")
        latest = next(iter(skilled.values()))
        frame = _table_for(latest, run)
        new = _new_rows(latest, frame, run)
        scored = new.model.predict(frame)
    except InputError as error:
        return [_issue_nothing(f"No forecasts were issued. {error}", state, folder, notify)]
    origin, notes = None, []
    try:
        origin = _origin(skilled.get(state.first or ""), latest, new, frame, run)
    except InputError as error:
        notes = [f"A new record begins, as the last one's trading rules are lost. {error}"]
    if origin is None:
        origin, state = _Origin(latest, new.model.trading), _State(first=latest.folder.name)
    reference = new.reference if origin.run is latest else _reference(origin.run, new.reference.trades)
    record = folder / f"issued-{state.first}.parquet"
    issued = _extended(_read_record(record), new, reference, latest)
    if (before := skilled.get(state.model or "")) and before is not latest:
        # Rows that came before the new model's cut-off belong to the model that was then in use.
        with suppress(InputError):
            issued = _extended(issued, _new_rows(before, frame, run), reference, before)
    state.model, state.no_model = latest.folder.name, False
    newest = _newest(scored, new).assign(run=state.model)
    # First, so that a fault in tracking loses no forecast.
    write_files(folder, {NEWEST: newest, record.name: issued, **state.files()})
    status = _track(Live(new, issued, reference, origin.trading), state, folder, notify)
    scored_by = f"were scored by the model of {state.model}{forecast_period(newest)}"
    return [f"{len(newest):,} rows {scored_by}: {folder / NEWEST}", *notes, status]


def _issue_nothing(message: str, state: _State, folder: Path, notify: Notify) -> str:
    if not state.no_model:
        notify("no-model", message)
    state.no_model = True
    write_files(folder, {NEWEST: pd.DataFrame(), **state.files()})
    return message


def _origin(
    first: ScheduledRun | None, latest: ScheduledRun, new: NewRows, frame: pd.DataFrame, run: Run
) -> _Origin | None:
    """None if the latest model cannot continue the record that `first` began."""
    if first is None or _design(first.summary) != _design(latest.summary):
        return None
    if first is not latest and first.summary.get("trading", {}).get("varied"):
        # Trading rules that a later run selected were chosen with the live returns in view.
        return _Origin(first, _new_rows(first, frame, run).model.trading)
    return _Origin(first, new.model.trading)


def _newest(scored: pd.DataFrame, new: NewRows) -> pd.DataFrame:
    """The rows from the model's cut-off on."""
    unseen = new.rows.row[new.unseen(at_cutoff=True)]
    return scored[scored["row"].isin(unseen)].drop(columns="after_cutoff")


def _track(live: Live, state: _State, folder: Path, notify: Notify) -> str:
    """Saves the record's results, and raises the alert once an episode. Returns the status as a line."""
    tracked = judge(live)
    lines = track_lines(tracked.facts)
    alarm = tracked.facts.status == "below_range"
    if alarm and not state.out_of_range:
        notify("out-of-range", " ".join(line.strip() for line in lines if line))
    state.out_of_range = alarm or (state.out_of_range and not _has_recovered(tracked.facts))
    write_files(folder, tracked.files() | state.files())
    return lines[0]


def _table_for(saved: ScheduledRun, run: Run) -> pd.DataFrame:
    """The study's data, with every column that the saved model may read."""
    if run.inputs.source is not None:
        return run.inputs.source
    own, data = run.saved.summary, run.study.data
    listed = data.features and _design(saved.summary) == _design(own)
    data = data.model_copy(update={"features": tuple(own["data"]["features"]) if listed else None})
    return read_input(run.study.model_copy(update={"data": data}), run.data)


def _new_rows(saved: ScheduledRun, frame: pd.DataFrame, run: Run) -> NewRows:
    """Others may write to the folder, so only this user's model is loaded."""
    try:
        content = (saved.folder / MODEL).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {saved.folder / MODEL}: {error.strerror}.") from None
    if content != run.model and not is_signed(content):
        raise InputError(
            f"{saved.folder / MODEL} was not signed with this account's key, so it is not loaded. "
            "Run the schedule under one account, and keep its ~/.cache/backfold between runs."
        )
    model = load_model(saved.summary, content)
    return NewRows(_reference(saved, model.trading is not None), model, frame)


def _reference(saved: ScheduledRun, trades: bool) -> Reference:
    return Reference(ComparedRun(saved.folder.name, SavedRun(saved.summary, {}), saved.folder), trades)


def _extended(
    issued: pd.DataFrame | None, new: NewRows, reference: Reference, by: ScheduledRun
) -> pd.DataFrame:
    """A row keeps its first forecast, so one that is yet to come gets none."""
    forecasts = new.forecasts(reference.measures, issuing=True).assign(run=by.folder.name)
    forecasts = forecasts[~forecasts["row"].isin(new.rows.row[new.ahead])].reset_index(drop=True)
    if issued is None or not len(issued):
        return forecasts
    return pd.concat([issued, forecasts[positions_in(issued, forecasts) < 0]], ignore_index=True)


def _has_recovered(facts: TrackSummary) -> bool:
    """Halfway back to the backtest's lead, so that hovering at the limit is one episode."""
    return all(
        one.low is not None and 2 * (one.live.lead or 0) > one.low + (one.backtest.lead or 0)
        for one in facts.stretches
    )


def _same_label(one: ScheduledRun, run: SavedRun) -> bool:
    own, other = (summary["study"]["data"] for summary in (one.summary, run.summary))
    return all(own.get(key) == other.get(key) for key in _LABEL_KEYS)


def _design(summary: dict[str, Any]) -> bytes:
    """Equal for runs of which one's backtest describes the other's model."""
    study = summary["study"]
    data = {key: value for key, value in study["data"].items() if key not in ("path", "read", "cleared")}
    keys = [study.get(key) for key in ("split", "models", "metrics", "baselines", "trading")]
    return digest(json.dumps([data, keys, summary["data"]["classes"]], sort_keys=True))


def _read_record(file: Path) -> pd.DataFrame | None:
    try:
        return pd.read_parquet(file) if file.exists() else None
    except (OSError, ValueError) as error:
        raise BackfoldError(
            f"Cannot read {file} ({type(error).__name__}). Restore it, or remove it to begin again."
        ) from None


def _read_state(folder: Path) -> _State:
    try:
        state = _State.model_validate_json((folder / _STATE).read_bytes())
    except FileNotFoundError:
        return _State()
    except (OSError, ValueError):
        raise BackfoldError(f"Cannot read {folder / _STATE}. Remove it to begin a new record.") from None
    if state.format > FORMAT:
        raise InputError(f"{folder} has format {state.format}, from a newer backfold. Upgrade to read it.")
    return state
