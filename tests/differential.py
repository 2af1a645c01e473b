"""Holds the fast paths to scikit-learn's own clone, fit and predict."""

import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from backfold.fitting.batch import Job, Task, quiet_single_thread, run_batch
from backfold.fitting.fast_paths.interface import Declined
from backfold.fitting.fold_data import FoldData
from backfold.metrics.scorer import TestSet
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.study.spec import StudySpec

FLAWS = ["none", "float32", "constant", "collinear", "scaled", "far", "wide", "correlated"]


def data(flaw="none", classes=0, rows=240, seed=0, signal=1.0):
    random = np.random.default_rng(seed)
    rows, width = (45, 60) if flaw == "wide" else (rows, 5)
    x = random.normal(size=(rows, width))
    y = signal * (x[:, 0] - x[:, 1] / 2) + random.normal(size=rows)
    x += random.normal(size=width) / 2
    if flaw == "constant":
        x[:, 2], x[:, 3] = 0.1, 0
    elif flaw == "collinear":
        x[:, 3], x[:, 4] = x[:, 0], x[:, 1] - 2 * x[:, 2]
    elif flaw == "correlated":
        x[:, 1:] += 2 * x[:, :1]
    elif flaw == "scaled":
        x *= [1e-4, 1e5, 1, 1e3, 1e-2]
    elif flaw == "far":
        x[:, 0] += 1e9
    if classes:
        y = np.array([3, 5, 8, 9])[np.digitize(y, np.quantile(y, np.linspace(0.1, 1, classes + 1)[1:-1]))]
    frame = pd.DataFrame(x.astype(np.float32 if flaw == "float32" else float)).add_prefix("x")
    weight = random.uniform(0.1, 3, rows) * (random.random(rows) > 0.05)
    return frame.assign(t=np.arange(rows), y=y, w=weight)


def logistic(strength, **params):
    by_alpha = "alpha" in LogisticRegression().get_params()
    return LogisticRegression(**{"alpha": strength} if by_alpha else {"C": 1 / strength}, **params)


def planned(frame, estimators, split=None, sharing=True, **roles):
    features = [name for name in frame if name.startswith("x")]
    study = {
        "data": {"time": "t", "target": "y", "horizon": 2, "features": features} | roles,
        "split": split or {"scheme": "cpcv", "groups": 5, "test_groups": 2},
        "models": {f"m{number}": {"estimator": one} for number, one in enumerate(estimators)},
        "checks": [],
        "sharing": sharing,
        "store": None,
    }
    return make_plan(load_inputs(StudySpec.checked(study), frame))


def fast_paths(plan):
    """Each candidate's fast path and reason."""
    found = {member: family for family in plan.context.families for member in family.members}
    return [(found[member].fast_path.name, found[member].reason) for member in sorted(found)]


def swept(plan, split=5, only=None):
    """What a worker makes of each candidate, or of some: a forecast, or the cause of its failure."""
    job = Job(0, plan.folds.folds[split].train, (TestSet(plan.folds.test_rows(split)),), keep_above=0)
    made = {}
    for number, family in enumerate(plan.context.families):
        if members := tuple(member for member in family.members if only is None or member in only):
            batch_result = run_batch(plan.context, [(job, [Task(number, members)])])
            made |= {candidate: cause for _, candidate, cause in batch_result.failures}
            for result in batch_result.results:
                made |= dict(zip(result.candidates.tolist(), result.forecasts[0], strict=True))
    return [made[candidate] for candidate in sorted(made)]


def answered(plan, split=5):
    """How many candidates a fast path answers for itself, as opposed to handing them on."""
    context, test = plan.context, plan.folds.test_rows(split).index(plan.table.timeline)
    fold_data, count = FoldData(plan.table, context.scheme, plan.folds.folds[split].train, test, {}), 0
    for family in context.families:
        with suppress(Declined), quiet_single_thread(context):
            if family.fast_path.name != "plain":
                made = family.fast_path.forecasts(list(family.specs.values()), fold_data)
                count += sum(not isinstance(forecast, str) for forecast in made)
    return count


@dataclass
class Reference:
    predicted: np.ndarray
    margin: np.ndarray | None
    proba: np.ndarray | None


def reference(plan, candidate, split=5):
    table, model = plan.table, clone(plan.candidates[candidate].estimator)
    train = plan.folds.folds[split].train.index(table.timeline)
    test = table.features.numbers[plan.folds.test_rows(split).index(table.timeline)]
    weight = table.training_weights(train)
    name = f"{model.steps[-1][0]}__sample_weight" if hasattr(model, "steps") else "sample_weight"
    with warnings.catch_warnings(action="ignore"):
        model.fit(
            table.features.numbers[train], table.labels(train), **{} if weight is None else {name: weight}
        )
        outputs = [
            getattr(model, method)(test.copy()) if hasattr(model, method) else None
            for method in ("predict", "decision_function", "predict_proba")
        ]
    if outputs[2] is not None:
        proba = np.zeros((len(table.classes), len(test)))
        proba[np.searchsorted(table.classes, model.classes_)] = outputs[2].T
        if len(proba) == 2:
            # Only the greater class's probability is saved, so the other is defined by it.
            proba[0] = 1 - proba[1]
        outputs[2] = proba
    return Reference(*outputs)


def assert_agrees(plan, tolerance, split=5):
    """Within `tolerance` of the greatest value. A class may differ only where the call is that close."""
    classes = plan.table.classes
    for candidate, forecast in enumerate(swept(plan, split)):
        assert not isinstance(forecast, str), forecast
        wanted = reference(plan, candidate, split)
        if classes is None:
            _close(forecast[0], wanted.predicted, tolerance)
            continue
        clear = slice(None)
        if tolerance and wanted.margin is not None:
            ranked = np.sort(
                np.c_[wanted.margin, -wanted.margin] if wanted.margin.ndim == 1 else wanted.margin
            )
            clear = ranked[:, -1] - ranked[:, -2] > 4 * tolerance * max(1, np.abs(ranked).max())
        np.testing.assert_array_equal(classes[forecast[0].astype(int)][clear], wanted.predicted[clear])
        if len(classes) == 2 and wanted.proba is not None:
            _close(forecast[1], wanted.proba[1], tolerance)
        elif len(classes) == 2 and wanted.margin is not None:
            _close(forecast[1], 0.5 + 0.5 * wanted.margin / (1 + np.abs(wanted.margin)), tolerance)
        if wanted.proba is None:
            assert np.isnan(forecast[2:]).all()
        else:
            _close(forecast[2:], wanted.proba, tolerance)


def _close(made, wanted, tolerance):
    np.testing.assert_allclose(made, wanted, rtol=0, atol=tolerance * max(1, np.abs(wanted).max()))
