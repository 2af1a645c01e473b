"""Looks at a new file: how it must be read, and which columns say when and whose a row is."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from backfold.data.entities import entity_of
from backfold.errors import InputError
from backfold.io.cells import TIME_NAME
from backfold.io.columns import all_matches, matches
from backfold.io.fixes import OptionNeeded, spelled
from backfold.io.reading import check_values, find_column, read_table
from backfold.io.settling import settled_order
from backfold.io.time_columns import holds_times, holds_years, mostly_matches
from backfold.io.times import DATE_PARTS, QUARTER_NAME, WEEK_NAME, join_times, parse_times
from backfold.io.values import is_text
from backfold.scaffold.entities import choose_entity, entity_columns
from backfold.scaffold.frequency import Frequency, frequency_of
from backfold.scaffold.prompting import Prompter, quoted_names
from backfold.scaffold.request import Request, choices
from backfold.scaffold.sentinels import check_sentinels
from backfold.study.reading import ReadOptions

_HOUR_NAME = re.compile(r"hr|hour|time|heure|hora|stunde", re.IGNORECASE)
_YEAR_NAME = re.compile(r"year|yr|jahr|année|año|date|time|period|index", re.IGNORECASE)
_MONTH_NAMES = pd.date_range("2000", periods=12, freq="MS").month_name()
_SPREAD = "The date is spread over several columns."
_EPOCH_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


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

    @cached_property
    def date_parts(self) -> list[str]:
        """The columns that the time was made from, the year first."""
        names = ReadOptions.checked(self.read).date_parts or ()
        return [find_column(self.frame, name, "date_parts") for name in names]

    @cached_property
    def owners(self) -> pd.Series:
        """A number for each row's entity."""
        entity = entity_of(self.frame, self.entity)
        return pd.Series(0 if entity is None else pd.factorize(entity)[0], self.frame.index)

    @cached_property
    def repeats(self) -> int:
        """The rows that have the time and the entity of an earlier one."""
        return int(pd.DataFrame({"time": self.times, "owner": self.owners}).duplicated().sum())

    @cached_property
    def frequency(self) -> Frequency:
        return frequency_of(self.times, self.owners)

    @cached_property
    def _longest(self) -> pd.Series:
        return self.owners == self.owners.mode().iloc[0]

    def longest_series(self, name: str) -> pd.Series:
        """The column's values for the entity with the most rows."""
        return self.frame[name][self._longest].dropna()


def location_of(data: str) -> str:
    return data if "://" in data else str(Path(data).expanduser())


def profile_table(request: Request, prompter: Prompter) -> Profile:
    """Reads the file, adding each reading option that it turns out to need."""
    read, applied = dict(request.read), []
    time, marks_settled = _split_time(request.time) if request.time else [], "missing" in read
    entity: tuple[str, ...] | None = None
    while True:
        options = ReadOptions.checked(read)
        try:
            found: dict[str, Any] = {}
            frame = read_table(location_of(request.data), options, identifiers=entity or (), found=found)
            time = _time_columns(frame, time) if time else _choose_time(frame, request, prompter)
            if len(time) == 2 and _is_part_of_year(time[1]):
                parts, time = time, ["date"]
                raise OptionNeeded(_SPREAD, {"date_parts": parts})
            if form := settled_order(frame, [time[0], request.label_end], options):
                raise OptionNeeded(
                    "A few of these dates could be read in two orders, but all fit only one.", form
                )
            if "decimal" in found:
                raise OptionNeeded("Beside semicolons, 1.234 could be over a thousand.", {"decimal": "."})
            times = _times(frame, time, options)
            check_values(frame.drop(columns=time), options)
            if not marks_settled:
                marks_settled = True
                check_sentinels(frame, options.missing)
            if entity is None:
                entity = _entity(frame.drop(columns=time), times, request, prompter)
                # Reading may have changed its names, such as the code 007 or the ticker NA.
                if any(frame[name].hasnans or not is_text(frame[name]) for name in entity):
                    continue
            break
        except OptionNeeded as fault:
            if (fix := _chosen_fix(fault, request, prompter)) in applied:
                raise
            applied.append(fix)
            read |= fix
            prompter.reasons.append(f"{fault.cause} So it is read with {spelled(**fix)}.")
    order = times.sort_values(kind="stable").index
    in_order, times = frame.loc[order].reset_index(drop=True), times[order].reset_index(drop=True)
    return Profile(frame, in_order, read, time, times, entity)


def _entity(frame: pd.DataFrame, times: pd.Series, request: Request, prompter: Prompter) -> tuple[str, ...]:
    if request.entity:
        return entity_columns(frame, request.entity)
    taken = all_matches(filter(None, [request.target, request.label_end]), frame.columns)
    return choose_entity(frame.drop(columns=list(taken)), times, prompter)


def _chosen_fix(fault: OptionNeeded, request: Request, prompter: Prompter) -> dict[str, Any]:
    if not fault.rival:
        return fault.options
    fixes = fault.options, fault.rival
    if prompter.ask:
        return fixes[prompter.pick(f"{fault.cause} How is it to be read?", [spelled(**fix) for fix in fixes])]
    readings = ((f"With {spelled(**fix)}", replace(request, read={**request.read, **fix})) for fix in fixes)
    raise InputError(f"{fault.cause} Run the command that reads it rightly.{choices(readings)}")


def _times(frame: pd.DataFrame, names: list[str], options: ReadOptions) -> pd.Series:
    first = frame[names[0]]
    if not (options.date_format or options.time_unit):
        if fix := _numeric_dates(first):
            raise OptionNeeded(f"The numbers in {names[0]!r} look like dates.", fix)
        if _holds_years(first):
            raise OptionNeeded(f"The numbers in {names[0]!r} look like years.", {"date_format": "%Y"})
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


def _holds_years(column: pd.Series) -> bool:
    return bool(_YEAR_NAME.fullmatch(str(column.name).strip())) and holds_years(column)


def _choose_time(frame: pd.DataFrame, request: Request, prompter: Prompter) -> list[str]:
    dated = [name for name in frame if holds_times(frame[name])]
    named = [
        name for name in frame if TIME_NAME.search(name) or (name == "index" and holds_years(frame[name]))
    ]
    parts = [found[0] for found in takewhile(bool, (matches(part, frame) for part in DATE_PARTS))]
    # A week that stays under 7 may be the week of a month.
    weeks = [name for name in frame.select_dtypes("number") if WEEK_NAME.fullmatch(name.strip())]
    if len(parts) in (1, 2) and (weeks := [name for name in weeks if 6 < frame[name].max() <= 54]):
        parts = [parts[0], weeks[0]]
    if len(parts) == 1:
        parts += [name for name in frame if QUARTER_NAME.fullmatch(name.strip())][:1]
    if not dated and len(parts) == 1 and (months := _month_columns(frame)):
        cause = "Each month has a column. These become rows, and any other numbers are left out."
        raise OptionNeeded(cause, {"month_columns": months})
    if len(parts) > 1 and not dated and not any(_numeric_dates(frame[name]) for name in named):
        raise OptionNeeded(_SPREAD, {"date_parts": parts})
    # Of a row's own time and a later one, such as its label's end, the first is the time.
    found = [name for name in dated if name in named] or dated
    numbered = [name for name in named if frame[name].dtype.kind in "iuf"]
    # Of several numbers, such as a year and a week, one may well start again, and so order nothing.
    found = found or [name for name in numbered if len(numbered) == 1 or _numeric_dates(frame[name])]
    first = frame.columns[0]
    time = found[:1] or [first] * bool(_numeric_dates(frame[first]) or _holds_years(frame[first]))
    if time and frame[time[0]].duplicated().any() and (dated or _numeric_dates(frame[time[0]])):
        time += [name for name in frame if name not in time and _is_time_of_day(frame[name])][:1]
    question = "Which column says when each row happened? For a date and a time of day, type DATE,HOUR"
    parse = partial(_answered_time, frame)
    if time:
        why = f"The time is {' plus '.join(map(repr, time))}."
        return prompter.confirm(question, ",".join(time), "--time", why, parse)
    if prompter.ask:
        return prompter.answer(f"The columns are {quoted_names(frame)}.\n{question}", parse)
    rising = (name for name in frame.select_dtypes("number") if frame[name].is_monotonic_increasing)
    readings = ((f"If {name!r} is the time", replace(request, time=name)) for name in islice(rising, 3))
    raise InputError(
        f"No column looks like the time. Give --time, with one of {quoted_names(frame)}. If the time is in a "
        f"first column with no name, name it, or it is taken for row numbers.{choices(readings)}"
    )


def _month_columns(frame: pd.DataFrame) -> list[str] | None:
    found = [matches(name, frame) or matches(name[:3], frame) for name in _MONTH_NAMES]
    return [names[0] for names in found] if all(found) else None


def _answered_time(frame: pd.DataFrame, answer: str) -> list[str]:
    return _time_columns(frame, [answer] if answer in frame else _split_time(answer))


def _time_columns(frame: pd.DataFrame, names: list[str]) -> list[str]:
    return [find_column(frame, name, "--time") for name in names]


def _split_time(text: str) -> list[str]:
    return [name.strip() for name in text.split(",", 1)]


def _is_part_of_year(name: str) -> bool:
    name = name.strip()
    return bool(name.casefold() == "month" or QUARTER_NAME.fullmatch(name) or WEEK_NAME.fullmatch(name))


def _is_time_of_day(column: pd.Series) -> bool:
    if column.dtype.kind in "iu":
        return bool(_HOUR_NAME.fullmatch(str(column.name)) and column.between(0, 24).all())
    return mostly_matches(column, r"^\d\d?:\d\d|^\d\d?\.\d\d\.\d\d$")
