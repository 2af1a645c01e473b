"""Writes a first study for a file."""

import os
from functools import partial
from itertools import count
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
from backfold.scaffold.profiling import Ask, Profile, Prompter, profile_table, split_time
from backfold.scaffold.proposal import WINDOWS, Proposal, propose
from backfold.scaffold.starter_text import comment, models_text, prepare_text, section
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
    prompter = Prompter(ask)
    location = data if "://" in data else str(Path(data).expanduser())
    try:
        profile = profile_table(location, read or {}, split_time(time) if time else [], entity, prompter)
    except InputError as error:
        hint = " With init, pass each as --read KEY=VALUE." if "`data.read`" in str(error) else ""
        raise InputError(f"{error}{hint}") from None
    if horizon is None and label_end is None:
        why = "Nothing in a file tells how far its labels look ahead, and a wrong guess would leak."
        option = "--horizon (such as 5, 5D or 0) or --label-end"
        meaning = partial(_horizon_or_column, profile)
        horizon, label_end = meaning(prompter.choose(_HORIZON_QUESTION, None, option, why, meaning))
    span = None if horizon is None else Span.parse(horizon)
    label_end = label_end and find_column(profile.frame, label_end, "--label-end")
    proposal = propose(profile, target, label, span, label_end, prompter)

    module = _unused_module(out) if proposal.feature_spec else None
    code = prepare_text(proposal.feature_spec, profile.time) if proposal.feature_spec else ""
    keys = {
        "path": _as_seen_from(out, location),
        "read": profile.read or None,
        "prepare": module and f"{module.name}:build",
        "time": profile.time if len(profile.time) > 1 else profile.time[0],
        "entity": list(proposal.entity) if len(proposal.entity) > 1 else next(iter(proposal.entity), None),
        "target": proposal.target,
        "label": proposal.label or None,
        "horizon": None if span is None else span.as_written(),
        "label_end": label_end,
        "features": proposal.features,
    }
    keys = {key: value for key, value in keys.items() if value is not None}
    split, split_reasons = _split(_checked_table(keys, code, profile, proposal), proposal)
    trades = proposal.label.get("kind") == "forward_return" and span is not None and span.unit == "steps"
    trading = {"price": proposal.label.get("column"), "lag": 1, "cost_bps": 1}
    name = Path(hide_in_text(location).split("?")[0]).name.split(".")[0].strip("*")
    parts = [
        section("name", name or out.stem),
        comment(prompter.reasons) + section("data", keys),
        comment(split_reasons) + section("split", split),
        models_text(proposal.classify),
        *([section("trading", trading)] if trades else []),
        comment(
            [
                "Further checks: nested, permutation, importance, staleness"
                + (", causality." if module else ".")
            ]
        )
        + "checks: [shuffled, walk_forward]\n",
    ]
    if module:
        _create(module, code)
        prompter.reasons.append(f"Wrote {module}, which makes the features.")
    _create(out, "\n".join(parts))
    return out, (*prompter.reasons, *split_reasons)


def _horizon_or_column(profile: Profile, answer: str) -> tuple[Span | None, str | None]:
    return (None, answer) if matches(answer, profile.frame) else (Span.parse(answer), None)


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
    if steps < _FEWEST_STEPS:
        raise InputError(
            f"Only {steps} time steps have a label, and a backtest needs {_FEWEST_STEPS} or more. "
            "Check --time, shorten --horizon, or get more data."
        )
    reach = np.median(np.searchsorted(line.steps, line.end) - line.step)
    if reach > _LONGEST_GAP * steps:
        raise InputError(
            f"Labels look {reach:,.0f} steps ahead, and purging them from {steps:,} steps "
            "would leave too little to train on. Shorten --horizon, or get more data."
        )
    target = table.target
    series = target == np.bincount(target).argmax() if table.task == "multiclass" else target
    window = WINDOWS[-1] + 1 if proposal.feature_spec else 1
    gap = advise_embargo(series, entity=line.entity, window=window)
    embargo = min(gap.steps, int(_LONGEST_GAP * steps))
    advice = advise_scheme(
        overlapping=bool(reach > 1),
        market=bool(proposal.feature_spec and proposal.feature_spec.prices),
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
