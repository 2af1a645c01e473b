"""What kind of metric a name is. The user's own are known from the run that is being checked."""

import runpy
from functools import partial
from pathlib import Path

FUNCTIONS = {}
"""The functions of studies that were given in Python, by their own names. Whoever checks one adds it."""
OWN = {}
"""By a metric's name: the summary's facts, with the `call` and the `classes`."""


def read_own_metrics(folder, summary):
    """A study file's function is looked for here, and in the folders above the run's."""
    OWN.clear()
    entries = [one for one in summary["study"].get("metrics", ()) if isinstance(one, dict)]
    for facts, entry in zip(summary.get("own_metrics", ()), entries, strict=True):
        file, _, name = entry["function"].partition(".py:")
        if not name and facts["function"] not in FUNCTIONS:
            module, _, name = entry["function"].replace(":", ".").rpartition(".")
            file = module.replace(".", "/")
        if name:
            places = (place / f"{file}.py" for place in (*folder.absolute().parents, Path()))
            function = runpy.run_path(str(next(filter(Path.exists, places))))[name]
        else:
            function = FUNCTIONS[facts["function"]]
        call = partial(function, **entry.get("params", {}))
        OWN[facts["name"]] = facts | {"call": call, "classes": summary["data"]["classes"]}


def is_traded(metric):
    return (
        metric in ("net_sharpe", "net_sortino") or OWN.get(metric, {}).get("response_method") == "net_returns"
    )


def has_zero_baseline(metric):
    return is_traded(metric) or metric in ("rank_ic", "pearson_ic")


def is_scaled(metric):
    return metric not in OWN and metric.startswith(("neg_mase", "neg_rmsse"))


def quantile_of(metric):
    if metric in OWN or not metric.startswith("neg_pinball_"):
        return None
    return float(metric.removeprefix("neg_pinball_").replace("_", ".")) / 100


def is_searched(metric):
    """Whether its best constant is none of the usual ones."""
    return not is_traded(metric) and bool(metric in OWN or is_scaled(metric) or quantile_of(metric))


def is_loss(metric):
    return (
        not (OWN[metric]["greater_is_better"] or is_traded(metric))
        if metric in OWN
        else metric.startswith("neg_")
    )


def rewards_level(metric):
    named = metric in ("r2", "accuracy") or metric.startswith(("neg_", "d2_"))
    return named and metric not in OWN and not quantile_of(metric)
