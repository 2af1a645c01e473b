"""Looks at a new file: how it must be read, and which columns say when and whose a row is."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, takewhile
from typing import Any

import numpy as np
import pandas as pd

from backfold.errors import InputError
from backfold.io.columns import matches
from backfold.io.fixes import OptionNeeded, spelled
from backfold.io.layout import MONTH, TIME_NAME
from backfold.io.reading import check_values, find_column, read_table
from backfold.io.times import DATE_PARTS, join_times, parse_times
from backfold.io.values import is_text
from backfold.study.reading import ReadOptions

Ask = Callable[[str, str | None], str]
"""Takes a question and a proposed answer, if there is one."""

_DATE = rf"\d[-/.]\d\d?[-/.]\d|^\d{{4}}(?:[-/]\d\d|-?Q\d)$|^Q\d \d{{4}}|(?:^|[^a-z]){MONTH}[-., ]*\d\d"
_HOUR_NAME = re.compile(r"hr|hour|time|heure|hora|stunde", re.IGNORECASE)
_MOST_PARTS = 8
_ENTITY_NAME = re.compile(
    r"ticker|symbol|entity|asset|device|store|item|sku|station|sensor|unit|permno|(?:\b|_)id\b", re.I
)
_EPOCH_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


@dataclass
class Prompter:
    """Settles choices, with the user if there is one to ask, and keeps the reasons for them."""

    ask: Ask | None
    reasons: list[str] = field(default_factory=list)

    def choose(
        self, question: str, proposal: str | None, option: str, why: str, check: Callable[[str], Any]
    ) -> str:
        """`why` is the ground for the proposal, or for having none. What `check` refuses is asked again."""
        if self.ask:
            answer = self.ask(question, proposal).strip()
            while answer != proposal:
                try:
                    check(answer)
                    break
                except InputError as error:
                    answer = self.ask(f"{error}\n{question}", proposal).strip()
            if answer == proposal:
                self.reasons.append(why)
            return answer
        if proposal is None:
            raise InputError(f"{why} Give {option}.")
        self.reasons.append(f"{why} Change it with {option}.")
        return proposal


@dataclass(frozen=True, eq=False)
class Profile:
    as_read: pd.DataFrame
    frame: pd.DataFrame
    """In time order."""
    read: dict[str, Any]
    time: list[str]
    times: pd.Series
    entity: tuple[str, ...]
    """Its columns."""


def profile_table(
    location: str, read: dict[str, Any], time: list[str], entity: str | None, prompter: Prompter
) -> Profile:
    """Reads the file, adding each reading option that it turns out to need."""
    read, applied = dict(read), []
    while True:
        options = ReadOptions.checked(read)
        try:
            frame = read_table(location, options)
            time = _time_columns(frame, time or _choose_time(frame, prompter))
            times = _times(frame, time, options)
            check_values(frame.drop(columns=time), options)
            break
        except OptionNeeded as fault:
            fix = fault.options
            if fault.rival:
                if not prompter.ask:
                    raise
                question = f"{fault.cause} Is it (1) {spelled(**fix)} or (2) {spelled(**fault.rival)}?"
                while (answer := prompter.ask(question, None).strip()) not in ("1", "2"):
                    question = "Type 1 or 2"
                fix = fix if answer == "1" else fault.rival
            if fix in applied:
                raise
            applied.append(fix)
            read |= fix
            prompter.reasons.append(f"{fault.cause} So it is read with {spelled(**fix)}.")
    as_read, order = frame, times.sort_values(kind="stable").index
    frame, times = frame.loc[order].reset_index(drop=True), times[order].reset_index(drop=True)
    if entity is None and not times.is_unique:
        entity = _choose_entity(frame.drop(columns=time), times, prompter)
    return Profile(as_read, frame, read, time, times, _entity_columns(frame, entity) if entity else ())


def _entity_columns(frame: pd.DataFrame, text: str) -> tuple[str, ...]:
    """A column's own name may hold a comma."""
    names = [text] if matches(text, frame.columns) else [name.strip() for name in text.split(",")]
    return tuple(find_column(frame, name, "--entity") for name in names)


def _times(frame: pd.DataFrame, names: list[str], options: ReadOptions) -> pd.Series:
    first = frame[names[0]]
    if not (options.date_format or options.time_unit) and (fix := _numeric_dates(first)):
        raise OptionNeeded(f"The numbers in {names[0]!r} look like dates.", fix)
    return parse_times(first, options) if len(names) == 1 else join_times(first, frame[names[1]], options)


def _numeric_dates(column: pd.Series) -> dict[str, str] | None:
    if column.dtype.kind not in "iuf" or column.hasnans:
        return None
    low, high = column.min(), column.max()
    for form, scale in (("%Y%m%d", 1e4), ("%Y%m", 1e2)):
        if 1800 * scale < low <= high < 2200 * scale:
            dates = pd.to_datetime(column.drop_duplicates().astype(str), format=form, errors="coerce")
            return None if dates.hasnans else {"date_format": form}
    if TIME_NAME.search(str(column.name)):
        for unit, scale in _EPOCH_UNITS.items():
            if 3e8 * scale < low <= high < 4e9 * scale:
                return {"time_unit": unit}
    return None


def holds_times(column: pd.Series) -> bool:
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    return _mostly_matches(column, f"(?i){_DATE}")


def _mostly_matches(column: pd.Series, pattern: str) -> bool:
    return is_text(column) and bool(column.head(200).dropna().astype(str).str.contains(pattern).mean() > 0.8)


def _choose_time(frame: pd.DataFrame, prompter: Prompter) -> list[str]:
    dated = [name for name in frame if holds_times(frame[name])]
    named = [name for name in frame if TIME_NAME.search(name)]
    parts = [found[0] for found in takewhile(bool, (matches(part, frame) for part in DATE_PARTS))]
    if len(parts) > 1 and not dated and not any(_numeric_dates(frame[name]) for name in named):
        raise OptionNeeded("The date is spread over several columns.", {"date_parts": parts})
    # Of a row's own time and a later one, such as its label's end, the first is the time.
    found = [name for name in dated if name in named] or dated
    numbered = [name for name in named if frame[name].dtype.kind in "iuf"]
    # Of several numbers, such as a year and a week, one may well start again, and so order nothing.
    found = found or [name for name in numbered if len(numbered) == 1 or _numeric_dates(frame[name])]
    time = found[:1]
    if time and frame[time[0]].duplicated().any() and (dated or _numeric_dates(frame[time[0]])):
        time += [name for name in frame if name not in time and _is_time_of_day(frame[name])][:1]
    why = f"The time is {' plus '.join(map(repr, time))}." if time else "No column looks like the time."
    proposal, check = ",".join(time) or None, lambda answer: _time_columns(frame, split_time(answer))
    answer = prompter.choose("Time column (or DATE,HOUR)", proposal, "--time", why, check)
    return time if answer == proposal else split_time(answer)


def _time_columns(frame: pd.DataFrame, names: list[str]) -> list[str]:
    return [find_column(frame, name, "--time") for name in names]


def split_time(text: str) -> list[str]:
    return [name.strip() for name in text.split(",", 1)]


def _is_time_of_day(column: pd.Series) -> bool:
    if column.dtype.kind in "iu":
        return bool(_HOUR_NAME.fullmatch(str(column.name)) and column.between(0, 24).all())
    return _mostly_matches(column, r"^\d\d?:\d\d")


def _choose_entity(frame: pd.DataFrame, times: pd.Series, prompter: Prompter) -> str | None:
    """The column of few values that tells apart the rows of one time, or else the two that do."""
    step, coded = pd.factorize(times)[0].astype(np.int64), {}
    for name, column in frame.items():
        if column.dtype.kind not in "fMmb" and not column.hasnans:
            coded[str(name)] = pd.factorize(column)[0].astype(np.int64)

    def fitting(names: Iterable[tuple[str, ...]]) -> Iterator[tuple[int, int, tuple[str, ...]]]:
        for parts in names:
            codes = coded[parts[0]]
            if len(parts) == 2:
                codes = pd.factorize(codes * len(frame) + coded[parts[1]])[0]
            count = int(codes.max()) + 1
            if 2 * count <= len(frame) and pd.Index(step * count + codes).is_unique:
                yield sum(not _ENTITY_NAME.search(name) for name in parts), count, parts

    few = sorted(coded, key=lambda name: (not _ENTITY_NAME.search(name), coded[name].max()))[:_MOST_PARTS]
    pairs = combinations([name for name in coded if name in few], 2)
    found = min(fitting(combinations(coded, 1)), default=None) or min(fitting(pairs), default=None)
    if not found:
        prompter.reasons.append(
            "Some rows share a time, and no column tells them apart. Name one with --entity."
        )
        return None
    why = f"The entity is {' with '.join(map(repr, found[-1]))}, which tells apart the rows of one time."
    check = partial(_entity_columns, frame)
    return prompter.choose("Entity column", ",".join(found[-1]), "--entity", why, check)
