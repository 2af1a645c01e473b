"""What editors and `help()` show of the public names."""

import inspect
import pydoc
import subprocess
import sys

import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.api import splitters
from backfold.api.base_splitter import SHARED_KEYS
from backfold.splits.schemes import SCHEMES
from backfold.study.scheme import COMMON_KEYS
from backfold.study.spec import Data, StudySpec

SPLITTERS = [getattr(bf, name) for name in splitters.__all__]


def test_every_scheme_has_a_public_splitter():
    assert sorted(splitter.name for splitter in SPLITTERS) == sorted(SCHEMES)


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_a_splitter_shows_exactly_its_schemes_keys(splitter):
    keys = SCHEMES[splitter.name].keys | COMMON_KEYS - {"scheme"} | set(SHARED_KEYS)
    assert set(inspect.signature(splitter).parameters) == keys
    shown = pydoc.render_doc(splitter, renderer=pydoc.plaintext)
    assert all(f"{key}: " in shown for key in keys)
    assert "purge, embargo : span" in splitter.__doc__


def test_backtest_shows_the_studys_keys_with_their_defaults():
    shown = inspect.signature(bf.backtest).parameters
    of_the_call = {"cv", "grid", "random", "out", "open_sealed", "refit", "progress"}
    of_the_call |= {"workers", "scheduler", "client"}
    assert set(shown) - of_the_call == {*StudySpec.model_fields, *Data.model_fields} - {"path", "folder"}
    assert shown["checks"].default == ("shuffled", "walk_forward")


def test_an_unknown_keyword_gets_a_suggestion():
    with pytest.raises(bf.InputError, match="Did you mean 'embargo'"):
        bf.CPCV(embargoe=1)
    with pytest.raises(bf.InputError, match="Did you mean 'metrics'"):
        bf.backtest(bf.make_regression(50), Ridge(), time="time", target="y", horizon=1, metric="r2")


def test_every_public_name_loads():
    assert {"CPCV", "backtest", "InputError"} < set(bf.__all__) == set(dir(bf))
    assert all(getattr(bf, name).__name__ == name for name in bf.__all__)
    assert not hasattr(bf, "Splitter")


@pytest.mark.parametrize(
    ("code", "library"),
    [("from backfold import InputError, errors", "numpy"), ("import backfold.splits.schemes", "sklearn")],
)
def test_libraries_load_only_when_needed(code, library):
    subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; assert {library!r} not in sys.modules"], check=True
    )
