"""Numbers that were saved as text: converts those that the options explain, and reports the rest."""

import re
from typing import Any

import pandas as pd

from backfold.errors import InputError
from backfold.io.columns import all_matches
from backfold.io.fixes import OptionNeeded, quoted, spelled
from backfold.study.reading import ReadOptions

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "-nan", "NaT", "NULL", "null", "\\N")
# Among words these may mean something, so they are missing only among numbers.
_MISSING_NUMBERS = (
    *("nd", "na", "n.a.", "n/a", "nan", "none", "null", "missing"),
    *(".", "..", "-", "--", "?", "\u2013", "\u2014"),
    *("#div/0!", "#value!", "#num!", "#ref!", "#n/a n/a"),
)
_STYLES: tuple[dict[str, Any], ...] = (
    {"decimal": "."},
    {"decimal": ","},
    *({"decimal": point, "thousands": mark} for point in ".," for mark in ",. '" if mark != point),
)
_SIGNS = "[$€£¥₹₩₽¢%°]"
_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|kr|zł"
_AFFIX = re.compile(rf"[A-Z]{{0,2}}{_SIGNS}[CF]?|\b(?:{_CODES})\b|(?<=\d )[^\W\d]{{1,4}}$")
_FIGURE = r"[-+(]*\s*[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?\)?-?"
_SAMPLE = 50


def is_text(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype)


def tidy(frame: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Trims text, blanks the missing-value markers, and converts each column that then holds only numbers."""
    verbatim = all_matches(options.text, frame.columns)
    codes = pd.to_numeric(pd.Series(options.missing, dtype=object), errors="coerce").dropna()
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if name in verbatim:
            frame[name] = column.mask(column == "")
            continue
        if isinstance(column.dtype, pd.StringDtype):
            column = column.str.strip()
            if column.head(_SAMPLE).str.fullmatch('".*"').all():
                column = column.str.strip('"')
            column = column.mask(column.isin([*MISSING, *options.missing]))
            numbers = _numbers(column, options)
            frame[name] = column = column if numbers is None else numbers
        elif column.dtype == object and pd.api.types.infer_dtype(column) == "boolean":
            frame[name] = column.astype(float)
        if len(codes) and column.dtype.kind in "if":
            frame[name] = column.mask(column.isin(codes))
    return frame


def check_values(frame: pd.DataFrame, options: ReadOptions) -> None:
    """Raises if a text column is really numbers, which would otherwise be taken for categories."""
    verbatim = all_matches(options.text, frame.columns)
    faults = []
    for name, column in frame.items():
        if name not in verbatim and is_text(column):
            try:
                _check_column(str(name), column.reset_index(drop=True).dropna().astype(str), options)
            except InputError as fault:
                faults.append(fault)
    if faults:
        # One column's decimal mark may settle what another leaves open.
        raise max(faults, key=lambda fault: isinstance(fault, OptionNeeded) and not fault.rival)


def _ascii_signs(text: pd.Series) -> pd.Series:
    spaced = text.str.replace("[\u00a0\u202f]", " ", regex=True)
    return spaced.str.replace("\u2212", "-").str.replace("\u2019", "'")


def _numbers(text: pd.Series, options: ReadOptions) -> pd.Series | None:
    """The column as numbers, or None if a value is not one."""
    if len(text) > _SAMPLE and _numbers(text.head(_SAMPLE), options) is None:
        return None
    missing = text.str.lower().isin(_MISSING_NUMBERS)
    if len(text) > _SAMPLE and missing.any() and (missing | text.isna()).all():
        return None
    text = _ascii_signs(text.mask(missing))
    for sign in sorted(options.strip, key=len, reverse=True):
        text = text.str.replace(sign, "")
    # Accountants write a loss as (1.5) or 1.5-.
    text = text.str.strip().str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)
    point, mark = re.escape(options.decimal or "."), options.thousands
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{mark}]\d{{2,3}})*[{mark}]\d{{3}})" if mark else r"\d+"
    number = rf"[-+]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?|inf|infinity)"
    if not text.dropna().str.fullmatch(number, case=False).all():
        return None
    text = (text.str.replace(mark, "") if mark else text).str.replace(",", ".").str.removeprefix("+")
    if text.notna().all() and text.str.fullmatch(r"-?\d{1,18}").all():
        return text.astype("int64[pyarrow]").astype("int64")
    return pd.Series(text.astype("float64[pyarrow]").to_numpy(float, na_value=float("nan")), text.index)


def _check_column(name: str, text: pd.Series, options: ReadOptions) -> None:
    values = _ascii_signs(text.drop_duplicates()).str.strip()
    values = values[~values.str.lower().isin([*_MISSING_NUMBERS, ""])]
    signs = sorted({sign for value in values.head(1000) for sign in _AFFIX.findall(value)})[:5]
    bare = values
    for sign in sorted({*signs, *options.strip}, key=len, reverse=True):
        bare = bare.str.replace(sign, "")
    figures = bare.str.strip().str.fullmatch(_FIGURE)
    scaled = bare.str.fullmatch(r"-?\d+[.,]\d+[KMBkmb]")
    if 2 * (figures | scaled).sum() <= len(values):
        return
    keep = f"If it holds categories, set {spelled(text=[*options.text, name])} instead."
    if not figures.all():
        strays = values[~figures]
        cause = (
            f"Column {name!r} holds numbers, but row {strays.index[0] + 1:,} has {quoted(strays.iloc[0])}."
        )
        raise InputError(f"{cause} {_stray_fix(name, strays, text, options)} {keep}")
    strip = {"strip": sorted({*options.strip, *signs})} if set(signs) - set(options.strip) else {}
    # A file's own decimal mark is settled once the options name it.
    styles = [style for style in _STYLES if options.decimal in (None, style["decimal"])]
    fitting = [style for style in styles if _numbers(bare, ReadOptions(**style)) is not None]
    odd = values[~values.str.fullmatch(r"-?\d*\.?\d+")]
    cause = f"Column {name!r} holds numbers as text, such as {quoted((odd if len(odd) else values).iloc[0])}."
    if not fitting:
        raise InputError(f"{cause} No one `decimal` and `thousands` under `data.read` fit them all. {keep}")
    best = fitting[0]
    if best == {"decimal": "."}:
        if not strip:
            raise InputError(f"{cause} Convert it, or set {spelled(**best)} under `data.read`. {keep}")
        raise OptionNeeded(cause, strip)
    if best == {"decimal": ","} and {"decimal": ".", "thousands": ","} in fitting:
        cause += " The comma may group digits, or be the decimal mark."
        raise OptionNeeded(cause, {"thousands": ",", **strip}, {"decimal": ",", **strip})
    marks = {key: mark for key, mark in best.items() if (key, mark) != ("decimal", ".")}
    raise OptionNeeded(cause, marks | strip)


def _stray_fix(name: str, strays: pd.Series, text: pd.Series, options: ReadOptions) -> str:
    fix = f"set {spelled(missing=[*options.missing, *strays.head(3)])} under `data.read`"
    if strays.str.contains(r"\d").any():
        return "Write it as a plain number, or name its unit in `strip` under `data.read`."
    if strays.iloc[0].casefold() == name.casefold():
        return "The header is repeated there. Remove that line."
    if len(strays) == 1 and (text == strays.iloc[0]).sum() == 1:
        if strays.index[0] == 0:
            return f"If that line belongs to the header, set `header_rows: 2`; if it marks a gap, {fix}."
        if strays.index[0] == text.index[-1]:
            return f"If that line is a footer, set `skip_footer: 1`; if it marks a gap, {fix}."
    return f"If that marks a missing value, {fix}."
