"""What the store may and may not give back."""

import importlib
import pickle
import sys
from collections import defaultdict
from functools import partial
from operator import attrgetter
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import backfold as bf
from backfold.store.fingerprint import Fingerprints
from backfold.usercode.pickling import pickled
from tables import panel, run, scores

OWN_MODEL = """
from sklearn.linear_model import Ridge

class Own(Ridge):
    def predict(self, X):
        import offsets
        return super().predict(X) + offsets.OFFSET + 0
"""


def reused(result):
    return result.summary["fits"]["reused"]


def test_a_rerun_a_new_candidate_and_a_new_metric_cost_only_what_is_new(tmp_path):
    def go(depths, **keys):
        return run(
            panel(), DecisionTreeRegressor(), grid={"max_depth": depths}, **({"store": tmp_path} | keys)
        )

    first, again = go([1, 2]), go([1, 2])
    assert (reused(first), reused(again)) == (0, 30)
    assert (scores(first) == scores(again)).all()
    assert first.headline == again.headline
    assert reused(go([3, 1, 2])) == 30
    keys = {"metrics": ["neg_mean_absolute_error"], "trading": {"price": "price", "cost_bps": 3, "hold": 1}}
    rescored = go([1, 2], **keys)
    assert reused(rescored) == 30
    assert scores(rescored) == pytest.approx(scores(go([1, 2], store=None, **keys)), abs=1e-12)


@pytest.mark.parametrize("column", ["x0", "y", "w"])
def test_one_changed_cell_refits_just_the_folds_that_hold_it(tmp_path, column):
    table, cv = panel(entities="a"), bf.Rolling(20, 20)
    run(table, Ridge(), cv, weight="w", store=tmp_path)
    table.loc[45, column] += 1e-9
    assert reused(run(table, Ridge(), cv, weight="w", store=tmp_path)) == 3


def test_changed_prices_change_the_stored_sharpe_ratio(tmp_path):
    table, keys = panel(entities="a"), {"metrics": ["net_sharpe"], "trading": {"price": "price"}}
    run(table, Ridge(), store=tmp_path, **keys)
    table.loc[50, "price"] *= 1.1
    assert scores(run(table, Ridge(), store=tmp_path, **keys)) == pytest.approx(
        scores(run(table, Ridge(), **keys))
    )


def test_appended_rows_leave_anchored_folds_stored(tmp_path):
    table, cv = panel(), bf.Expanding(test=20, anchor="2020-02-26")
    steps = table["t"].unique()
    run(table[table["t"] < steps[85]], Ridge(), cv, store=tmp_path)
    later = run(table, Ridge(), cv, store=tmp_path)
    assert (reused(later), later.summary["splits"]) == (2, 4)


def test_seeds_closures_and_frozen_state_are_part_of_the_key(tmp_path):
    def shifted(by):
        return make_pipeline(FunctionTransformer(lambda X: X + by), Ridge())

    def frozen(level):
        return FrozenEstimator(DummyRegressor().fit([[0]], [level]))

    for make in (shifted, frozen, lambda seed: DecisionTreeRegressor(random_state=seed)):
        assert [reused(run(panel(), make(value), store=tmp_path)) for value in (1, 2, 1)] == [0, 0, 15]


@pytest.mark.parametrize("edited", ["own.py", "offsets.py"])
def test_edited_user_code_is_refitted(tmp_path, edited):
    (tmp_path / "own.py").write_text(OWN_MODEL)
    (tmp_path / "offsets.py").write_text("OFFSET = 0 + 0\n")
    (tmp_path / "study.yaml").write_text(
        "data: {time: t, target: y, horizon: 1, features: [x0]}\nmodels: "
        "{m: {steps: [{class: own.Own}]}}\nchecks: []"
    )
    study = bf.Study(tmp_path / "study.yaml", panel())
    first = study.run(workers=0)
    assert study.plan().summary["fits"]["reusable"] == reused(study.run(workers=0)) == 15
    (tmp_path / edited).write_text((tmp_path / edited).read_text().replace("+ 0", "+ 9"))
    changed = study.run(workers=0)
    assert reused(changed) == 0
    assert changed.headline["value"] < -5 < first.headline["value"]


HELPER = """
import dataclasses, enum, functools, logging
import numpy as np

LOG, KINDS = logging.getLogger(__name__), {"a", "b", "c"}

class Side(enum.Enum):
    LONG = 1

@dataclasses.dataclass
class Rule:
    size: "int" = 1

    @functools.cached_property
    def twice(self):
        return 2 * self.size

    def apply(self, x):
        LOG.debug("%s", (KINDS, Side.LONG, self.twice))
        return shift(x)

    __call__ = apply

class Jit:
    def __init__(self, function):
        functools.update_wrapper(self, function)
    def __call__(self, x):
        return self.__wrapped__(x)
    def __reduce__(self):
        return self.__qualname__

def shift(x):
    return x + 1

@functools.lru_cache
def cached(x):
    return shift(x)

@Jit
def jitted(x):
    return shift(x)

@np.errstate(all="ignore")
def decorated(x):
    return shift(x)

def lazily(x):
    import helper
    return helper.shift(x)

def by_name(x):
    import helper
    return getattr(helper, "sh" + "ift".lower())(x)

def ping(x, again=True):
    return pong(x) if again else shift(x)

def pong(x):
    return ping(x, False)
"""
ROUTES = {
    "scorer": lambda helper: make_scorer(helper.shift),
    "method": lambda helper: helper.Rule().apply,
    "instance": lambda helper: helper.Rule(),
    "vectorize": lambda helper: np.vectorize(helper.shift),
    "partial": lambda helper: partial(helper.shift),
    "closure": lambda helper: lambda x: helper.shift(x),
    "attribute": lambda helper: SimpleNamespace(rule=helper.shift),
    "defaultdict": lambda helper: defaultdict(helper.shift),
    **{name: attrgetter(name) for name in ("cached", "jitted", "decorated", "lazily", "by_name", "pong")},
}


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Writes helper.py and imports it afresh, as a user would."""

    def load(source):
        (tmp_path / "helper.py").write_text(source)
        sys.modules.pop("helper", None)
        importlib.invalidate_caches()
        return importlib.import_module("helper")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield load
    sys.modules.pop("helper", None)


@pytest.mark.parametrize("route", ROUTES)
def test_user_code_is_in_the_key_by_any_route(imported, route):
    def key(source):
        helper, fingerprints = imported(source), Fingerprints()
        fingerprints.of(helper.ping)
        return fingerprints.of(FunctionTransformer(ROUTES[route](helper)))

    assert key(HELPER) == key(HELPER) != key(HELPER.replace("x + 1", "x + 2"))


@pytest.mark.parametrize("route", sorted(set(ROUTES) - {"scorer", "attribute", "defaultdict"}))
def test_user_code_is_pickled_by_any_route(imported, route):
    content = pickled(ROUTES[route](imported(HELPER))).content
    imported("")
    assert pickle.loads(content)(1) == 2


def test_a_fitted_model_that_a_function_uses_is_in_the_key():
    def key(level):
        model = DummyRegressor().fit([[0]], [level])
        return Fingerprints().of(FunctionTransformer(lambda X: model.predict(X)))

    assert key(1) == key(1) != key(2)


@pytest.mark.parametrize("workers", [0, 1])
def test_fits_are_keyed_by_the_code_that_ran(tmp_path, imported, workers):
    class Own(Ridge):
        def predict(self, X):
            from helper import cached

            return super().predict(X) + cached(-1)

    def go(**keys):
        return run(panel(), Own(), **({"store": tmp_path / "store", "workers": workers} | keys))

    imported(HELPER)
    (tmp_path / "helper.py").write_text(edited := HELPER.replace("x + 1", "x + 9"))
    stale = go(out=tmp_path / "out")
    assert scores(stale) == pytest.approx(scores(go(store=None, workers=0)))
    imported(edited)
    fresh = go(workers=0)
    assert reused(fresh) == 0
    assert fresh.headline["value"] < -5 < stale.headline["value"]
    assert abs(stale.predict(panel())["prediction"].mean()) < 1


def test_studies_keep_their_modules_apart_and_leave_the_process_alone(tmp_path):
    path, modules, values = list(sys.path), dict(sys.modules), []
    for offset in (0, 9):
        (folder := tmp_path / str(offset) / "own").mkdir(parents=True)
        (folder / "__init__.py").write_text(OWN_MODEL.replace("import offsets", "from . import offsets"))
        (folder / "offsets.py").write_text("from level import OFFSET")
        (folder.parent / "level.py").write_text(f"OFFSET = {offset}")
        (study := folder.parent / "study.yaml").write_text(
            "data: {time: t, target: y, horizon: 1, features: [x0]}\n"
            "models: {m: {steps: [{class: own.Own}]}}\nchecks: []"
        )
        values.append(bf.Study(study, panel()).run(workers=0).headline["value"])
    assert values[1] < -5 < values[0]
    assert sys.path == path
    assert modules.items() <= sys.modules.items()
    assert not {"own", "level"} & set(sys.modules)
