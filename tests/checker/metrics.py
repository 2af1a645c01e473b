"""A metric on one set of rows: by scikit-learn wherever it has the metric. Undefined is NaN."""

import warnings

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning

from checker.formulas import FORMULAS, formula_of
from checker.kinds import (
    OWN,
    is_scaled,
    is_traded,
    quantile_of,
)


def defined_mean(values):
    values = np.asarray(values, float)
    return values[~np.isnan(values)].mean() if not np.isnan(values).all() else np.nan


def sharpe(net, per_year):
    varies = len(net) > 1 and net.var() > 1e-12 * np.mean(net**2)
    return net.mean() / net.std(ddof=1) * np.sqrt(per_year) if varies else np.nan


def hedged(net, market):
    """The beta, and the returns without it."""
    beta = np.cov(net, market)[0, 1] / market.var(ddof=1) if np.ptp(market) else 0.0
    return beta, net - beta * market


def rank_correlations(rows):
    """For each step where both sides vary: Spearman's `value`, its rows' mean `weight`, and its `period`."""
    sides = pd.DataFrame({"signal": rows.signal, "target": rows.outcome}).groupby(rows.time)
    ranks = sides.rank().sub((sides["signal"].transform("size") + 1) / 2, axis=0)
    terms = (ranks**2).assign(both=ranks.prod(axis=1), weight=rows.weight, period=rows.period)
    steps = terms.groupby(rows.time).mean().query("signal > 0 and target > 0")
    return steps.assign(value=steps["both"] / np.sqrt(steps["signal"] * steps["target"]))


def step_correlations(name, rows):
    """As `rank_correlations`, or with Pearson's."""
    if name == "rank_ic":
        return rank_correlations(rows)
    steps = (rows.take(rows.time == time) for time in rows.steps)
    found = [
        (np.corrcoef(one.signal, one.outcome)[0, 1], one.weight.mean(), one.period[0])
        for one in steps
        if np.ptp(one.signal) and np.ptp(one.outcome)
    ]
    return pd.DataFrame(found, columns=["value", "weight", "period"], dtype=float)


def of_returns(name, net, per_year):
    if name in OWN:
        return _called(OWN[name], len(net), net.copy())
    if name == "net_sortino":
        return net.mean() / np.sqrt(np.mean(net.clip(max=0) ** 2) / per_year) if (net < 0).any() else np.nan
    return sharpe(net, per_year)


def _called(own, size, *arrays, **keywords):
    try:
        value = own["call"](*arrays, **keywords) / (size if own["total"] else 1) if size else np.nan
    except (ValueError, ArithmeticError):
        return np.nan
    return np.nan if not np.isfinite(value) else value if own["greater_is_better"] else -value


def _by_function(own, rows):
    true, said, classes = rows.target, rows.prediction, own["classes"]
    if classes is not None:
        true, said = np.array(classes)[true], np.array(classes)[said]
    if own["response_method"] != "predict" and len(classes) > 2:
        said = rows.probability
    elif own["response_method"] != "predict":
        greater = rows.probability[:, 1] if own["response_method"] == "predict_proba" else rows.decision
        said = greater if own["pos_label"] == classes[1] else 1 - greater
    keywords = {name: rows.columns[f"metric_{name}"].copy() for name in own["columns"]}
    keywords |= {"sample_weight": rows.weight.copy()} if rows.weighted else {}
    return _called(own, rows.weight.sum(), true.copy(), said.copy(), **keywords)


def score(name, rows):
    if is_traded(name):
        return of_returns(name, rows.returns.net, rows.returns.per_year)
    if name in OWN:
        return _by_function(OWN[name], rows)
    if name in ("rank_ic", "pearson_ic"):
        steps = step_correlations(name, rows)
        return np.dot(steps["value"], steps["weight"]) / steps["weight"].to_numpy().sum()
    if not rows.weight.any():
        return np.nan
    if quantile := quantile_of(name):
        return -metrics.mean_pinball_loss(
            rows.target, rows.prediction, sample_weight=rows.weight, alpha=quantile
        )
    if name == "neg_wape" or is_scaled(name):
        value = formula_of(name)(rows, rows.weight)
        return value if np.isfinite(value) else np.nan
    if name in FORMULAS:
        # Where the formula divides by 0, scikit-learn would put a number.
        if not np.isfinite(FORMULAS[name](rows, rows.weight)):
            return np.nan
        rows = rows.take(rows.weight > 0)
    if name in ("neg_log_loss", "neg_brier_score"):
        loss = metrics.log_loss if name == "neg_log_loss" else metrics.brier_score_loss
        labels = np.arange(rows.probability.shape[1])
        return -loss(rows.target, rows.probability, sample_weight=rows.weight, labels=labels)
    if name == "roc_auc_ovr" and rows.decision is not None:
        name = "roc_auc"
    if name == "average_precision" and not rows.target.any():
        return np.nan
    return _by_scorer(name, rows)


def _by_scorer(name, rows):
    model = _Regressor() if rows.probability is None else _Classifier(np.arange(rows.probability.shape[1]))
    weights = {"sample_weight": rows.weight} if rows.weighted else {}
    with warnings.catch_warnings():
        if not name.endswith(("_macro", "_micro", "_weighted")):
            warnings.simplefilter("error", UndefinedMetricWarning)
        try:
            value = metrics.get_scorer(name)(model, rows, rows.target, **weights)
        except (ValueError, ZeroDivisionError, UndefinedMetricWarning):
            return np.nan
    return value if np.isfinite(value) else np.nan


class _Regressor(RegressorMixin, BaseEstimator):
    def predict(self, rows):
        return rows.prediction


class _Classifier(ClassifierMixin, BaseEstimator):
    def __init__(self, classes_):
        self.classes_ = classes_

    def predict(self, rows):
        return rows.prediction

    def predict_proba(self, rows):
        return rows.probability

    def decision_function(self, rows):
        return rows.probability if rows.decision is None else rows.decision
