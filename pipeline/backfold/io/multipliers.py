"""Numbers that end in a multiplier, as 12.40M and 105.76K do."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from backfold.io.fixes import OptionNeeded, quoted, spelled
from backfold.study.reading import ReadOptions

USUAL = {
    **dict.fromkeys(["K", "k"], 10**3),
    **dict.fromkeys(["M", "m", "MM", "mn", "Mn", "Mio"], 10**6),
    **dict.fromkeys(["B", "b", "bn", "Bn", "Mrd"], 10**9),
    **dict.fromkeys(["T", "tn"], 10**12),
}


def split_suffix(text: pd.Series, suffixes: Iterable[str]) -> tuple[pd.Series, pd.Series]:
    """The values without a suffix that follows their last digit, and each one's suffix if it has one."""
    pattern = rf"(\d)\s*({'|'.join(map(re.escape, suffixes))})\s*([)-]?)$"
    bare = text.str.replace(pattern, r"\1\3", regex=True)
    # Arrow replaces many times faster than pandas extracts.
    return bare, text.where(bare != text).str.replace(f"^.*?{pattern}", r"\2", regex=True)


def multiplied(numbers: pd.Series, factors: pd.Series) -> pd.Series:
    """Rounded to 15 digits, since 105.76 * 1000 is not 105760 in binary."""
    products = np.char.mod("%.15g", (numbers * factors).to_numpy(float)).astype(float)
    return numbers.astype(float).where(factors.isna(), products)


def multipliers_needed(name: str, text: pd.Series, suffix: pd.Series, options: ReadOptions) -> OptionNeeded:
    found = {one: USUAL[one] for one in sorted(suffix.dropna().unique(), key=USUAL.__getitem__)}
    cause = (
        f"Column {name!r} holds numbers with a multiplier, such as {quoted(text[suffix.notna()].iloc[0])} "
        f"(if they are categories, set {spelled(text=[*options.text, name])} instead)."
    )
    rival = None
    if len(found) == 1 and suffix.notna().all():
        cause += " The letter may also be a unit."
        rival = {"multipliers": options.multipliers | dict.fromkeys(found, 1)}
    return OptionNeeded(cause, {"multipliers": options.multipliers | found}, rival)
