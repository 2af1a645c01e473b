"""Time columns as people write them, to timestamps or plain numbers."""

import re
from collections.abc import Sequence
from datetime import timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from backfold.errors import InputError
from backfold.io.columns import find_column
from backfold.io.fixes import OptionNeeded, quoted, spelled
from backfold.io.weeks import week_dates
from backfold.study.reading import ReadOptions

DATE_PARTS = ["year", "month", "day", "hour", "minute", "second"]
QUARTER_NAME = re.compile("quarter|qtr", re.IGNORECASE)
WEEK_NAME = re.compile(r"(?:iso|epi|mmwr)?[ _]?(?:week|wk)[ _]?(?:no|num|number|of[ _]?year)?", re.IGNORECASE)
_CLOCK = (
    r"(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"\s*(?P<half>[AaPp][Mm])?\s*(?P<offset>Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?)?"
)
_STAMP = rf"^(?P<day>.*?)(?:[\sT,_]+{_CLOCK})?$"
_SEPARATORS = "[-/.,\\s\u00a0\u202f]+"
_ISO = "%Y %m %d"
_ORDERS = ("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d")
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]* "
_DAY_FORMATS = (
    *(_ISO, *_ORDERS, "%Y %m", "%m %Y"),
    *(
        order.replace("%b", month)
        for order in ("%d %b %Y", "%b %d %Y", "%d %b %y", "%Y %b %d", "%b %Y", "%Y %b", "%d%b%Y")
        for month in ("%b", "%B")
    ),
)
# Offsets that change are matched against these, so that a day stays a day across a clock change.
_ZONES = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Halifax"),
    *("America/Anchorage", "America/Mexico_City", "America/Sao_Paulo", "America/Santiago", "Europe/London"),
    *("Europe/Berlin", "Europe/Helsinki", "Europe/Moscow", "Europe/Istanbul", "Asia/Jerusalem"),
    *("Africa/Cairo", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)
_ANY_OPTION = "Mend the value, or check the options under `data.read`."
_DATE_FORMAT = (
    'Mend the value, or set `date_format` under `data.read`: "%Y-%m-%d %I-%p" reads 2020-09-05 02-PM, '
    'and "%d/%m/%Y %H.%M.%S" reads 31/01/2020 18.00.00.'
)
_TIME_FORMAT = (
    'Mend the value, or set `time_format` under `data.read`: "%H.%M" reads 18.30, and "%H%M" reads 1830.'
)
_TIME_LIKE = r"-?\d|[A-Za-z]{1,9}[-.,/ ]*(?:[A-Za-z]{3,9}[-.,/ ]*)?\d"


def parse_times(column: pd.Series, options: ReadOptions) -> pd.Series:
    """Timestamps with their zone, or plain numbers. Missing values stay missing."""
    times = _parse(column, options)
    if options.timezone and times.dtype.kind != "M":
        raise InputError(
            f"Column {column.name!r} holds plain numbers, so `timezone` has no effect. "
            "Set `time_unit` or `date_format` under `data.read` too."
        )
    return _in_zone(times, options)


def join_times(day: pd.Series, clock: pd.Series, options: ReadOptions) -> pd.Series:
    """A date column plus a time of day: text such as 09:30, or whole hours."""
    days = _parse(day, options)
    if days.dtype.kind != "M":
        raise InputError(
            f"Column {day.name!r} holds plain numbers, not dates. Under `data.read`, set `time_unit`, "
            f"or a format such as {spelled(date_format='%Y%m%d')}."
        )
    zone, wall, offsets = days.dt.tz, days.dt.tz_localize(None), None
    if clock.dtype.kind == "m":
        elapsed = clock
    elif clock.dtype.kind == "M":
        elapsed = clock - clock.dt.normalize()
    elif options.time_format:
        elapsed = _formatted_clock(clock, options.time_format, options)
    elif pd.api.types.is_numeric_dtype(clock):
        hours = clock.astype(float)
        wrong = hours.notna() & ~hours.isin(range(25))
        _refuse(clock, wrong, "a whole hour from 0 to 24, or a time such as 09:30", _TIME_FORMAT)
        elapsed = pd.to_timedelta(hours, unit="h")
    else:
        text = clock.astype(str).str.strip()
        parts = _extract(text.mask(text.str.fullmatch(r"\d\d?"), text + ":00"), f"^{_CLOCK}$")
        unread = clock.notna() & parts["hour"].isna()
        if unread.any() and text.dropna().str.fullmatch(r"\d\d?\.\d\d\.\d\d").all():
            cause = _cause(clock, int(unread.argmax()), "written as 09:30:00")
            raise OptionNeeded(cause, {"time_format": "%H.%M.%S"})
        _refuse(clock, unread, "a time of day such as 09:30", _TIME_FORMAT)
        elapsed, offsets = _elapsed(parts, clock), parts["offset"]
    times = (wall.dt.normalize() + elapsed).rename(day.name)
    if offsets is not None and offsets.notna().any():
        times = _with_offsets(times, offsets, clock)
    elif zone is not None:
        times = _localize(times, zone)
    return _in_zone(times, options)


def date_order(columns: Sequence[pd.Series]) -> str | None:
    """The one order of day, month and year that fits these columns of text, unless they are in ISO form."""
    days, example = [], ""
    for column in columns:
        text = column.dropna().astype(str).str.strip()
        if len(text := text[text != ""]) and not re.match(r"\d{4}([-/.])\d\d?\1\d", text.iloc[0]):
            written = _extract(text.drop_duplicates(), _STAMP)["day"].drop_duplicates()
            days.append(_spaced(written).str.replace(_WEEKDAY, "", regex=True))
            example = example or written.iloc[0]
    fitting = [form for form in _ORDERS if days and all(_strptime(one, form).notna().all() for one in days)]
    return fitting[0].replace(" ", re.findall(_SEPARATORS, example)[-1]) if len(fitting) == 1 else None


def _formatted_clock(clock: pd.Series, time_format: str, options: ReadOptions) -> pd.Series:
    if clock.dtype.kind == "f":
        cause = f"Column {clock.name!r} was read as numbers, in which 18.30 is 18.3."
        raise OptionNeeded(cause, {"text": [*options.text, clock.name]})
    text = clock.astype(str).str.strip()
    # Without its zero, 0130 would be read as 13:00.
    text = text.mask(text.str.fullmatch(r"\d+"), text.str.pad(2 * time_format.count("%"), "left", "0"))
    times = _in_format(text, time_format, "time_format")
    return times - times.dt.normalize()


def with_date(frame: pd.DataFrame, names: tuple[str, ...], week_start: str | None) -> pd.DataFrame:
    """Adds `date`, from the first few of `DATE_PARTS`, or from a year and its quarter or week."""
    if "date" in frame:
        raise InputError("`data.read.date_parts` makes the column 'date', which the table has. Remove it.")
    parts = frame[[find_column(frame, name, "data.read.date_parts") for name in names]]
    numbers = parts.set_axis(DATE_PARTS[: len(names)], axis="columns").apply(pd.to_numeric, errors="coerce")
    if len(names) == 2 and (week_start or WEEK_NAME.fullmatch(names[1].strip())):
        year, week = (numbers[part].astype(float) for part in numbers)
        return frame.assign(date=week_dates(year, week, week_start, frame.drop(columns=parts.columns)))
    if len(names) == 2 and QUARTER_NAME.fullmatch(names[1].strip()):
        numbers["month"] = 3 * numbers["month"] - 2
    dates = pd.to_datetime(numbers if "day" in numbers else numbers.assign(day=1), errors="coerce")
    if len(wrong := np.flatnonzero(dates.isna())):
        found = parts.iloc[wrong[0]].to_dict()
        raise InputError(f"Row {wrong[0] + 1:,} has {found}, which is no date. Check `data.read.date_parts`.")
    return frame.assign(date=dates)


def _parse(column: pd.Series, options: ReadOptions) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column), column.index, name=column.name)
    if isinstance(column.dtype, pd.ArrowDtype):
        column = pa.array(column).to_pandas(date_as_object=False).set_axis(column.index).rename(column.name)
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype.kind == "M":
        return column
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    if column.dtype.kind == "b":
        raise InputError(f"Column {column.name!r} holds true and false, not times. Name another column.")
    if column.dtype.kind in "iuf":
        return _from_numbers(column, options)
    text = column.astype(str).str.strip()
    text = text.mask(text == "")
    _refuse_surroundings(text, options)
    if not options.date_format:
        figures = text.str.fullmatch(r"-?\d+(\.\d+)?")
        if 2 * figures.sum() > text.count() or not text.count():
            _refuse(text, text.notna() & ~figures, "a number, as the other times are")
            return _from_numbers(pd.to_numeric(text), options)
    return _from_text(text, options)


def _from_numbers(column: pd.Series, options: ReadOptions) -> pd.Series:
    numbers = column.astype("int64" if column.dtype.kind in "iu" and not column.hasnans else "float64")
    _refuse(column, np.isinf(numbers), "a finite number")
    if options.date_format:
        return _from_text(numbers.astype(str).str.removesuffix(".0"), options)
    if not options.time_unit:
        return column if isinstance(column.dtype, np.dtype) and column.dtype != np.float16 else numbers
    if options.time_unit == "excel":
        days = pd.to_datetime((numbers - 25_569) * 86_400, unit="s", errors="coerce")
        times = days.dt.round("ms")
    else:
        times = pd.to_datetime(numbers, unit=options.time_unit, errors="coerce", utc=bool(options.timezone))
    wrong = numbers.notna() & ~times.dt.year.between(1000, 3000)
    _refuse(column, wrong, f"a time under `time_unit: {options.time_unit}`")
    return times if times.dt.unit == "ns" else times.dt.as_unit("us")


def _from_text(text: pd.Series, options: ReadOptions) -> pd.Series:
    date_format = options.date_format
    if date_format and re.search("%[HIz]", date_format):
        return _in_format(text, date_format, "date_format")
    parts = _extract(text, _STAMP)
    _refuse(text, text.notna() & parts["day"].isna(), "a date")
    times = _days(parts["day"].rename(text.name), date_format, options.known_order)
    if parts["hour"].notna().any():
        times = (times + _elapsed(parts, text).fillna(pd.Timedelta(0))).rename(text.name)
    return _with_offsets(times, parts["offset"], text) if parts["offset"].notna().any() else times


def _in_format(text: pd.Series, form: str, key: str) -> pd.Series:
    times = _strptime(text, form, key)
    _refuse(text, text.notna() & times.isna(), f"a time in the format {form}", f"Mend it, or `{key}`.")
    if "%p" in form and "%H" in form and "%z" not in form.lower():
        # strptime reads AM and PM, and then ignores them unless the hour is %I.
        wrong = times.notna() & (text.str.contains("pm", case=False) != (times.dt.hour >= 12))
        if wrong.any():
            cause = _cause(text, int(wrong.argmax()), "on the 24-hour clock that %H reads")
            raise OptionNeeded(cause, {key: form.replace("%H", "%I")})
    return times


def _extract(text: pd.Series, pattern: str) -> pd.DataFrame:
    """The named groups of `pattern`. Arrow does this many times faster than pandas."""
    groups = pa.chunked_array(pc.extract_regex(pa.array(text, pa.large_string()), pattern))
    parts = pa.table(groups.flatten(), [field.name for field in groups.type]).to_pandas().set_axis(text.index)
    return parts.mask(parts == "")


def _strptime(text: pd.Series, date_format: str, key: str = "date_format") -> pd.Series:
    try:
        return pd.to_datetime(text, format=date_format, errors="coerce", utc="%z" in date_format.lower())
    except (ValueError, re.error) as error:
        raise InputError(f"`data.read.{key}` is not a strptime format: {error}.") from None


def _days(text: pd.Series, date_format: str | None, known_order: str | None) -> pd.Series:
    codes, distinct = pd.factorize(text)
    days = _spaced(pd.Series(distinct))
    if date_format:
        days = days if "%a" in date_format.lower() else days.str.replace(_WEEKDAY, "", regex=True)
        formats = [re.sub(_SEPARATORS, " ", date_format).strip()]
        # A second time column, such as the label's end, may be in ISO form all the same.
        formats += [_ISO] if _strptime(days, formats[0]).isna().all() else []
    else:
        days = _standard(days)
        probe = days.iloc[:: max(len(days) // 20, 1)]
        formats = [form for form in _DAY_FORMATS if _strptime(probe, form).notna().any()] or [_ISO]
    readings = {form: _strptime(days, form) for form in formats}
    # The study's order decides only where it fits, with a year of two digits or of four.
    order = re.sub(_SEPARATORS, " ", known_order or "").lower()
    known = {form: one for form, one in readings.items() if form.lower() == order and one.notna().all()}
    readings = known or readings
    best = max(readings, key=lambda form: readings[form].count())
    dates = readings[best].dt.as_unit("us")
    wrong = pd.Series(np.append(dates.isna(), False)[codes], text.index)
    if date_format:
        _refuse(text, wrong, f"a date in the format {date_format}", "Mend it, or `date_format`.")
    _refuse(
        text, wrong, "a date like the others" if dates.count() else "a date in a usual form", _DATE_FORMAT
    )
    for form, rival in readings.items():
        if rival.notna().all() and (rival != dates).any():
            example = distinct[int(np.argmax(rival != dates))]
            separator = re.findall(_SEPARATORS, example)[0]
            raise OptionNeeded(
                f"Every date in column {text.name!r} can be read in two orders, as {quoted(example)} can.",
                *({"date_format": choice.replace(" ", separator)} for choice in (best, form)),
            )
    if "%y" in best and dates.max().year - dates.min().year > 90:
        raise InputError(f"The two-digit years in column {text.name!r} fit two centuries. Write four digits.")
    return pd.Series(dates.array.take(codes, allow_fill=True), text.index, name=text.name)


def _spaced(days: pd.Series) -> pd.Series:
    return days.str.replace(_SEPARATORS, " ", regex=True).str.strip()


def _standard(days: pd.Series) -> pd.Series:
    """Drops the names of weekdays, and writes quarters and packed dates with their parts apart."""
    days = days.str.replace(_WEEKDAY, "", regex=True)
    days = days.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", regex=True)
    for quarter, month in enumerate((1, 4, 7, 10), start=1):
        days = days.str.replace(
            rf"^(\d{{4}}) ?Q{quarter}$|^Q{quarter} (\d{{4}})$", rf"\1\2 {month}", regex=True
        )
    return days


def _elapsed(parts: pd.DataFrame, source: pd.Series) -> pd.Series:
    def number(text: pd.Series) -> np.ndarray:
        return text.fillna("0").astype("int64[pyarrow]").to_numpy(np.int64)

    hour, half = number(parts["hour"]), parts["half"].str.lower()
    _refuse(source, half.notna() & (hour > 12) | (hour > 24), "a time of day")
    hour = np.where(half.notna(), hour % 12 + 12 * (half == "pm"), hour)
    seconds = hour * 3600 + number(parts["minute"]) * 60 + number(parts["second"])
    nanoseconds = seconds * 10**9 + number(parts["fraction"].str.pad(9, "right", "0"))
    elapsed = pd.Series(nanoseconds.view("m8[ns]"), parts.index).mask(parts["hour"].isna())
    return elapsed if (nanoseconds % 1000).any() else elapsed.dt.as_unit("us")


def _with_offsets(wall: pd.Series, offsets: pd.Series, source: pd.Series) -> pd.Series:
    _refuse(source, wall.notna() & offsets.isna(), "a time with a UTC offset, as the others are")
    minutes = {}
    for offset in offsets.dropna().unique():
        digits = re.sub(r"\D", "", offset).ljust(4, "0")
        minutes[offset] = (int(digits[:2]) * 60 + int(digits[2:])) * (-1 if "-" in offset else 1)
    ahead = offsets.map(minutes).astype(float)
    _refuse(source, ahead.abs() > 18 * 60, "a time with a real UTC offset")
    utc = wall - pd.to_timedelta(ahead, unit="min").dt.as_unit("us")
    times = utc.dt.tz_localize("UTC").rename(wall.name)
    if ahead.nunique() == 1:
        return times.dt.tz_convert(timezone(timedelta(minutes=ahead.max())))
    for zone in _ZONES:
        if all(
            times[rows].dt.tz_convert(zone).dt.tz_localize(None).dropna().equals(wall[rows].dropna())
            for rows in (np.arange(len(wall)) % 97 == 0, slice(None))
        ):
            return times.dt.tz_convert(zone)
    return times


def _in_zone(times: pd.Series, options: ReadOptions) -> pd.Series:
    if not options.timezone:
        return times
    return times.dt.tz_convert(options.timezone) if times.dt.tz else _localize(times, options.timezone)


def _localize(wall: pd.Series, zone: Any) -> pd.Series:
    times = wall.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    unclear = times.isna() & wall.notna()
    if unclear.any():
        raise InputError(
            f"Column {wall.name!r} has {wall[unclear].iloc[0]}, which a clock change in {zone} skips or "
            "repeats. Write the times with their UTC offsets, or remove `timezone` to take them as they are."
        )
    return times


def _refuse(column: pd.Series, wrong: Any, expected: str, fix: str = _ANY_OPTION) -> None:
    if len(rows := np.flatnonzero(wrong)):
        raise InputError(f"{_cause(column, rows[0], expected)} {fix}")


def _refuse_surroundings(text: pd.Series, options: ReadOptions) -> None:
    """Raises if the column begins or ends with words, which are header or footer lines."""
    if len(text) < 2 or text.iloc[[0, -1]].str.match(_TIME_LIKE).all():
        return
    timed = np.flatnonzero(text.str.match(_TIME_LIKE))
    if 2 * len(timed) < len(text):
        return
    if len(words := np.flatnonzero(text.iloc[timed[-1] + 1 :].notna())):
        cause = _cause(text, timed[-1] + 1 + words[0], "a time")
        lines = options.skip_footer + len(text) - int(timed[-1]) - 1
        raise OptionNeeded(f"{cause} It looks like a footer.", {"skip_footer": lines})
    if len(words := np.flatnonzero(text.iloc[: timed[0]].notna())):
        lines = (options.header_rows or 1) + int(timed[0])
        cause = _cause(text, words[0], "a time")
        raise OptionNeeded(f"{cause} It looks like part of the header.", {"header_rows": lines})


def _cause(column: pd.Series, row: int, expected: str) -> str:
    return (
        f"Column {column.name!r} has {quoted(column.iloc[row])} in row {row + 1:,}, which is not {expected}."
    )
