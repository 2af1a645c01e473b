"""The text of a first study."""

import io
import re
import sys
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq, RoundTripRepresenter
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

_WIDTH = 100
_PENALTIES = {"alpha": [0.01, 1, 100, 10000]}
_NOTES = {
    "prepare": "gets the rows in time order, and makes the features",
    "cleared": "known in advance, so the audit lets them read later rows",
    "floor": "lower forecasts are raised to this",
    "horizon": "how far past its row's time a label looks",
    "label_end": "when each row's label is known",
    "groups": "the timeline is cut into this many groups",
    "test_groups": "each split tests this many",
    "embargo": "a gap on top of the purge of overlapping labels",
    "lag": "steps from a prediction to its trade",
    "cost_bps": "your cost of trading: 1 is 0.01% of the amount traded",
    "rebalance": "decide at the last step of each such period",
}


def comment(sentences: Iterable[str]) -> str:
    return "".join(f"# {line}\n" for sentence in sentences for line in textwrap.wrap(sentence, _WIDTH - 2))


class _Representer(RoundTripRepresenter):
    def represent_data(self, data: Any) -> Any:
        # Left to itself, ruamel.yaml writes some text in a form that reads back differently.
        quoted = isinstance(data, str) and not re.fullmatch(r"[\w./-]+", data)
        return super().represent_data(DoubleQuotedScalarString(data) if quoted else data)


def section(name: str, value: Any) -> str:
    """A top-level key as YAML, with a line for each key under it."""
    yaml, sink = YAML(), io.StringIO()
    yaml.Representer, yaml.default_flow_style, yaml.width = _Representer, None, sys.maxsize
    yaml.indent(sequence=4, offset=2)
    if isinstance(value, dict):
        value = _block(CommentedMap(value))
        for key, item in value.items():
            if key in _NOTES:
                value.yaml_add_eol_comment(_NOTES[key], key, column=0)
            elif isinstance(item, list) and len(repr(item)) > _WIDTH:
                value[key] = _block(CommentedSeq(item))
    yaml.dump(_block(CommentedMap({name: value})), sink)
    return sink.getvalue()


def _block(collection: Any) -> Any:
    collection.fa.set_block_style()
    return collection


def models_text(classify: bool, large: bool, baselines: Mapping[str, str], wrapper: str | None) -> str:
    """`baselines` gives each one's column, and `wrapper` is a class that each regressor is put in.

    A large table can tell more settings apart, and its fits are slow enough for a race to pay.
    """
    trees = {"max_depth": [2, 5]}
    more = {"min_samples_leaf": [20, 200], "max_features": [0.3, 1.0]} if large else {}
    models = _wrapped(wrapper, trees | more) if wrapper else _plain(classify, trees | more)
    columns = (textwrap.indent(section(name, {"column": one}), "  ") for name, one in baselines.items())
    race = "search: race  # stops fitting the candidates that cannot win\n" * large
    head = "models:  # scikit-learn pipelines; each point of a grid is one candidate\n"
    return "".join([head, models, *columns, race])


def _grid(values: Mapping[str, Any], prefix: str = "") -> str:
    return "grid: {" + ", ".join(f"{prefix}{key}: {one}" for key, one in values.items()) + "}"


def _plain(classify: bool, trees: Mapping[str, Any]) -> str:
    linear, task = ("LogisticRegression", "Classifier") if classify else ("Ridge", "Regressor")
    return f"""\
  linear:
    steps:
      - class: sklearn.impute.SimpleImputer
        params: {{keep_empty_features: true}}
      - class: sklearn.preprocessing.StandardScaler
      - class: sklearn.linear_model.{linear}
    {"    params: {max_iter: 1000}" if classify else _grid(_PENALTIES, "ridge__")}
  trees:
    steps:
      - class: sklearn.ensemble.HistGradientBoosting{task}
    {_grid(trees)}
"""


def _wrapped(wrapper: str, trees: Mapping[str, Any]) -> str:
    return f"""\
  linear:
    steps:
      - class: {wrapper}
        params:
          model: {{class: sklearn.linear_model.Ridge}}
    {_grid(_PENALTIES, "changeregressor__model__")}
  trees:
    steps:
      - class: {wrapper}
        params:
          model: {{class: sklearn.ensemble.HistGradientBoostingRegressor, params: {{early_stopping: false}}}}
    {_grid(trees, "changeregressor__model__")}
"""
