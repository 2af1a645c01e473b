"""What the summary says of each baseline."""

import re

import numpy as np


def check(run, compare):
    if not run.evidence("headline"):
        return compare.value("summary.json baselines", run.summary.get("baselines", []), [])
    standing = run.standing()
    _check_list(compare, "baselines", run.summary["baselines"], standing)
    compare.summary("baseline", _facts(standing, standing.strongest))
    if "trading" in run.summary and run.metric != "net_sharpe":
        _check_list(
            compare, "trading.baselines", run.summary["trading"]["baselines"], run.standing("net_sharpe")
        )


def _check_list(compare, where, said, standing):
    keys, at = [one["key"] for one in said], f"summary.json {where}"
    compare.column(f"{at}, their keys", sorted(keys), sorted([*standing.keys, "constant"]))
    compare.value(f"{at}, those that are missing", sorted(standing.due - set(keys)), [])
    for number, key in enumerate(keys):
        compare.summary(f"{where}.{number}", _facts(standing, key))
        if not re.fullmatch(standing.label(key), said[number]["label"]):
            compare.fail(f"{at}.{number}.label", said[number]["label"], standing.label(key))
    leads = np.nan_to_num(
        [standing.leads[key].value if key in standing.leads else np.nan for key in keys], nan=np.inf
    )
    compare.column(f"{at}, their order", leads, np.sort(leads))


def _facts(standing, key):
    named = {"name": standing.name(key), "key": key, "why_not": standing.why_not.get(key)}
    if key == "constant":
        model = standing.evidence
        found = {"value": model.baseline.value, "rows": len(model.paths[0].time)}
        found["p_value"] = model.constant_p_value()
    elif named["why_not"]:
        return named | {"counts": False, "value": standing.lead(key).value, "rows": standing.lead(key).rows}
    else:
        lead = standing.lead(key)
        model, found = lead.model, {"value": lead.scored.value, "rows": lead.rows}
        found |= {"p_value": lead.test.p_value, "hindsight": lead.hindsight}
        found |= dict(zip(("ratio_low", "ratio_high"), lead.ratio or (None, None), strict=True))
    lead = standing.leads[key]
    ends = {"lead": lead.value, "low": lead.value - lead.margin, "high": lead.value + lead.margin}
    return named | found | ends | {"counts": True, "score": model.score.value}
