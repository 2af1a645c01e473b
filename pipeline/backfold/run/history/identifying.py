"""What tells a run's trials from those of other runs."""

import zlib
from itertools import compress
from typing import Any

import numpy as np

from backfold.run.history.runs import Runs
from backfold.store.digest import digest
from backfold.store.fingerprint import Fingerprints
from backfold.store.trial_keys import TrialKeys
from backfold.study.base import Section
from backfold.sweep.plan import Plan
from backfold.usercode.modules import import_function

_NO_PART_OF_A_TRIAL = {"path", "read", "prepare", "features", "cleared", "periods_per_year"}
_SAMPLED_ROWS, _REVISED_SHARE = 65, 0.25


def candidate_list(plan: Plan) -> dict[str, list[str]]:
    """As the ledger stores it, with an entry for every candidate that is no baseline, in order."""
    names, keys = Fingerprints(code=False), TrialKeys()
    tried = list(compress(plan.candidates, plan.selectable))
    settings = [one.settings for one in tried]
    if plan.study.varied_rules:
        traders = compress(plan.context.traders, plan.selectable)
        settings = [
            {key: value for key, value in one.settings.items() if key not in one.rules}
            | _stated(trader.rules)
            for one, trader in zip(tried, traders, strict=True)
        ]
    contents = [
        [one.estimator, own] if own else one.estimator for one, own in zip(tried, settings, strict=True)
    ]
    return {
        "keys": [names.of(one).hex() for one in contents],
        "trials": [keys.of(one) for one in contents],
        "models": [one.model for one in tried],
        "params": [one.params for one in tried],
    }


def setup_of(plan: Plan) -> dict[str, Any]:
    """A digest of what the candidates share: `prepare`, the features, the label and the trading rules.

    With it come a digest of what makes the rows, and a sample of the features' values, for `feature_values`.
    """
    study, table, trader = plan.study, plan.inputs.table, plan.context.scorer.trader
    prepare = import_function(study.data.prepare, study.folder) if study.data.prepare else None
    rules = trader.rules if trader and not study.varied_rules else None
    sections = [_stated(section) for section in (study.data, rules) if section]
    keys = TrialKeys()
    return {
        "setup": keys.of([prepare, sorted(table.features.names), sections]),
        "preparation": keys.of([prepare, _stated(study.data)]),
        **_sample(plan.labelled),
    }


def _stated(section: Section) -> dict[str, Any]:
    return {key: getattr(section, key) for key in sorted(section.changed() - _NO_PART_OF_A_TRIAL)}


def feature_values(began: dict[str, Any], earlier: Runs) -> str:
    """Tells apart features that were made anew outside the study, under the same names.

    That shows only on the same labelled rows. On others, the features are taken to be the last run's.
    """
    alike = [run for run in earlier if run.get("setup") == began["setup"]]
    same_rows = [run for run in alike if run["sampled_rows"] == began["sampled_rows"]]
    for run in reversed(same_rows or alike):
        changed = sum(old != new for old, new in zip(run["sample"], began["sample"], strict=False))
        if not same_rows or changed <= _REVISED_SHARE * len(began["sample"]):
            return run["feature_values"]
    return digest(began["sample"]).hex() if alike else ""


def _sample(plan: Plan) -> dict[str, Any]:
    """Which features and `column` models rise from each sampled row to the next, whatever their units."""
    table, features = plan.table, plan.table.features
    rows = np.unique(np.linspace(0, len(table) - 1, _SAMPLED_ROWS).astype(int))
    columns = {
        plan.candidates[number].estimator.column: made.numbers[rows]
        for number, made in table.predictions.items()
        if plan.selectable[number] and plan.candidates[number].estimator.column
    }
    names, times = sorted(columns), table.timeline.time[rows].tolist()
    values = np.hstack(
        [features.numbers[rows][:, np.argsort(features.numeric_names)], *(columns[name] for name in names)]
    )
    return {
        "sampled_rows": digest(times, table.labels(rows).tolist(), names).hex(),
        "sample": [zlib.crc32(rises.tobytes()) for rises in values[1:] > values[:-1]],
    }
