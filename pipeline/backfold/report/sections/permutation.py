"""The permutation check: the best scores of searches with nothing to find."""

import numpy as np
import pandas as pd

from backfold.checks.permutation import PermutationFacts
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.shown_metric import ShownMetric
from backfold.store.run_folder import SavedRun


@sections.chart("null", "Selection", 40, needs="the permutation check")
def null_chart(run: SavedRun) -> Chart | None:
    if not (found := run.facts.check("permutation", PermutationFacts)) or found.observed is None:
        return None
    metric = ShownMetric(run.facts.metric)
    values, own = metric.values(run.tables["null"]["value"].to_numpy()), metric.values(found.observed)
    if not len(values := values[np.isfinite(values)]):
        return None
    counts, edges = np.histogram(values, int(np.clip(2 * len(values) ** 0.5, 8, 40)))
    middles = ((edges[1:] + edges[:-1]) / 2).tolist()
    reruns = kit.bars("Reruns with no signal", middles, counts.tolist(), kit.GREY, opacity=0.6)
    observed = kit.line("This run", [own] * 2, [0, 1.05 * counts.max()], kit.BLUE, 3)
    traces = [reruns | kit.hover("%{y} reruns near %{x:.3g}"), observed | kit.hover("%{x:.4g}")]
    least, most = min(edges[0], own), max(edges[-1], own)
    view = [float(least - 0.05 * (most - least)), float(most + 0.05 * (most - least))]
    x = kit.axis(title := f"Best mean {metric.label} per split", range=view)
    reading = (
        f"The whole search was rerun {found.reruns:,} times with the features moved in time, which leaves "
        f"nothing to find. A real result lies to the {'left' if metric.is_error else 'right'} of nearly all "
        f"of them. This test alone gives {say.p_text(found.p_value)}."
    )
    panel = kit.panel(traces, x, kit.axis("Reruns"), 280, bargap=0.06)
    data = pd.DataFrame({"Of": ["This run", *["A rerun"] * len(values)], title: [own, *np.sort(values)]})
    return Chart("What luck alone achieves", reading, [panel], data)


@sections.METHOD.add(70)
def permutation_method(run: SavedRun) -> str | None:
    if not (found := run.facts.check("permutation", PermutationFacts)) or run.facts.headline.low is None:
        return None
    return (
        f"The winner also had to stand out among {found.reruns:,} reruns of the whole search "
        "with the features shifted in time."
    )
