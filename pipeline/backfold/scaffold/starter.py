"""Writes a first study for a file."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from backfold.data.build import build_table
from backfold.data.preparing.prepare import prepare_rows
from backfold.data.table import Table
from backfold.errors import InputError
from backfold.io.columns import matches
from backfold.io.reading import find_column
from backfold.scaffold.advice import advise_embargo, advise_scheme
from backfold.scaffold.proposal import WINDOWS, Proposal, propose
from backfold.scaffold.starter_text import comment, flow, models_text, prepare_text, section
from backfold.scaffold.survey import Ask, Interview, Survey, split_time, survey
from backfold.study.secrets import hide_in_text
from backfold.study.spans import Span
from backfold.study.spec import StudySpec

_HORIZON_QUESTION = (
    "How far past its row's time does a label look? Steps (5), a duration (5D), 0 if it is known at once, "
    "or the column that holds its end"
)
_FEWEST_STEPS = 30
_LONGEST_GAP = 0.1


def write_starter(
    data: str,
    out: Path,
    *,
    time: str | None = None,
    target: str | None = None,
    horizon: Any = None,
    label_end: str | None = None,
    entity: str | None = None,
    label: str | None = None,
    read: dict[str, Any] | None = None,
    ask: Ask | None = None,
) -> tuple[Path, tuple[str, ...]]:
    """Writes the study to `out`, and returns that path and the reasons for its choices.

    `time` may be DATE,HOUR. With `label`, a kind, `target` is the column that the label is made from.
    What is not given is proposed and put to `ask`; the horizon is never proposed.
    """
    if out.exists():
        raise InputError(f"{out} exists already. Remove it, or choose another file with --out.")
    if horizon is not None and label_end is not None:
        raise InputError("Give --horizon or --label-end, not both.")
    talk = Interview(ask)
    location = data if "://" in data else str(Path(data).expanduser())
    try:
        found = survey(location, read or {}, split_time(time) if time else [], entity, talk)
    except InputError as error:
        hint = " With init, pass each as --read KEY=VALUE." if "`data.read`" in str(error) else ""
        raise InputError(f"{error}{hint}") from None
    if horizon is None and label_end is None:
        why = "Nothing in a file tells how far its labels look ahead, and a wrong guess would leak."
        option = "--horizon (such as 5, 5D or 0) or --label-end"
        meaning = partial(_horizon_or_column, found)
        horizon, label_end = meaning(talk.choose(_HORIZON_QUESTION, None, option, why, meaning))
    span = None if horizon is None else Span.parse(horizon)
    label_end = label_end and find_column(found.frame, label_end, "--label-end")
    plan = propose(found, target, label, span, label_end, talk)

    module = _unused_module(out) if plan.recipe else None
    code = prepare_text(plan.recipe, found.time) if plan.recipe else ""
    keys = {
        "path": _as_seen_from(out, location),
        "read": found.read or None,
        "prepare": module and f"{module.name}:build",
        "time": found.time if len(found.time) > 1 else found.time[0],
        "entity": plan.entity,
        "target": plan.target,
        "label": plan.label or None,
        "horizon": None if span is None else span.as_written(),
        "label_end": label_end,
        "features": plan.features,
    }
    keys = {key: value for key, value in keys.items() if value is not None}
    split, split_reasons = _split(_trial_table(keys, code, found, plan), plan)
    trades = plan.label.get("kind") == "forward_return" and span is not None and span.unit == "steps"
    name = Path(hide_in_text(location).split("?")[0]).name.split(".")[0].strip("*")
    parts = [
        f"name: {flow(name or out.stem)}\n",
        comment(talk.reasons) + section("data", keys),
        comment(split_reasons) + section("split", split),
        models_text(plan.classify),
        *([section("trading", {"price": plan.label["column"], "lag": 1, "cost_bps": 1})] if trades else []),
        comment(["Further checks: nested, permutation, importance" + (", causality." if module else ".")])
        + "checks: [shuffled, walk_forward]\n",
    ]
    if module:
        _create(module, code)
        talk.reasons.append(f"Wrote {module}, which makes the features.")
    _create(out, "\n".join(parts))
    return out, (*talk.reasons, *split_reasons)


def _horizon_or_column(found: Survey, answer: str) -> tuple[Span | None, str | None]:
    return (None, answer) if matches(answer, found.frame) else (Span.parse(answer), None)


def _trial_table(keys: dict[str, Any], code: str, found: Survey, plan: Proposal) -> Table:
    """The table that a run would build, so that a study that cannot run is never written."""
    study = StudySpec.checked({"data": keys, "models": {"any": {"steps": [{"class": "any"}]}}})
    module: dict[str, Any] = {}
    exec(code, module)
    table = build_table(study, prepare_rows(found.as_read, study.data, module.get("build")), plan.classify)
    steps = len(np.unique(table.timeline.time))
    if steps < _FEWEST_STEPS:
        raise InputError(
            f"Only {steps} time steps have a label, and a backtest needs {_FEWEST_STEPS} or more. "
            "Check --time, shorten --horizon, or get more data."
        )
    return table


def _split(table: Table, plan: Proposal) -> tuple[dict[str, Any], list[str]]:
    line = table.timeline
    steps = len(np.unique(line.time))
    reach = np.searchsorted(line.steps, line.end) - line.step
    if np.median(reach) > _LONGEST_GAP * steps:
        raise InputError(
            f"Labels look {np.median(reach):,.0f} steps ahead, and purging them from {steps:,} steps "
            "would leave too little to train on. Shorten --horizon, or get more data."
        )
    series = (
        table.target if table.task != "multiclass" else table.target == np.bincount(table.target).argmax()
    )
    window = WINDOWS[-1] + 1 if plan.recipe else 1
    gap = advise_embargo(series, entity=line.entity, window=window)
    embargo = min(gap.steps, int(_LONGEST_GAP * steps))
    advice = advise_scheme(
        overlapping=bool(np.median(reach) > 1),
        market=bool(plan.recipe and plan.recipe.prices),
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
    return Path(os.path.relpath(location, out.resolve().parent)).as_posix()


def _unused_module(out: Path) -> Path:
    module, number = out.with_name("features.py"), 1
    while module.exists():
        number += 1
        module = out.with_name(f"features_{number}.py")
    return module


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another file with --out.") from None
