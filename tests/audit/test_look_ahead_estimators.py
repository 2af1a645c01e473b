"""The look-ahead audit of a user's `predict` and `transform`."""

import os
import time

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import backfold
from backfold.fitting.traits import may_mix_rows
from backfold.sweep.executor import Executor


def table(entities=1):
    random, rows = np.random.default_rng(0), 400 * entities
    frame = pd.DataFrame({"t": np.arange(400).repeat(entities), "e": np.tile(np.arange(entities), 400)})
    frame = frame.assign(x=random.normal(size=rows))
    return frame.assign(y=frame["x"] + random.normal(size=rows), up=lambda made: made["y"] > 0)


class Rule(RegressorMixin, BaseEstimator):
    def __init__(self, kind="whole"):
        self.kind = kind

    def fit(self, X, y):
        self.calls_ = 0
        return self

    def predict(self, X, intervals=None):
        x, self.calls_ = pd.Series(np.asarray(X)[:, 0]), self.calls_ + 1
        made = {
            "whole": lambda: (x - x.mean()) / x.std(),
            "centred": lambda: x.rolling(5, center=True).mean(),
            "next": lambda: x.groupby(intervals["entity"]).shift(-1),
            "trailing": lambda: (x - x.expanding().mean()) / x.expanding().std(),
            "within a step": lambda: x.groupby(intervals["time"]).rank(),
            "counting": lambda: x + self.calls_,
            "unseeded": lambda: x + np.random.default_rng().normal(size=len(x)),
        }
        return made[self.kind]().fillna(0).to_numpy()


class Ranking(LogisticRegression):
    def predict_proba(self, X):
        share = pd.Series(super().predict_proba(X)[:, 1]).rank(pct=True)
        return np.c_[1 - share, share]


def run(model, entities=1, target="y", **keys):
    keys = {"workers": 0, "checks": [], "features": ["x"], "entity": "e"} | keys
    return backfold.backtest(table(entities), model, time="t", target=target, horizon=1, **keys)


def found(result):
    return [one for one in result.summary["audit"] if one["kind"] in ("looks_ahead", "causality")]


@pytest.mark.parametrize("entities", [1, 30])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        *((Rule(kind), "Rule.predict") for kind in ("whole", "centred", "next")),
        (make_pipeline(FunctionTransformer(zscore), Ridge()), "FunctionTransformer.transform"),
        (VotingRegressor([("a", Ridge()), ("b", Rule())]), "VotingRegressor.predict"),
        (Ranking(), "Ranking.predict"),
    ],
)
def test_an_answer_that_changes_with_later_rows_is_a_leak(model, method, entities):
    result = run(model, entities, "up" if isinstance(model, Ranking) else "y")
    assert result.verdict == "leak_suspected"
    assert method in result.summary["reasons"][0]


@pytest.mark.parametrize("entities", [1, 30])
@pytest.mark.parametrize("kind", ["trailing", "within a step", "counting"])
def test_answers_from_the_past_and_present_pass(kind, entities):
    assert found(run(make_pipeline(FunctionTransformer(lambda X: X.cumsum()), Rule(kind)), entities)) == []


def test_random_answers_are_not_called_a_leak():
    assert [one["severity"] for one in found(run(Rule("unseeded")))] == ["warning"]


def test_the_libraries_own_estimators_are_not_audited():
    assert not may_mix_rows(make_pipeline(FunctionTransformer(np.tanh), StandardScaler(), Ridge()))


def test_a_rerun_takes_the_outcome_from_the_store(tmp_path, monkeypatch):
    first = found(run(Rule(), store=str(tmp_path)))
    monkeypatch.setattr(Executor, "runner", lambda self: pytest.fail("a worker was needed"))
    assert found(run(Rule(), store=str(tmp_path))) == first != []


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_a_model_that_dies_in_the_audit_leaves_a_warning(fault):
    class Fragile(Ridge):
        def predict(self, X):
            if len(X) < 10:
                os._exit(1) if fault == "crash" else time.sleep(600)
            return super().predict(X)

    data = {"time": "t", "target": "y", "horizon": 1, "features": ["x"]}
    study = {"data": data, "models": {"m": {"estimator": Fragile()}}, "checks": [], "store": None}
    result = backfold.Study(study | {"cluster": {"workers": 1, "fit_timeout": 5}}, table()).run()
    (warning,) = found(result)
    assert ("WorkerDied" if fault == "crash" else "fit_timeout") in warning["text"]
