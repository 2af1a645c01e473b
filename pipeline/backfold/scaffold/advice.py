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
    """Suggests the length of an embargo.

    It is the number of steps over which sliding windows share raw data, or the number for which `series`
    is autocorrelated, whichever is larger.

    Parameters
    ----------
    series : array-like of shape (n_rows,), optional
        The target, or a model's errors, in time order.
    entity : array-like of shape (n_rows,), optional
        The entity of each value, in a panel.
    window : int, default=1
        The number of raw observations behind one row's features.
    stride : int, default=1
        The number of raw observations from one row to the next.
    cap : float, default=0.05
        The share of the series' length at which the search for an end to the correlation stops.

    Returns
    -------
    EmbargoAdvice
        Its `steps` is the embargo, and its `reasons` are sentences that explain it. `shared_steps` and
        `correlated_steps` are the two lengths, and `capped` says whether the search stopped at `cap`.

    Examples
    --------
    >>> import backfold as bf
    >>> bf.advise_embargo(window=100, stride=25).steps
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
    """Suggests a scheme for a problem with the given traits.

    Parameters
    ----------
    tuning : bool, default=False
        Whether settings are chosen on this data.
    overlapping : bool, default=False
        Whether labels look more than one step ahead.
    market : bool, default=False
        Whether the data comes from a market.
    autocorrelated : bool, default=False
        Whether neighbouring rows are correlated.
    old_data_helps : bool, default=True
        Whether old rows are still worth training on.
    need_spread : bool, default=True
        Whether you need several scores, to see how they vary.
    window, retrain_every : int or str, optional
        The span that production trains on, and the span after which it retrains.
    embargo : int or str, default=0
        The embargo, such as `advise_embargo(...).steps`.

    Returns
    -------
    SchemeAdvice
        Its `scheme` holds the keys of a study's `split` section, `nested` says whether to add the nested
        check, and its `reasons` are sentences that explain the choice.

    Examples
    --------
    >>> import backfold as bf
    >>> bf.advise_scheme(market=True).scheme.scheme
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
