"""The text of a first study, and of the `prepare` module beside it."""

import json
import re
import textwrap
from collections.abc import Iterable
from typing import Any

from backfold.scaffold.proposal import WINDOWS, Recipe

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


def section(name: str, keys: dict[str, Any]) -> str:
    lines = [f"{name}:"]
    for key, value in keys.items():
        if isinstance(value, list) and len(flow(value)) > _WIDTH - 15:
            lines += [f"  {key}:", *(f"    - {flow(item)}" for item in value)]
        else:
            lines.append(f"  {key}: {flow(value)}" + (f"  # {_NOTES[key]}" if key in _NOTES else ""))
    return "\n".join(lines) + "\n"


def flow(value: Any) -> str:
    """A value as one line of YAML. Only plain words go unquoted."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(flow, value)) + "]"
    word = isinstance(value, str) and re.fullmatch(r"(?:\.*/)*[A-Za-z][\w./-]*", value)
    if word and value.lower() not in ("true", "false", "null"):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)


def models_text(classify: bool) -> str:
    linear, booster = (
        ("LogisticRegression", "HistGradientBoostingClassifier")
        if classify
        else ("Ridge", "HistGradientBoostingRegressor")
    )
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
      - class: sklearn.ensemble.{booster}
    grid: {{max_depth: [2, 5]}}
"""


def prepare_text(recipe: Recipe, time: list[str]) -> str:
    def past(column: str) -> str:
        return f"frame.groupby({recipe.entity!r})[{column}]" if recipe.entity else f"frame[{column}]"

    ungroup = ".droplevel(0)" if recipe.entity else ""
    constants, body = [f"SOURCE = {recipe.source!r}", f"WINDOWS = {WINDOWS}"], []
    if recipe.stacked:
        constants.append(_listed("SERIES", recipe.stacked))
        body.append(f"frame = frame.melt({time!r}, SERIES, var_name={recipe.entity!r}, value_name=SOURCE)")
    if recipe.prices:
        constants.append(_listed("PRICES", recipe.prices))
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
            *(f"frame[{part!r}] = frame[{time[0]!r}].dt.{part}" for part in recipe.calendar),
        ]
    head = '"""Features made from each row and the rows before it. List new ones in the study too."""\n\n'
    code = "".join(f"    {line}\n" for line in [*body, "return frame"])
    return head + "\n".join(constants) + "\n\n\ndef build(frame):\n" + code


def _listed(name: str, items: tuple[str, ...]) -> str:
    line = f"{name} = {list(items)!r}"
    return (
        line if len(line) <= _WIDTH else f"{name} = [\n" + "".join(f"    {item!r},\n" for item in items) + "]"
    )
