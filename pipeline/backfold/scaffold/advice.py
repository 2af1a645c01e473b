"""Which scheme and embargo suit a problem, and why."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from backfold.audit.autocorrelation import autocorrelation
from backfold.errors import InputError
from backfold.study.scheme import Scheme
from backfold.study.spans import Span

_WEAK_CORRELATION = 0.1
_DEFAULT_WINDOW = "40%"


@dataclass(frozen=True)
class EmbargoAdvice:
    steps: int
    shared_steps: int
    """The steps over which sliding windows share raw data."""
    correlated_steps: int
    """The steps for which the series stays correlated with itself, up to the cap."""
    capped: bool
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class SchemeAdvice:
    scheme: Scheme
    nested: bool
    """Whether to add the nested check."""
    reasons: tuple[str, ...]


def advise_embargo(
    series: Any = None, *, entity: Any = None, window: int = 1, stride: int = 1, cap: float = 0.05
) -> EmbargoAdvice:
    """The larger of the steps that sliding windows share and the steps for which `series` is autocorrelated.

    series: the target, or a model's errors, in time order; `entity` says whose each value is.
    window, stride: the raw observations behind one row's features, and those from one row to the next.
    cap: the share of the series' length at which the search for an end to the correlation stops.

    >>> advise_embargo(window=100, stride=25).steps
    3
    """
    if window < 1 or stride < 1 or not 0 < cap < 1:
        raise InputError("`window` and `stride` must be 1 or more, and `cap` a share between 0 and 1.")
    shared, correlated, capped = math.ceil(window / stride) - 1, 0, False
    reasons = []
    if shared:
        reasons.append(f"Windows of {window} with a stride of {stride} share raw data for {_steps(shared)}.")
    if series is not None:
        correlated, capped = _correlation_length(series, entity, cap)
        if capped:
            reasons.append(
                f"The series is still autocorrelated after {_steps(correlated)}, {cap:.0%} of its length, "
                "so the search stops there. A trend does this; predicting changes may suit it better."
            )
        elif correlated:
            reasons.append(f"The series is autocorrelated for {_steps(correlated)}.")
        else:
            reasons.append("The series shows no autocorrelation.")
    steps = max(shared, correlated)
    reasons.append(f"So the embargo is {_steps(steps)}." if steps else "Nothing calls for an embargo.")
    return EmbargoAdvice(steps, shared, correlated, capped, tuple(reasons))


def advise_scheme(
    *,
    tuning: bool = False,
    overlapping: bool = False,
    market: bool = False,
    autocorrelated: bool = False,
    old_data_helps: bool = True,
    need_spread: bool = True,
    window: Any = None,
    retrain_every: Any = None,
    embargo: Any = 0,
) -> SchemeAdvice:
    """A scheme for a problem with these traits.

    tuning: settings are chosen on this data. overlapping: labels look more than one step ahead.
    need_spread: one score is not enough. window, retrain_every: the spans that production trains on and
    retrains after. embargo: a span, such as `advise_embargo(...).steps`.

    >>> advise_scheme(market=True).scheme.scheme
    'cpcv'
    """
    keys: dict[str, Any] = {"embargo": Span.parse(embargo)}
    reasons = []
    if (overlapping or market) and window is None and retrain_every is None:
        name = "cpcv" if need_spread else "purged_kfold"
        cause = "Labels overlap" if overlapping else "Market data holds little signal and only one history"
        gain = "tests each period several times, on whole paths" if need_spread else "tests each period once"
        reasons.append(f"{cause}, so {name} fits: it purges on both sides of a test block and {gain}.")
    else:
        if autocorrelated:
            name = "blocked"
            why = "Neighbouring rows are correlated, so blocked fits: it leaves a gap at each seam."
            keys["embargo"] = keys["embargo"] or Span.parse("1%")
        elif window is not None or not old_data_helps:
            name = "rolling"
            why = "Only recent data is to be used, so rolling fits: it trains on a fixed window."
        elif need_spread or retrain_every is not None:
            name, why = "expanding", "Old data still helps, so expanding fits: it trains on all history."
        else:
            name, why = "holdout", "One score is enough, so holdout fits: it cuts once."
        reasons.append(why)
        if name in ("blocked", "rolling"):
            keys["train"] = _DEFAULT_WINDOW if window is None else window
            source = "until production's is known" if window is None else "as in production"
            reasons.append(f"The training window is {keys['train']}, {source}.")
        if retrain_every is not None:
            keys["test"] = retrain_every
            reasons.append(f"The test window and its step are {retrain_every}, as production retrains.")
        if overlapping:
            reasons.append("Overlapping labels are purged at each seam.")
    if tuning:
        reasons.append("Settings are tuned, so add the nested check, which scores them on unseen rows.")
    return SchemeAdvice(Scheme.checked({"scheme": name, **keys}), tuning, tuple(reasons))


def _steps(count: int) -> str:
    return f"{count:,} step{'s' * (count != 1)}"


def _correlation_length(series: Any, entity: Any, cap: float) -> tuple[int, bool]:
    """The lags until the entities' pooled autocorrelation turns weak, and whether it never does."""
    try:
        values = pd.Series(series).to_numpy(float, na_value=np.nan)
        owners = np.zeros(len(values), int) if entity is None else pd.factorize(np.asarray(entity))[0]
        frame = pd.DataFrame({"value": np.where(np.isfinite(values), values, np.nan), "owner": owners})
    except (TypeError, ValueError):
        raise InputError("`series` must be one column of numbers, and `entity` must be as long.") from None
    groups = frame.groupby("owner")["value"]
    centred = (frame["value"] - groups.transform("mean")).fillna(0).to_numpy()
    if not (groups.max() > groups.min()).any():
        return 0, False
    sizes = groups.size().to_numpy()
    limit = max(int(cap * (sizes @ sizes) / sizes.sum()), 1)
    parts = np.split(centred[np.argsort(owners, kind="stable")], np.cumsum(sizes)[:-1])
    level = max(_WEAK_CORRELATION, 2 / math.sqrt(frame["value"].count()))
    weak = np.flatnonzero(np.abs(autocorrelation(parts, limit + 1)[1:]) < level)
    return (int(weak[0]), False) if len(weak) else (limit, True)
