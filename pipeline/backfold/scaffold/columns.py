"""What a table's other columns can be used for, by their names and values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from backfold.audit.linear_combinations import LeastSquares
from backfold.io.time_columns import holds_times
from backfold.io.values import is_text
from backfold.scaffold.profiling import Profile

TARGET_NAME = re.compile(r"y|target|label|class|outcome", re.IGNORECASE)
FUTURE_NAME = re.compile(r"(?:^|[\W_])(?:future|fwd|next|target|label)(?:$|[\W\d_])|tomorrow", re.IGNORECASE)
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|zip|zipcode|postcode|nbr|(?:cc|card|account)_?num(?:ber)?))$|[a-z]I[Dd]$"
)
_PLAN_NAME = re.compile(
    r"promo|holiday|plan(?:ned|$|_)|schedul|discount|campaign|working|weekend|day_?type|price", re.IGNORECASE
)
_CLOSE_NAMES = (
    "adjclose",
    "adjustedclose",
    "close",
    "closelast",
    "closeprice",
    "closingprice",
    "price",
    "last",
    "mid",
)
_BAR_PRICES = (*_CLOSE_NAMES, "open", "high", "low")
_BAR_NAMES = (*_BAR_PRICES, "volume", "vol", "openint", "dividends", "stocksplits", "change")
_MOST_ID_VALUES = 100
_SAMPLE_ROWS = 5000
_NEAR_COPY = 0.98
_NEW_LEVELS = 0.25


@dataclass(frozen=True, eq=False)
class Columns:
    profile: Profile
    named: tuple[str, ...] = ()
    """Columns that the user has named, which are kept whatever they hold."""
    label_end: str | None = None

    @cached_property
    def faults(self) -> dict[str, str | None]:
        """For each column with no role, why a model cannot use it."""
        profile = self.profile
        return {
            str(name): None if name in self.named or TARGET_NAME.fullmatch(str(name)) else _fault(column)
            for name, column in profile.frame.items()
            if name not in (*profile.time, *profile.date_parts, *profile.entity, self.label_end)
        }

    @cached_property
    def usable(self) -> list[str]:
        return [name for name, fault in self.faults.items() if not fault]

    @cached_property
    def targets(self) -> list[str]:
        return [name for name in self.usable if self.profile.frame[name].nunique() > 1]

    @cached_property
    def labels(self) -> list[str]:
        """Those named like a label."""
        return [name for name in self.usable if TARGET_NAME.fullmatch(name) or FUTURE_NAME.search(name)]

    def others(self, target: str) -> list[str]:
        """Those that may help to predict the target."""
        doubtful = {target, *(name for name in self.labels if name not in self.named)}
        return [name for name in self.usable if name not in doubtful]

    @cached_property
    def close(self) -> str | None:
        """The closing price, in a table of nothing but prices and volumes."""
        names = {_plain(name): name for name in self.usable}
        found = next((names[name] for name in _CLOSE_NAMES if name in names), None)
        if not found or not self.positive(found) or not names.keys() <= set(_BAR_NAMES):
            return None
        # A price beside a volume may as well be a shop's.
        return found if "close" in _plain(found) or "high" in names or self.wanders(found) else None

    @cached_property
    def wide(self) -> bool:
        """Whether each column may be one series of the same kind."""
        frame = self.profile.frame[self.usable]
        if self.profile.entity or self.close or self.labels or len(self.usable) < 2:
            return False
        return all(column.dtype.kind in "iuf" and column.nunique() > 10 for _, column in frame.items())

    def positive(self, name: str) -> bool:
        column = self.profile.frame[name]
        return bool(column.dtype.kind in "iuf" and column.min() > 0 and column.nunique() > 10)

    def wanders(self, name: str) -> bool:
        """Whether a column is positive and moves as a random walk does, with no reversion and no momentum."""
        if not self.positive(name):
            return False
        level = np.log(self.profile.longest_series(name).tail(_SAMPLE_ROWS).astype(float))
        change = level.diff()
        if level.nunique() < 10 or not change.std() > 0:
            return False
        return bool(level.autocorr() > 1 - max(30 / len(level), 0.03) and abs(change.autocorr()) < 0.3)

    def trends(self, name: str) -> bool:
        """Whether a column is a level that goes where it has not been, so that only its changes recur."""
        column = self.profile.frame[name]
        if column.dtype.kind not in "iuf":
            return False
        owners = self.profile.owners[column.notna()]
        values = column.dropna().astype(float)
        series = values.groupby(owners)
        early = series.cumcount() < series.transform("size") / 2
        seen = values.where(early).groupby(owners)
        outside = ~values.between(seen.transform("min"), seen.transform("max"))
        return bool(outside[~early].mean() > _NEW_LEVELS)

    def like_a_price(self, name: str) -> bool:
        return self.wanders(name) or (_plain(name) in _BAR_PRICES and self.positive(name))

    def varying(self, names: Sequence[str]) -> list[str]:
        """Those that change within an entity, and do not merely repeat a part of the date."""
        times, frame = self.profile.times, self.profile.frame
        keys = [self.profile.owners]
        if times.dtype.kind == "M":
            parts = times.dt.hour, times.dt.day_of_week, times.dt.month, times.dt.year
            keys += [part for part in parts if 2 * part.nunique() < len(part)]
        return [
            name
            for name in names
            if all(frame[name].groupby(key).nunique(dropna=False).max() > 1 for key in keys)
        ]

    def plans(self, target: str) -> list[str]:
        """Those that may well be fixed in advance: by their names or, failing that, flags."""
        names = self.varying(self.not_giving_away(target))
        named = [name for name in names if _PLAN_NAME.search(name) and not self.wanders(name)]
        return named or [name for name in names if self.profile.frame[name].nunique() <= 2]

    def not_giving_away(self, target: str) -> list[str]:
        return [name for name in self.others(target) if name not in self.giving_away(target)]

    def giving_away(self, target: str) -> dict[str, str]:
        """Columns that tell their own row's target, and how."""
        return dict.fromkeys(self._near_copies(target), "is almost a copy of it") | self.made_from(target)

    def made_from(self, target: str) -> dict[str, str]:
        """Columns that cannot be known before their own row's target is, and why."""
        numbers = self._numbers(target)
        if target not in numbers:
            return {}
        found = dict.fromkeys(_exact_parts(numbers.dropna(), target), "is a term of an exact formula for it")
        return found | dict.fromkeys(self.bounds(target), "is the high or the low of the same period")

    def bounds(self, target: str) -> list[str]:
        """A high and a low that the target lies between, which shows that it is of its row's own period."""
        numbers = self._numbers(target)
        for words in (("high", "low"), ("max", "min")):
            highs, lows = ([n for n in numbers if word in n.casefold() and n != target] for word in words)
            for pair in ([high, low] for high in highs for low in lows if high != low and target in numbers):
                rows = numbers[[*pair, target]].dropna()
                if rows[target].between(rows[pair[1]], rows[pair[0]]).mean() > 0.98:
                    return pair
        return []

    def _near_copies(self, target: str) -> list[str]:
        numbers = self._numbers(target)
        if target not in numbers:
            return []
        shares = numbers.corr(min_periods=20)[target].drop(target) ** 2
        return list(shares.index[shares > _NEAR_COPY])

    def _numbers(self, target: str) -> pd.DataFrame:
        frame = self.profile.frame
        sample = frame.iloc[:: max(len(frame) // _SAMPLE_ROWS, 1)][[*self.others(target), target]]
        numbers = sample.select_dtypes("number").astype(float).replace([np.inf, -np.inf], np.nan)
        return numbers.loc[:, numbers.std() > 0]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _fault(column: pd.Series) -> str | None:
    distinct, is_id = column.nunique(), _ID_NAME.search(str(column.name))
    if distinct < 2:
        # One word among blanks, such as "holiday", is a flag.
        return "empty" if not distinct else None if column.hasnans and is_text(column) else "constant"
    if holds_times(column) or column.dtype.kind == "m":
        return "further times"
    if not pd.api.types.is_numeric_dtype(column):
        if is_id and distinct > _MOST_ID_VALUES:
            return "identifiers"
        return "text that seldom repeats" if distinct > column.count() / 2 else None
    values = column.dropna()
    if distinct == 2 or (values % 1).any():
        return None
    if is_id:
        return "identifiers"
    # Counters survive a few dropped rows, and any order of the rows.
    dense = distinct == len(values) and float(values.max()) - float(values.min()) < 1.05 * distinct
    if dense and (values.min() in (0, 1) or abs(values.corr(values.index.to_series())) > 0.99):
        return "row counters"
    return None


def _exact_parts(numbers: pd.DataFrame, target: str) -> list[str]:
    """The columns that add up to the target exactly, as parts do to their total."""
    numbers = numbers.loc[:, numbers.std() > 0]
    if target not in numbers or not 1 < numbers.shape[1] < len(numbers) / 10:
        return []
    rest = numbers.drop(columns=target)
    fit = LeastSquares(rest.to_numpy(), numbers[target].to_numpy(), np.ones(rest.shape[1], bool))
    return list(rest.columns[fit.exact_terms()])
