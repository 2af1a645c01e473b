"""The text of a first study, and of the `prepare` module beside it."""

import io
import re
import sys
import textwrap
from collections.abc import Iterable
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq, RoundTripRepresenter
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from backfold.scaffold.proposal import WINDOWS, FeatureSpec

_WIDTH = 100
_NOTES = {
    "prepare": "gets the rows in time order; its features must only look back",
    "horizon": "how far past its row's time a label looks",
    "label_end": "when each row's label is known",
    "groups": "the timeline is cut into this many groups",
    "test_groups": "each split tests this many",
    "embargo": "a gap on top of the purge of overlapping labels",
    "lag": "steps from a prediction to its trade",
    "cost_bps": "set this to your own cost per unit traded",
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


def models_text(classify: bool) -> str:
    linear, task = ("LogisticRegression", "Classifier") if classify else ("Ridge", "Regressor")
    tuning = "        params: {max_iter: 1000}" if classify else "    grid: {ridge__alpha: [1, 100, 10000]}"
    return f"""\
models:  # scikit-learn pipelines; each point of a grid is one candidate
  linear:
    steps:
      - class: sklearn.impute.SimpleImputer
        params: {{keep_empty_features: true}}
      - class: sklearn.preprocessing.StandardScaler
      - class: sklearn.linear_model.{linear}
{tuning}
  trees:
    steps:
      - class: sklearn.ensemble.HistGradientBoosting{task}
    grid: {{max_depth: [2, 5]}}
"""


def prepare_text(spec: FeatureSpec, time: list[str]) -> str:
    single = len(spec.entity) == 1
    entity, levels = (spec.entity[0], 0) if single else (list(spec.entity), list(range(len(spec.entity))))

    def past(column: str) -> str:
        return f"frame.groupby({entity!r})[{column}]" if spec.entity else f"frame[{column}]"

    ungroup = f".droplevel({levels})" if spec.entity else ""
    constants, body = [f"SOURCE = {spec.source!r}", f"WINDOWS = {WINDOWS}"], []
    if spec.stacked:
        constants.append(_listed("SERIES", spec.stacked))
        body.append(f"frame = frame.melt({time!r}, SERIES, var_name={entity!r}, value_name=SOURCE)")
    if spec.prices:
        constants.append(_listed("PRICES", spec.prices))
        returns = past('f"{price}_return_1"')
        body += [
            "# A row with no price, such as a holiday's, is no time step.",
            "frame = frame.dropna(subset=SOURCE)",
            "for price in PRICES:",
            "    for steps in WINDOWS:",
            f'        frame[f"{{price}}_return_{{steps}}"] = {past("price")}.pct_change(steps)',
            f"    returns = {returns}",
            f'    frame[f"{{price}}_volatility"] = returns.rolling(WINDOWS[-1]).std(){ungroup}',
        ]
    else:
        body += [
            "frame[SOURCE] = frame[SOURCE].astype(float)",
            f"past = {past('SOURCE')}",
            "for steps in WINDOWS:",
            '    frame[f"{SOURCE}_lag_{steps}"] = past.shift(steps)',
            f'    frame[f"{{SOURCE}}_mean_{{steps}}"] = past.rolling(steps + 1).mean(){ungroup}',
            *(f"frame[{part!r}] = frame[{time[0]!r}].dt.{part}" for part in spec.calendar),
        ]
    head = '"""Features made from each row and the rows before it. List new ones in the study too."""\n\n'
    code = "".join(f"    {line}\n" for line in [*body, "return frame"])
    return head + "\n".join(constants) + "\n\n\ndef build(frame):\n" + code


def _listed(name: str, items: tuple[str, ...]) -> str:
    line = f"{name} = {list(items)!r}"
    lines = "".join(f"    {item!r},\n" for item in items)
    return line if len(line) <= _WIDTH else f"{name} = [\n{lines}]"
