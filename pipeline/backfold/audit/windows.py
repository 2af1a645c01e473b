"""Finds the columns that are a window over a series, and reach values that are not yet known.

Each search takes the number of rows back at which the series is known, and yields columns with the evidence.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft

from backfold.audit.autocorrelation import autocorrelation
from backfold.audit.linear_combinations import standardised
from backfold.audit.stretch import Stretch

_MOST_LAGS, _ROWS_A_LAG = 45, 8
# Of what the known values leave unexplained. Nothing honest follows a market even loosely.
_MOST_LEFT, _MOST_LEFT_BY_A_MARKET = 0.002, 0.25
_FEWEST_ROWS = 30
_PROBES = 20, 150
_RIDGE = 1e-12

Found = Iterator[tuple[int | np.integer, str]]


def linear_filters(stretch: Stretch, x: np.ndarray, values: np.ndarray, lag: int, market: bool) -> Found:
    """Leads, short lags, and sums or means over windows, also of returns."""
    if not (reach := _reach(stretch)):
        return
    # A flag that all but fixes a number is a cause of it, such as a promotion.
    flags = ((x == np.fmin.reduce(x)) | (x == np.fmax.reduce(x)) | np.isnan(x)).all(axis=0)
    wanted = ~flags | market | (len(np.unique(values)) == 2)
    logged = np.log(x, out=x.copy(), where=~(x <= 0).any(axis=0))
    designs = [(x, values), (logged, values if (values <= 0).any() else np.log(values))]
    for features, series in designs:
        for column, lead in _exact_fits(stretch, features, series, reach, lag, market):
            if wanted[column]:
                yield column, _window_to(lead)


def _reach(stretch: Stretch) -> int:
    sizes = np.unique(stretch.entity, return_counts=True)[1]
    return int(min(_MOST_LAGS, np.median(sizes) // 3, len(stretch.rows) // (2 * _ROWS_A_LAG)))


def _whole_windows(stretch: Stretch, values: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The values round each row but the outermost, and which of these windows are complete."""
    windows = sliding_window_view(values, 2 * reach + 1)
    within = stretch.entity[: len(windows)] == stretch.entity[2 * reach :]
    return windows, within & ~np.isnan(windows.sum(axis=1))


def _window_to(lead: int) -> str:
    rows = f"{abs(lead)} row{'s' * (abs(lead) > 1)}"
    last = f"that of {rows} {'later' if lead > 0 else 'before'}" if lead else "the row's own"
    return f"as far as {last}, as a centred or unshifted window, a lead or too short a lag is"


def long_windows(stretch: Stretch, x: np.ndarray, values: np.ndarray, lag: int) -> Found:
    """From row to row a window of any length gains one value and loses one. Cross-correlation finds both."""
    changes, moves = x - stretch.lead(x, -1), np.nan_to_num(values - stretch.lead(values, -1))
    size, reach = next_fast_len(2 * len(x), real=True), len(x) // 3
    # In a series that repeats, a later value is also an earlier one.
    overlap = 1 - np.arange(reach + 1) / len(x)
    if not moves.any() or np.abs(autocorrelation([moves], reach) / overlap)[1:].max() > 0.97:
        return
    bends = standardised(np.nan_to_num(changes - stretch.lead(changes, -1)))
    spectrum = rfft(bends, size, axis=0).conj() * rfft(standardised(moves[:, None]), size, axis=0)
    leads = np.arange(-reach, reach + 1)
    shared = irfft(spectrum, size, axis=0)[leads]
    for column in np.flatnonzero((shared.max(axis=0) > 0.2) & (shared.min(axis=0) < -0.2)):
        ends = leads[[shared[:, column].argmax(), shared[:, column].argmin()]]
        if ends.max() <= -lag:
            continue
        pair = np.column_stack(
            [changes[:, column], np.subtract(*(stretch.lead(values, end) for end in ends))]
        )
        pair = pair[~np.isnan(pair).any(axis=1)]
        enough = np.ptp(ends) > 1 and np.count_nonzero(pair[:, 1]) >= _FEWEST_ROWS and _is_spread(pair[:, 0])
        if enough and standardised(pair).prod(axis=1).sum() ** 2 > 1 - _MOST_LEFT:
            yield column, _window_to(int(ends.max()))


def spreads_and_extremes(stretch: Stretch, x: np.ndarray, values: np.ndarray, lag: int) -> Found:
    """Tries each window's maximum, minimum and deviation, and a price's volatility, on a few rows."""
    reach = _reach(stretch)
    windows, whole = _whole_windows(stretch, values, reach)
    rows = np.flatnonzero(whole)
    if reach < 3 or len(rows) < _FEWEST_ROWS:
        return
    rows = np.random.default_rng(0).permutation(rows[len(rows) // 4 :])
    columns = list(range(x.shape[1]))
    # A few rows find the candidates, and many more confirm them.
    for count in _PROBES:
        probed = x[rows[:count] + reach]
        columns = [
            one
            for one in columns
            if len(np.unique(probed[:, one])) > 3 and not np.isnan(probed[:, one]).any()
        ]
        found = dict(_matching_windows(windows[rows[:count]], probed, columns, lag)) if columns else {}
        columns = list(found)
    yield from ((column, _window_to(lead)) for column, lead in found.items())


def _matching_windows(
    near: np.ndarray, x: np.ndarray, columns: list[int], lag: int
) -> Iterator[tuple[int, int]]:
    """Each column that only an unknown window of the values `near` its rows gives, and where that ends."""
    reach = near.shape[1] // 2
    # For each last value, the values back from it. Windows that would begin before the first are dropped.
    back = np.arange(near.shape[1])[:, None] - np.arange(reach)
    last = np.broadcast_to(np.arange(-reach, reach + 1)[:, None], back.shape)[back >= 0]
    known = last <= max(-lag, -reach // 2)
    figures = [extreme.accumulate(near[:, back], axis=2) for extreme in (np.maximum, np.minimum)]
    figures.append(_deviations(near[:, back]))
    if not lag and (near > 0).all():
        figures.append(_deviations(np.diff(np.log(near), prepend=np.log(near[:, :1]))[:, back]))
    wanted = standardised(x[:, columns]).T
    left = np.min([1 - (wanted @ standardised(figure[:, back >= 0])) ** 2 for figure in figures], axis=0)
    for column, shares in zip(columns, left, strict=True):
        if (fair := shares[known].min()) > 1e-4 and shares.min() < min(0.01 * fair, 5e-4):
            yield column, int(last[shares.argmin()])


def _deviations(values: np.ndarray) -> np.ndarray:
    """Of the first 1, 2, 3, ... values along the last axis."""
    moved, count = values - values[..., :1], np.arange(1, values.shape[-1] + 1)
    return np.sqrt(((moved**2).cumsum(axis=-1) / count - (moved.cumsum(axis=-1) / count) ** 2).clip(0))


def _is_spread(values: np.ndarray) -> bool:
    """A few extreme rows can make any fit look exact."""
    squares = standardised(values[:, None])[:, 0] ** 2
    return bool(0 < squares @ squares < 1 / 8)


def _exact_fits(
    stretch: Stretch, x: np.ndarray, values: np.ndarray, reach: int, lag: int, market: bool
) -> Iterator[tuple[int, int]]:
    """Each column that the neighbouring values give only with the unknown ones, and the last that it needs.

    A column's own last value is a regressor too, which makes an exponential mean as short as a plain one.
    """
    windows, whole = _whole_windows(stretch, values, reach)
    now, before = x[reach:-reach][whole], x[reach - 1 : -reach - 1][whole]
    missing = np.isnan(now + before)
    by_gaps = np.argsort(missing.sum(axis=0), kind="stable")
    lost = np.logical_or.accumulate(missing[:, by_gaps], axis=1).sum(axis=0)
    columns = by_gaps[lost <= len(now) / 2]
    rows = ~missing[:, columns].any(axis=1)
    if not len(columns) or rows.sum() < max(_FEWEST_ROWS, 4 * reach + 2):
        return
    design, now, before = map(
        standardised, (windows[whole][rows], now[rows][:, columns], before[rows][:, columns])
    )
    # Orthogonal in time order, so that each column adds only what is new in its value.
    gram = design.T @ design + _RIDGE * np.eye(design.shape[1])
    to_basis = np.linalg.inv(np.linalg.cholesky(gram))
    on_now, on_before = to_basis @ (design.T @ now), to_basis @ (design.T @ before)

    def after_each(one: np.ndarray, other: np.ndarray, products: np.ndarray) -> np.ndarray:
        return (one * other).sum(axis=0) - np.vstack([np.zeros(len(columns)), products.cumsum(axis=0)])

    shared = after_each(now, before, on_now * on_before)
    left = after_each(now, now, on_now**2) - shared**2 / after_each(before, before, on_before**2).clip(1e-9)
    known = max(reach + 1 - lag, 0)
    most = (
        (_MOST_LEFT_BY_A_MARKET if market else _MOST_LEFT)
        * left[known]
        * (len(now) - len(gram))
        / (len(now) - known)
    )
    for column in np.flatnonzero((left[known] > 1e-7) & (left[-1] < most)):
        if _is_spread(now[:, column]):
            yield columns[column], int((left[:, column] < most[column]).argmax()) - 1 - reach
