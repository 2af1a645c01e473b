"""From two finished runs to the summary and the table of their difference."""

from typing import Any

import numpy as np
import pandas as pd

from backfold.report.brief import subject
from backfold.report.diff_words import diff_notes
from backfold.stats.diff.estimating import Difference
from backfold.stats.diff.pairing import Pairing, pair
from backfold.stats.diff.reading import ComparedRun
from backfold.stats.inference import LEVEL
from backfold.store.diff_summary import DiffSummary, DiffVerdict
from backfold.store.run_folder import FORMAT, plain


def diff_runs(a: ComparedRun, b: ComparedRun, metric: str | None) -> tuple[DiffSummary, pd.DataFrame]:
    pairing = pair(a, b, metric)
    whole = pairing.paired.difference()
    found = whole.estimate
    summary = {
        "format": FORMAT,
        "verdict": _verdict(whole, a, b),
        "metric": pairing.paired.metric.name,
        "difference": found.interval()
        | {"p_value": whole.p_value, "degrees": found.degrees if np.isfinite(whole.p_value) else None},
        "a": _described(a, pairing.own_rows[0], whole.a),
        "b": _described(b, pairing.own_rows[1], whole.b),
        "rows": len(pairing.times),
        "start": str(pairing.times.min()),
        "end": str(pairing.times.max()),
        "left_out": pairing.left_out,
        "weights": pairing.weights,
        "notes": list(diff_notes(a, b, pairing, named=metric is not None)),
    }
    return DiffSummary.model_validate(plain(summary)), _period_table(pairing, whole)


def _verdict(whole: Difference, a: ComparedRun, b: ComparedRun) -> DiffVerdict:
    if "leak_suspected" in (a.facts.verdict, b.facts.verdict):
        return "leak_suspected"
    if whole.p_value < LEVEL:
        return "b_better" if whole.estimate.value > 0 else "a_better"
    return "identical" if whole.estimate.value == 0 == whole.estimate.error else "no_evidence"


def _described(run: ComparedRun, rows: int, score: float) -> dict[str, Any]:
    facts = run.facts
    return {
        "name": facts.name,
        "folder": run.folder and str(run.folder),
        "predicted": subject(facts.study["data"]),
        "model": facts.winner.model,
        "params": facts.winner.params,
        "candidates": facts.selectable,
        "scheme": facts.scheme,
        "metric": facts.metric,
        "verdict": facts.verdict,
        "selection_biased": run.chose and not run.has_headline,
        "rows": rows,
        "score": score,
    }


def _period_table(pairing: Pairing, whole: Difference) -> pd.DataFrame:
    windows, records = pairing.paired.windows(), []
    for window in windows:
        found, times = pairing.paired.difference(window) if windows[1:] else whole, pairing.times.iloc[window]
        span = {"start": times.min(), "end": times.max(), "rows": len(times)}
        records.append(span | {"a": found.a, "b": found.b} | found.estimate.interval())
    return pd.DataFrame(records)
