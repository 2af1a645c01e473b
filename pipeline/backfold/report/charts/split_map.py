"""Each row's role in each split."""

import numpy as np
import pandas as pd

from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart

_MOST_SPLITS, _MOST_LABELLED = 200, 30
_COLOURS = {"train": kit.PALE, "test": kit.BLUE, "embargoed": kit.AMBER, "purged": kit.RED}


def split_map(roles: pd.DataFrame, splits: int) -> Chart:
    shown = kit.evenly(splits, _MOST_SPLITS)
    roles, few = roles[roles["split"].isin(shown)], len(shown) <= _MOST_LABELLED
    labelled = few and roles["path"].max() > 0
    traces = []
    # Earlier releases saved only the time of the row after each stretch.
    exact = "last" in roles
    ends = roles["last"].map(say.moment) if exact else "just before " + roles["end"].map(say.moment)
    roles = roles.assign(period=roles["start"].map(say.moment) + " to " + ends)
    for role, colour in _COLOURS.items():
        if (rows := roles[roles["role"] == role]).empty:
            continue
        texts = [
            f"Split {split}: {role}{f' for path {path}' * (path >= 0)}, {period}"
            for split, path, period in zip(rows["split"], rows["path"], rows["period"], strict=True)
        ]
        lines = np.searchsorted(shown, rows["split"]).tolist()
        trace = kit.bars(role.capitalize(), kit.lengths(rows).tolist(), lines, colour, orientation="h")
        trace |= {"base": kit.times(kit.wall_times(rows["start"]))} | kit.hover("%{hovertext}", texts)
        if role in ("purged", "embargoed"):
            # An outline keeps a gap of a few rows in sight.
            trace["marker"]["line"] = {"width": 1, "color": colour}
        if role == "test" and labelled:
            trace |= {
                "text": [str(path) if path >= 0 else "" for path in rows["path"]],
                "textposition": "inside",
                "insidetextanchor": "middle",
                "textangle": 0,
                "constraintext": "none",
                "textfont": {"color": kit.PAPER, "size": 11},
            }
        traces.append(trace)
    ticks = np.arange(0, len(shown), 1 if few else 5 if len(shown) <= 100 else 10)
    y = kit.named_axis(shown.tolist(), "Split")
    y |= {"tickvals": ticks.tolist(), "ticktext": list(map(str, shown[ticks]))}
    reading = (
        "Each line is one split, and its colours say how it used the rows of each time. "
        "Thin gaps are widened to stay in sight."
        + " The number on a test block is the path that it feeds." * bool(labelled)
        + f" {len(shown)} of the {splits:,} splits are drawn." * (len(shown) < splits)
    )
    height = min(kit.rows_height(len(shown)) + 30, 780)
    whole = np.array([kit.wall_times(roles["start"]).min(), kit.wall_times(roles["end"]).max()])
    x = kit.time_axis(roles["start"]) | {"range": kit.times(whole)}
    panel = kit.panel(traces, x, y, height, barmode="overlay", bargap=0.25 if few else 0.1)
    last = {"last": "To"} if exact else {"end": "Until just before"}
    data = kit.data(roles, split="Split", role="Role", start="From", **last)
    return Chart("Split map", reading, [panel], data)
