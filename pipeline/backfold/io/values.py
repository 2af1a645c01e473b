"""Numbers that were saved as text: converts those that the options explain, and reports the rest."""

import re
from collections.abc import Collection
from typing import Any

import pandas as pd

from backfold.errors import InputError
from backfold.io.columns import all_matches
from backfold.io.fixes import OptionNeeded, quoted, spelled
from backfold.io.multipliers import USUAL, multiplied, multipliers_needed, split_suffix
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
    words = all_matches(options.known_text or (), frame.columns)
    codes = _missing_codes(options)
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if name in verbatim:
            frame[name] = column.mask(column == "")
            continue
        if isinstance(column.dtype, pd.CategoricalDtype):
            marked = column.cat.categories.intersection([*options.missing, *codes])
            frame[name] = column.cat.remove_categories(marked)
        elif pd.api.types.infer_dtype(column) == "string":
            column = column.astype("str").str.strip()
            if column.head(_SAMPLE).str.fullmatch('".*"').all():
                column = column.str.strip('"')
            column = column.mask(column.isin([*MISSING, *options.missing]))
            numbers = None if name in words else _numbers(column, options)
            if numbers is not None:
                _check_stripped(str(name), column[numbers.notna()], options)
            frame[name] = column = column if numbers is None else numbers
        elif column.dtype == object and pd.api.types.infer_dtype(column) == "boolean":
            frame[name] = column.astype(float)
        if codes and column.dtype.kind in "iuf":
            # In single precision, -999.9 is another number.
            own = pd.Series(codes, dtype=column.dtype if column.dtype.kind == "f" else float)
            frame[name] = column.mask(column.isin(own))
    return frame


def _missing_codes(options: ReadOptions) -> list[float]:
    """The markers that are numbers, as YAML or as the file writes them."""
    written = pd.Series(options.missing, dtype="str").str.replace(options.decimal or ".", ".")
    return pd.to_numeric(written, errors="coerce").dropna().astype(float).tolist()


def _check_stripped(name: str, text: pd.Series, options: ReadOptions) -> None:
    """`strip` may take off a letter such as m, or a word such as kg, only as a column's one unit."""
    signs = {sign.strip() for sign in options.strip} - {"", *options.multipliers}
    if letters := signs.intersection(USUAL):
        bare = _without(text, [sign for sign in options.strip if sign.strip() not in letters])
        suffix = split_suffix(bare, letters)[1]
        if suffix.notna().any() and (len(letters) > 1 or suffix.isna().any()):
            raise multipliers_needed(name, text, suffix, options)
    if len(signs) > 1 and re.search(r"[^\W\d]", "".join(signs)):
        _check_one_unit(name, split_suffix(text, signs)[1].dropna().unique())


def _check_one_unit(name: str, units: Collection[str]) -> None:
    if len(units) > 1:
        raise InputError(
            f"Column {name!r} holds numbers in several units: {', '.join(sorted(units))}. Under `data.read`, "
            f"give each its factor, as in {spelled(multipliers={'kg': 1000, 'g': 1})}. If they are "
            "categories, list the column in `text`."
        )


def check_identifier(name: str, written: Collection[str], options: ReadOptions) -> None:
    """Raises if reading would change a name. `written` are the column's distinct values, as text."""
    values = pd.Series(written, dtype="str").dropna().str.strip()
    digits = values.str.fullmatch(r"\d+")
    words = ~digits & ~values.isin([*MISSING, *options.missing])
    if words.any():
        if "NA" in options.missing or not (values == "NA").any():
            return
        cause = "has the name 'NA', which would be read as missing (if it is missing, remove those rows)."
    elif len(padded := values[values.str.fullmatch(r"0\d+")]):
        cause = f"has codes such as {padded.iloc[0]}, which would be read as {int(padded.iloc[0])}."
    else:
        return
    raise OptionNeeded(f"column {name!r} {cause}", {"text": [*options.text, name]})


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


def _without(text: pd.Series, signs: Collection[str]) -> pd.Series:
    for sign in sorted(signs, key=len, reverse=True):
        text = text.str.replace(sign, "")
    return text.str.strip()


def _numbers(text: pd.Series, options: ReadOptions) -> pd.Series | None:
    """The column as numbers, or None if a value is not one."""
    if len(text) > _SAMPLE and _numbers(text.head(_SAMPLE), options) is None:
        return None
    missing = text.str.lower().isin(_MISSING_NUMBERS)
    untyped = options.known_text is None
    if untyped and len(text) > _SAMPLE and missing.any() and (missing | text.isna()).all():
        return None
    signs = [sign for sign in options.strip if sign.strip() not in options.multipliers]
    text = _without(_ascii_signs(text.mask(missing)), signs)
    if options.multipliers:
        text, suffix = split_suffix(text, options.multipliers)
        if suffix.notna().any():
            numbers = _numbers(text, options.model_copy(update={"multipliers": {}, "strip": ()}))
            return None if numbers is None else multiplied(numbers, suffix.map(options.multipliers))
    # Accountants write a loss as (1.5) or 1.5-.
    text = text.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)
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
    suffixes = {*USUAL, *options.multipliers}
    signs = sorted({sign for value in values.head(1000) for sign in _AFFIX.findall(value)} - suffixes)[:5]
    bare = _without(values, {*signs, *options.strip} - suffixes)
    if 2 * bare.str.fullmatch(rf"{_FIGURE}\D*").sum() <= len(values):
        return
    unscaled, suffix = split_suffix(bare, suffixes)
    # A few whole numbers with a letter attached, such as the tenors 3M and 6M, are categories.
    if len(values) > _SAMPLE or values[suffix.notna()].str.contains(r"\d[.,]\d|\d ").any():
        bare = unscaled
    figures = bare.str.fullmatch(_FIGURE)
    if 2 * figures.sum() <= len(values):
        return
    keep = f"If it holds categories, set {spelled(text=[*options.text, name])} instead."
    if len(strays := values[~unscaled.str.fullmatch(_FIGURE)]):
        cause = (
            f"Column {name!r} holds numbers, but row {strays.index[0] + 1:,} has {quoted(strays.iloc[0])}."
        )
        raise InputError(f"{cause} {_stray_fix(name, strays, text, options)} {keep}")
    if len(unknown := suffix[~suffix.isin(options.multipliers)].dropna()):
        raise multipliers_needed(name, values, unknown.reindex(values.index), options)
    _check_one_unit(name, [sign for sign in signs if sign.isalpha()])
    strip = {"strip": sorted({*options.strip, *signs})} if set(signs) - set(options.strip) else {}
    # A file's own decimal mark is settled once the options name it.
    styles = [style for style in _STYLES if options.decimal in (None, style["decimal"])]
    fitting = [style for style in styles if _numbers(unscaled, ReadOptions(**style)) is not None]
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
        return (
            "Write it as a plain number. Or, under `data.read`, give each unit its factor in `multipliers`, "
            "or name in `strip` a unit that all the values share."
        )
    if strays.iloc[0].casefold() == name.casefold():
        return "The header is repeated there. Remove that line."
    if len(strays) == 1 and (text == strays.iloc[0]).sum() == 1:
        if strays.index[0] == 0:
            return f"If that line belongs to the header, set `header_rows: 2`; if it marks a gap, {fix}."
        if strays.index[0] == text.index[-1]:
            return f"If that line is a footer, set `skip_footer: 1`; if it marks a gap, {fix}."
    return f"If that marks a missing value, {fix}."
