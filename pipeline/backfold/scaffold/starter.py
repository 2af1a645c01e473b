"""Writes a first study for a file."""

import os
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from backfold.data.build import build_table
from backfold.data.preparing.prepare import prepare_rows
from backfold.data.table import Table
from backfold.errors import InputError
from backfold.io.columns import find_column, matches
from backfold.scaffold.advice import advise_embargo, advise_scheme
from backfold.scaffold.columns import Columns
from backfold.scaffold.profiling import Profile, location_of, profile_table
from backfold.scaffold.prompting import Ask, Prompter
from backfold.scaffold.proposal import Proposal, check_options, listed_columns, propose, trading_keys
from backfold.scaffold.questions import interview
from backfold.scaffold.readings import settled
from backfold.scaffold.request import ALL, Request
from backfold.scaffold.starter_text import comment, models_text, section
from backfold.study.secrets import hide_in_text
from backfold.study.spans import Span
from backfold.study.spec import StudySpec

_FEWEST_STEPS = 30
_FEWEST_PANEL_STEPS, _FEWEST_PANEL_ROWS = 15, 150
_LONGEST_GAP = 0.1
_LARGE_TABLE = 10_000
_FEWEST_RANKED = 5


def write_starter(request: Request, ask: Ask | None = None) -> tuple[str, ...]:
    """Writes the study, and returns the reasons for its choices.

    What the request leaves open is put to `ask`. With nobody to ask, the request is refused.
    """
    out, prompter = request.out, Prompter(ask)
    if out.exists():
        raise InputError(f"{out} exists already. Remove it, or choose another file with --out.")
    if request.horizon is not None:
        request = replace(request, horizon=Span.parse(request.horizon))
    check_options(request)
    try:
        profile = profile_table(request, prompter)
    except InputError as error:
        hint = " With init, pass each as --read KEY=VALUE." if "`data.read`" in str(error) else ""
        raise InputError(f"{error}{hint}") from None
    _check_length(profile.times.nunique(), len(profile.frame), "are in the table")
    request, columns = _with_columns(request, profile)
    request = interview(request, columns, prompter) if ask else settled(request, columns)
    request, columns = _with_columns(request, profile)
    proposal = propose(request, columns, prompter)

    module = _unused_module(out) if proposal.prepare else None
    code, location = str(proposal.prepare or ""), location_of(request.data)
    keys = {
        "path": _as_seen_from(out, location),
        "read": profile.read or None,
        "prepare": module and f"{module.name}:build",
        "time": profile.time if len(profile.time) > 1 else profile.time[0],
        "entity": list(proposal.entity) if len(proposal.entity) > 1 else next(iter(proposal.entity), None),
        "target": proposal.target,
        "label": proposal.label or None,
        "floor": proposal.floor,
        "horizon": None if proposal.horizon is None else proposal.horizon.as_written(),
        "label_end": request.label_end,
        "features": proposal.features,
        "cleared": (proposal.prepare and proposal.prepare.cleared) or None,
    }
    keys = {key: value for key, value in keys.items() if value is not None}
    table = _checked_table(keys, code, profile, proposal)
    split, split_reasons = _split(table, proposal)
    name = Path(hide_in_text(location).split("?")[0]).name.split(".")[0].strip("*")
    further = "nested, permutation, importance, staleness" + ", causality" * bool(module)
    parts = [
        section("name", name or out.stem),
        comment(prompter.reasons) + section("data", keys),
        comment(split_reasons) + section("split", split),
        models_text(
            proposal.classify,
            len(table) >= _LARGE_TABLE,
            proposal.prepare.baselines if proposal.prepare else {},
            f"{module.stem}.ChangeRegressor"
            if module and proposal.prepare and proposal.prepare.start
            else None,
        ),
        comment(["The first metric selects the model and decides the verdict."])
        + section("metrics", _metrics(table, proposal, request.price)),
        comment(["To show skill, a model must beat these."])
        + section("baselines", ["auto", *proposal.baselines]),
        *([section("trading", trading_keys(request, proposal.label["column"]))] if request.price else []),
        comment([f"Further checks: {further}."]) + "checks: [shuffled, walk_forward]\n",
    ]
    if module:
        _create(module, code)
        prompter.reasons.append(f"Wrote {module}, which makes the features.")
    _create(out, "\n".join(parts))
    return (*prompter.reasons, *split_reasons)


def _with_columns(request: Request, profile: Profile) -> tuple[Request, Columns]:
    """The request with the table's own spelling of its names, and the columns that it leaves."""
    frame, target = profile.frame, request.target
    if target and (target != ALL or matches(target, frame)):
        target = find_column(frame, target, "--target")
        if target in (*profile.time, *profile.date_parts, *profile.entity):
            raise InputError(f"{target!r} is the time or the entity, so it cannot be the --target.")
        if frame[target].nunique() < 2:
            raise InputError(f"{target!r} never varies, apart from empty cells. Choose another --target.")
    end = request.label_end and find_column(frame, request.label_end, "--label-end")
    columns = Columns(profile, (target or "", *listed_columns(request.known or (), frame)), end)
    if not columns.targets:
        raise InputError("The table has no column to predict, beside its time.")
    return replace(request, target=target, label_end=end), columns


def _check_length(steps: int, rows: int, which: str) -> None:
    if steps < (_FEWEST_PANEL_STEPS if rows >= _FEWEST_PANEL_ROWS else _FEWEST_STEPS):
        raise InputError(
            f"Only {steps} time steps {which}, and a backtest needs {_FEWEST_STEPS} or more, "
            f"or {_FEWEST_PANEL_STEPS} in a panel of {_FEWEST_PANEL_ROWS} rows. "
            "Check --time, shorten --horizon, or get more data."
        )


def _metrics(table: Table, proposal: Proposal, trades: bool) -> list[str]:
    first = ["net_sharpe"] * trades
    if proposal.classify:
        shares = np.bincount(table.target) / len(table)
        if table.task == "binary":
            return [*first, "roc_auc", *["average_precision"] * bool(shares[1] < 0.2), "neg_log_loss"]
        return first + ["accuracy", "balanced_accuracy"][:: -1 if shares.max() > 0.6 else 1]
    if proposal.market:
        return [*first, "r2", *["rank_ic"] * (len(table.timeline.entities) >= _FEWEST_RANKED)]
    if proposal.label:
        # R² flatters any forecast of a level, so errors in the target's own units come first.
        return ["rmse", "mae", *["wape"] * bool(table.target.min() >= 0)]
    return ["r2", "mae"]


def _checked_table(keys: dict[str, Any], code: str, profile: Profile, proposal: Proposal) -> Table:
    """The table that a run would build, so that a study that cannot run is never written."""
    study = StudySpec.checked({"data": keys, "models": {"any": {"steps": [{"class": "any"}]}}})
    module: dict[str, Any] = {}
    exec(code, module)
    rows = prepare_rows(profile.as_read, study.data, module.get("build"))
    return build_table(study, rows, proposal.classify)


def _split(table: Table, proposal: Proposal) -> tuple[dict[str, Any], list[str]]:
    line = table.timeline
    steps = len(np.unique(line.time))
    _check_length(steps, len(table), "have a label")
    reach = np.median(np.searchsorted(line.steps, line.end) - line.step)
    if reach > _LONGEST_GAP * steps:
        raise InputError(
            f"Labels look {reach:,.0f} steps ahead, and purging them from {steps:,} steps "
            "would leave too little to train on. Shorten --horizon, or get more data."
        )
    if proposal.label and not proposal.market:
        why = (
            "Each test period is forecast by a model that learned from all earlier rows, as it would in use."
        )
        return {"scheme": "expanding"}, [why]
    target = table.target
    series = target == np.bincount(target).argmax() if table.task == "multiclass" else target
    window = proposal.prepare.window if proposal.prepare else 1
    gap = advise_embargo(series, entity=line.entity, window=window)
    embargo = min(gap.steps, int(_LONGEST_GAP * steps))
    advice = advise_scheme(
        overlapping=bool(reach > 1),
        market=proposal.market,
        autocorrelated=gap.correlated_steps > 0,
        embargo=embargo,
    )
    scheme = advice.scheme
    shown = {"scheme", "embargo", *scheme.changed(), *(("groups", "test_groups") * (scheme.scheme == "cpcv"))}
    reasons = [*advice.reasons, " ".join(gap.reasons).replace("The series", "The target")]
    if embargo < gap.steps:
        reasons.append(f"It is cut to {embargo}, to leave rows to train on.")
    return scheme.model_dump(include=shown), reasons


def _as_seen_from(out: Path, location: str) -> str:
    if "://" in location or Path(location).is_absolute():
        return location
    try:
        return Path(os.path.relpath(location, out.resolve().parent)).as_posix()
    except ValueError:
        # On Windows, no relative path leads to another drive.
        return Path(location).absolute().as_posix()


def _unused_module(out: Path) -> Path:
    names = ("features.py" if number == 1 else f"features_{number}.py" for number in count(1))
    return next(module for module in map(out.with_name, names) if not module.exists())


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another file with --out.") from None
