"""Each metric is what it declares."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import get_scorer_names

from backfold.errors import InputError
from backfold.metrics.outcomes import PROBABILITIES, Outcomes, constant_forecast
from backfold.metrics.registry import METRICS, metric_label, metric_named
from backfold.metrics.sklearn_scorers import SklearnScorer

NAMES = get_scorer_names()
CASES = sorted({(one.name, task) for one in METRICS if one.name in NAMES for task in one.tasks})


def example(task, rows=60):
    random, ones = np.random.default_rng(0), np.ones(rows)
    if task == "regression":
        target, forecast = random.uniform(1, 2, rows), random.uniform(1, 2, (1, rows))
    else:
        classes = 2 if task == "binary" else 3
        target = random.integers(classes, size=rows)
        forecast = np.stack([constant_forecast(row) for row in random.dirichlet([1] * classes, rows)], 1)
    return Outcomes(target, None, np.arange(rows), ones, ones), forecast[None]


def test_every_scorer_of_scikit_learn_is_declared():
    assert set(NAMES) <= {metric.name for metric in METRICS}


@pytest.mark.parametrize(("name", "task"), CASES)
def test_a_metric_keeps_to_its_bounds_and_needs_and_agrees_with_scikit_learn(name, task):
    metric, (outcomes, forecasts) = metric_named(name, task), example(task)
    score, expected = metric.score(outcomes, forecasts)[0], SklearnScorer(name).score(outcomes, forecasts)[0]
    assert score == pytest.approx(expected, nan_ok=True)
    if np.isfinite(score):
        assert metric.bounds[0] <= score <= metric.bounds[1]
        forecasts[:, PROBABILITIES] = np.nan
        assert np.isnan(metric.score(outcomes, forecasts)[0]) == (task in metric.needs_probabilities)


@pytest.mark.parametrize(("name", "message"), [("acuracy", "mean 'accuracy'"), ("r2", "not fit binary")])
def test_a_name_that_is_unknown_or_for_another_task_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        metric_named(name, "binary")


def test_any_name_has_a_label_without_scikit_learn():
    assert [metric_label(name) for name in ("r2", "f1_macro", "neg_x")] == ["R²", "F1 macro", "negative x"]
    code = "import sys, backfold.metrics.registry; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
