"""The binned forecasts, and the precision, recall and alerts of classes and thresholds."""

import numpy as np
import pandas as pd

_FREQUENCIES = {
    "minute": "min",
    "hour": "h",
    "day": "D",
    "week": "W",
    "month": "M",
    "quarter": "Q",
    "year": "Y",
}


def check(run, compare):
    if (table := run.predictions("headline")) is None or not len(table := _first_path(table)):
        return
    rows, tables = run.rows(table), run.tables
    if run.classes is None:
        _bins(compare, "forecast_bins", tables, rows.prediction, rows.target, rows.weight)
        return
    records = [
        _alerts(rows.prediction == one, rows.target == one, rows.weight)
        | {
            "class": name,
            "rows": (rows.target == one).sum(),
            "share": np.average(rows.target == one, weights=rows.weight),
        }
        for one, name in enumerate(run.classes)
    ]
    _compare_alerts(run, compare, "classes", records, table)
    binary = len(run.classes) == 2
    scores = np.column_stack([rows.decision] * 2) if binary else rows.probability
    if "reliability" in tables:
        said, happened = rows.probability.max(axis=1), rows.probability.argmax(axis=1) == rows.target
        _bins(
            compare,
            "reliability",
            tables,
            *((rows.probability[:, 1], rows.target) if binary else (said, happened)),
            rows.weight,
        )
    if (curves := tables.get("precision_recall")) is not None:
        records = [
            _alerts(scores[:, one] >= threshold, rows.target == one, rows.weight)
            for one, threshold in zip(
                map(run.classes.index, curves["class"]), curves["threshold"], strict=True
            )
        ]
        compare.table("precision_recall", curves, pd.DataFrame(records))
    if (listed := tables.get("thresholds")) is not None:
        records = [
            _alerts(rows.decision >= one, rows.target == 1, rows.weight) for one in listed["threshold"]
        ]
        _compare_alerts(run, compare, "thresholds", records, table)
    if "recommended_threshold" in tables:
        table = table.merge(tables["block_thresholds"].dropna(), on="block")
        rows, selected = run.rows(table), run.rows(_first_path(run.predictions("selected")))
        record = _alerts(rows.decision >= table["threshold"].to_numpy(), rows.target == 1, rows.weight)
        record |= {
            "threshold": best_threshold(selected.decision, selected.target, selected.weight),
            "rows": len(table),
        }
        _compare_alerts(run, compare, "recommended_threshold", [record], table)


def best_threshold(score, target, weight):
    """The middle one of the thousandths that have the best F1 score."""
    alerted = score >= np.arange(1001)[:, None] / 1000
    f1 = 2 * (alerted @ (weight * target)) / (alerted @ weight + weight @ target)
    ties = np.flatnonzero(np.isclose(f1, f1.max(), 1e-12, 0))
    return ties[len(ties) // 2] / 1000


def _first_path(table):
    kept = (table["path"] == 0) & (table.get("weight", 1) > 0)
    return table[kept].sort_values("time", kind="stable")


def _alerts(alerted, positive, weight):
    hits = weight[alerted & positive].sum()
    return {
        "precision": hits / weight[alerted].sum(),
        "recall": hits / weight[positive].sum(),
        "alerts": alerted.sum(),
    }


def _compare_alerts(run, compare, name, records, rows):
    said, found = run.tables[name], pd.DataFrame(records)
    periods, steps = said["periods"][0], run.predictions("selected")["time"].drop_duplicates()
    if (unit := said["period"][0]) == "time step":
        periods = rows["time"].nunique()
    else:
        period = steps.dt.tz_localize(None).dt.to_period(_FREQUENCIES[unit])
        shares = steps.isin(rows["time"]).groupby(period).mean().sum()
        # Steps that were never tested are not in the folder, and they can only make the count less.
        periods = shares if len(steps) == run.summary["data"]["steps"] else min(shares, periods)
    compare.table(name, said, found.assign(periods=periods, alerts_per_period=found["alerts"] / periods))


def _bins(compare, name, tables, forecast, outcome, weight):
    said = tables[name]
    number = np.searchsorted(said["least"], forecast, "right") - 1
    records = []
    for own in (number == one for one in np.unique(number)):
        record = {"rows": own.sum(), "least": forecast[own].min(), "greatest": forecast[own].max()}
        record |= {
            key: weight[own] @ one[own] / weight[own].sum()
            for key, one in (("forecast", forecast), ("outcome", outcome))
        }
        if name == "forecast_bins":
            order = np.argsort(outcome[own])
            reached = weight[own][order].cumsum() / weight[own].sum()
            record |= {
                f"outcome_{share}": outcome[own][order][(reached >= share / 100).argmax()]
                for share in (10, 90)
            }
        records.append(record)
    compare.table(name, said, pd.DataFrame(records))
