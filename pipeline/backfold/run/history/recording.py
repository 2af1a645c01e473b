"""Enters a run in the ledger, and compares it with the earlier ones."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from backfold.errors import InputError
from backfold.metrics.registry import TRADING_METRIC
from backfold.run.history.changes import alerts, compare_rows, describe_changes, is_overdue, outcome_of
from backfold.run.history.identifying import candidate_list, feature_values, setup_of
from backfold.run.history.matching import inherited_identifiers, label_identifiers, unnamed_runs
from backfold.run.history.runs import Runs, related_runs, store_of, study_id, study_identifiers
from backfold.run.history.trials import EarlierTrials, earlier_trials
from backfold.store.digest import digest
from backfold.store.ledger import Ledger
from backfold.store.row_hashes import RowHashes, RowHashStore
from backfold.store.run_folder import SavedRun, as_json, plain
from backfold.store.storage_path import StoragePath, unique_name
from backfold.study.secrets import hide_in_text, public_study
from backfold.study.spec import StudySpec
from backfold.sweep.plan import Plan

_SECTIONS = ("data", "split", "models", "search", "metrics", "trading", "checks", "seed")
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class LedgerEntry:
    """A run that has begun."""

    plan: Plan
    trials: int
    """Distinct candidates ever tried for this study or on its data, this run's included."""
    earlier: tuple[dict[str, Any], ...] = ()
    """The ledger's earlier runs of this study or its data, oldest first."""
    finished: tuple[dict[str, Any], ...] = ()
    """Those of them that are the study's own, and finished."""
    store: StoragePath | None = None
    run: str = ""
    began: dict[str, Any] = field(default_factory=dict)
    earlier_trials: EarlierTrials = field(default_factory=EarlierTrials)
    """Those of the trials that this run lacks."""
    ending: dict[str, Any] = field(default_factory=dict)
    """Filled once: a fault after the run was saved does not make it a failure."""

    @cached_property
    def row_hashes(self) -> RowHashes:
        return RowHashes.of(self.plan.inputs.table)

    @property
    def last_flow_run(self) -> dict[str, Any] | None:
        """The last that finished."""
        return next((one for one in reversed(self.finished) if one["flow"]), None)

    @property
    def occasion(self) -> str | None:
        """The same for all of the study's runs until a flow run finishes, as they raise the same alerts."""
        since = self.last_flow_run or next(iter(self.earlier), {"run": self.run})
        return f"{self.began['study']} {since['run']}" if self.store else None


def begin_entry(plan: Plan, open_sealed: bool, flow: bool = False) -> LedgerEntry:
    """Records every candidate before any fit, so that a run that is abandoned still counts."""
    study, shown = plan.study, _described(plan.study)
    if not study.store:
        return LedgerEntry(plan, int(plan.selectable.sum()))
    store, run, table = store_of(study), unique_name(), plan.inputs.table
    tried = candidate_list(plan)
    began: dict[str, Any] = {
        "began": _now(),
        "name": study.name,
        "study": study_id(study),
        "marks": [*study_identifiers(study), *label_identifiers(table)],
        "candidates": len(plan.candidates),
        "sealed": bool(open_sealed),
        "flow": flow,
        "sections": {key: digest(shown.get(key)).hex() for key in _SECTIONS},
        **setup_of(plan),
        "feature_values": "",
    }
    if "name" not in study.model_fields_set:
        # The default name says nothing of the study, so its data identifies it.
        default_id, *identifiers = began["marks"]
        began |= {"unnamed": default_id, "study": digest(default_id, identifiers).hex(), "marks": identifiers}
    ledger = Ledger(store)
    try:
        began["tried"] = ledger.write_candidates(tried)
        ledger.write(run, "began", began)
        others = [one for one in ledger.runs() if one["run"] != run]
        own, update = _own_runs(others, began, plan, store)
        counted = {one["run"] for one in (*own, *related_runs(others, (began | update)["marks"]))}
        earlier = [one for one in others if one["run"] in counted]
        update["feature_values"] = feature_values(began, earlier)
        if began | update != began:
            began |= update
            ledger.write(run, "began", began)
        before = earlier_trials(ledger, earlier, (began, tried))
    except Exception as error:
        raise InputError(
            f"Cannot write to the store {hide_in_text(str(study.store))}: {_cause(error)}. "
            "Make it writable, or choose another `store`; `store: null` keeps nothing."
        ) from None
    store.remove_abandoned()
    finished = tuple(one for one in own if one["status"] == "finished")
    trials = len(set(tried["trials"])) + before.candidates
    return LedgerEntry(plan, trials, tuple(earlier), finished, store, run, began, before)


def _described(study: StudySpec) -> dict[str, Any]:
    """Written out once here, so that a study that no summary can hold is refused before its fits."""
    try:
        as_json(shown := public_study(study))
    except Exception as error:
        raise InputError(
            f"The study cannot be written to summary.json ({_cause(error)}). "
            "Use valid text for its names, and parameters that can be printed."
        ) from None
    return shown


def _own_runs(
    runs: Runs, began: dict[str, Any], plan: Plan, store: StoragePath
) -> tuple[Runs, dict[str, Any]]:
    """The study's earlier runs, and what an unnamed study's record takes over from them."""
    if (default_id := began.get("unnamed")) is None:
        return [run for run in runs if run["study"] == began["study"]], {}
    inherited = inherited_identifiers(runs, default_id, plan.inputs.table, store)
    identifiers = list(dict.fromkeys([*began["marks"], *inherited]))
    own = unnamed_runs(runs, default_id, identifiers)
    study = next((run["study"] for run in own if run.get("unnamed")), began["study"])
    return own, {"study": study, "marks": identifiers}


def with_history(entry: LedgerEntry, run: SavedRun) -> SavedRun:
    """The run, with `history` in its summary if the study has a store."""
    if entry.store is None:
        return run
    before = entry.finished[-1] if entry.finished else None
    history = {
        "looks": len(entry.earlier) + 1,
        "sealed_looks": sum(one["sealed"] for one in (*entry.earlier, entry.began)),
        "unsealed_looks": sum(_used_sealed_rows(one, entry.plan) for one in entry.earlier),
        "previous": before and {key: before[key] for key in ("began", "verdict", "headline", "winner")},
        **_row_changes(entry, before, entry.store),
    }
    # Nobody waits for new rows of a table that has never grown and is run by hand.
    awaited = entry.began["flow"] or any(one.get("appended") for one in entry.finished)
    now = _record(entry, run.summary, history | {"stale": history["stale"] and awaited})
    changes = describe_changes(before, now) if before else []
    return SavedRun(run.summary | {"history": plain(history | {"changes": changes})}, run.tables)


def _used_sealed_rows(run: dict[str, Any], plan: Plan) -> bool:
    """Whether an earlier run had rows in its splits that are sealed now."""
    if plan.sealed_from is None or "last_used" not in run:
        return False
    # That run's times may have been of another kind.
    with suppress(InputError):
        return bool(plan.table.timeline.clock.tick(run["last_used"], "sealed") >= plan.sealed_from)
    return False


def alerts_of(entry: LedgerEntry, run: SavedRun) -> dict[str, str]:
    """Against the study's last flow run, so that a run by hand in between suppresses none."""
    before, history = entry.last_flow_run, run.summary.get("history", {})
    if entry.store and before and before is not entry.finished[-1]:
        rows = _row_changes(entry, before, entry.store)
        history = history | {key: rows[key] for key in ("revised", "revised_span")}
    return alerts(before, _record(entry, run.summary, history))


def end_entry(entry: LedgerEntry, run: SavedRun, out: Path | None, fault_said: bool = False) -> None:
    """Records how it ended, with `folder` (absolute) and the summary's `model`.

    `fault_said` tells that the user has heard of a fault of the store already.
    """
    if entry.store is None:
        return
    history, sharpes = run.summary["history"], run.tables["candidates"].get(TRADING_METRIC)
    used = entry.plan.labelled.table.timeline
    ending = {
        "status": "finished",
        "last_used": used.describe(used.steps[-1]),
        **_record(entry, run.summary, history),
        "trials": entry.trials,
        "effective": run.summary["multiple_testing"]["effective_candidates"],
        "has_sharpes": sharpes is not None,
        "prints": entry.row_hashes.name,
        "folder": out and str(out.absolute()),
        "model": run.summary.get("model"),
    }
    with suppress(OSError) if fault_said else _storage_errors_logged():
        if sharpes is not None:
            ratios = sharpes[entry.plan.selectable].tolist()
            Ledger(entry.store).write(entry.run, "sharpes", plain({"sharpes": ratios}))
        # In this order, a kill at any point leaves the rows of the last run that is recorded as finished.
        rows = RowHashStore(entry.store, entry.began["study"])
        try:
            rows.keep(entry.row_hashes)
        finally:
            _write_ending(entry, ending)
        last_flow_run = None if entry.began["flow"] else entry.last_flow_run
        rows.remove_all_but([one["prints"] for one in (ending, last_flow_run) if one])


@contextmanager
def failure_recorded(entry: LedgerEntry) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        status = "failed" if isinstance(error, Exception) else "interrupted"
        cause = hide_in_text(str(error)) or type(error).__name__
        with _storage_errors_logged():
            _write_ending(entry, {"status": status, "error": cause})
        raise


def _extent(entry: LedgerEntry) -> dict[str, Any]:
    table = entry.plan.inputs.table
    timeline, roles = table.timeline, (table.weight is None, table.prices is None, table.classes is None)
    time_dtype = str(timeline.clock.times(timeline.steps[:1]).dtype)
    return {
        "rows": len(table) + table.unlabelled,
        "end": timeline.describe(timeline.steps[-1]),
        "last_tick": timeline.steps[-1],
        "columns": digest(table.features.names, roles, time_dtype).hex(),
    }


def _row_changes(entry: LedgerEntry, before: dict[str, Any] | None, store: StoragePath) -> dict[str, Any]:
    """What has happened to the rows since the last run. Counts are None where that is unknown."""
    table, now = entry.plan.inputs.table, _extent(entry)
    found: dict[str, Any] = dict.fromkeys(("appended", "dropped", "revised", "revised_span"))
    if before is None or before["columns"] != now["columns"]:
        return found | {"stale": False}
    found["stale"] = bool(now["last_tick"] <= before["last_tick"]) and is_overdue(table.timeline)
    old: RowHashes | None = entry.row_hashes
    if before["prints"] != entry.row_hashes.name:
        old = None
        with _storage_errors_logged():
            old = RowHashStore(store, before["study"]).find(before["prints"])
    found |= compare_rows(before, old, entry.row_hashes, table) if old else {}
    # Rows that are made in another way differ whether or not the data was revised.
    if found["revised"] and before.get("preparation") not in (None, entry.began["preparation"]):
        found |= {"revised": None, "revised_span": None}
    return found


def _record(entry: LedgerEntry, summary: dict[str, Any], history: dict[str, Any]) -> dict[str, Any]:
    found = {key: value for key, value in history.items() if key != "previous"}
    began = {key: entry.began.get(key) for key in ("sections", "preparation")}
    return {**began, **outcome_of(summary), **_extent(entry), **found}


def _write_ending(entry: LedgerEntry, record: dict[str, Any]) -> None:
    if entry.store and not entry.ending:
        entry.ending.update(plain(record), ended=_now())
        Ledger(entry.store).write(entry.run, "ended", entry.ending)


@contextmanager
def _storage_errors_logged() -> Iterator[None]:
    """Once fits are done, no fault of the storage is worth their loss."""
    try:
        yield
    except Exception as error:
        _log.warning(
            "The ledger could not be kept up (%s). This run's candidates still count.", _cause(error)
        )


def _cause(error: Exception) -> str:
    return hide_in_text(getattr(error, "strerror", None) or f"{type(error).__name__}: {error}")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
