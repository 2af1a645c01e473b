"""The counts of rows, splits and fits, and that results which stand side by side cover the same rows."""

import pandas as pd

from checker.rows import signal_of


def check(run, compare):
    summary, tables, selected = run.summary, run.tables, run.predictions("selected")
    candidates, splits = len(tables["candidates"]), tables["scores"]["split"].nunique()
    compare.summary("", {"splits": splits, "paths": selected["path"].nunique(), "candidates": candidates})
    cells = (
        tables["scores"].groupby(["candidate", "split"]).ngroups if "race" in tables else splits * candidates
    )
    compare.summary("fits", {"requested": cells, "failed": len(tables["failures"])})
    trials = run.selectable
    compare.summary("trials", max(trials, summary["trials"]) if "history" in summary else trials)
    # Only a two-sided scheme tests every labelled row. Any other bounds their count from below.
    untested = run.split.get("unseen") or any("lacks a prediction" in note for note in summary["notes"])
    labelled = selected["row"].nunique() if run.two_sided and not untested else None
    used = (tables["splits"][["train", "test", "purged", "embargoed"]].sum(axis=1)).max()
    labelled = labelled or max(used, summary["data"]["labelled"])
    compare.summary("data.labelled", labelled)
    rows = labelled + summary["data"]["unlabelled"] + summary["data"].get("outside_universe", 0)
    compare.summary("rows", max(rows, summary["rows"]) if "sealed" in summary else rows)

    if run.by_entity:
        places = selected.groupby("entity")[["split", "period"]].nunique()
        compare.value("predictions.parquet, splits and periods of an entity", places.max(axis=None), 1)
        held = tables["held_out"].set_index("entity")["split"]
        compare.column("held_out.parquet split", selected["entity"].map(held), selected["split"])

    beside = set(run.predictions("winner")["row"])
    for name in ("headline_predictions", "shuffled_predictions"):
        if name in tables:
            compare.value(
                f"{name}.parquet, rows apart from the winner's", len(set(tables[name]["row"]) ^ beside), 0
            )
    for name, table in tables.items():
        if "signal" in table:
            if "baseline" in table:
                result = name.removesuffix("baseline_predictions").rstrip("_") or "headline"
                table = pd.concat([run.baseline(result, one) for one in table["baseline"].unique()])
            elif "target" not in table:
                table = table.assign(time=0, period=0, target=run.classes[0])
            rows = run.rows(table)
            compare.column(f"{name}.parquet signal", rows.signal, signal_of(rows.probability, run.directions))
