"""How the run was made: a paragraph for a paper, the study, and the record."""

from io import StringIO
from typing import Any

import pandas as pd
from ruamel.yaml import YAML, CommentedSeq

from backfold.audit.findings import joined
from backfold.report import wording as say
from backfold.report.story import Summary
from backfold.store.run_folder import SavedRun
from backfold.study.scheme import Scheme

_MOST_ITEMS = 60
_CHOICES = {
    "nested": "each split's candidate was chosen by an inner, purged validation on its training rows alone",
    "blind": (
        "the candidate for each test block was chosen by scores on other test blocks, "
        "from models that never saw that block and on rows purged against it"
    ),
    "forward": (
        "the candidate for each test window was chosen by scores on earlier windows, "
        "and windows with no earlier score were left out"
    ),
}


def method_paragraph(run: SavedRun) -> str:
    summary = run.summary
    split = {
        key: field.default for key, field in Scheme.model_fields.items() if key in ("groups", "test_groups")
    }
    split |= summary["study"]["split"]
    forward = Scheme.model_construct(scheme=split["scheme"]).forward
    sentences = [
        _data(summary),
        _scheme(summary, split, run.tables["splits"]),
        _gaps(split, run.tables["splits"], forward),
        *_held_back(summary, split),
        _choice(summary, forward),
        *_inference(summary, forward),
        _trading(summary),
        f"The analysis used backfold {summary['versions']['backfold']}, "
        f"with seed {summary['study'].get('seed', 0)}.",
    ]
    return " ".join(filter(None, sentences))


def _data(summary: Summary) -> str:
    data, given = summary["data"], summary["study"]["data"]
    if "label_end" in given:
        reach = f"each label ends at the time in “{given['label_end']}”"
    else:
        reach = (
            f"each label looks {say.span(given['horizon'])} ahead"
            if given["horizon"]
            else "each label is known at its row's time"
        )
    entities = f" of {data['entities']:,} entities" if data["entities"] > 1 else ""
    weights = f" Rows were weighted by “{given['weight']}”." if "weight" in given else ""
    return (
        f"We predicted “{given['target']}” from {say.counted(len(data['features']), 'feature')} on "
        f"{data['labelled']:,} labelled rows{entities}, at {data['steps']:,} time steps "
        f"from {say.moment(data['start'])} "
        f"to {say.moment(data['end'])}; {reach}.{weights}"
    )


def _scheme(summary: Summary, split: dict[str, Any], splits: pd.DataFrame) -> str:
    name, count = split["scheme"], say.counted(summary["splits"], "split")
    if name == "cpcv":
        design = (
            f"combinatorial purged cross-validation: time was cut into {split['groups']} contiguous groups, "
            f"and each of {count} tested {split['test_groups']} of them, "
            f"which gave {say.counted(summary['paths'], 'complete backtest path')}"
        )
    elif name == "purged_kfold":
        design = f"purged k-fold cross-validation with {summary['splits']} contiguous folds"
    else:
        grows = name in ("expanding", "landmark")
        nouns = {
            "train": "a first training window" if grows else "a training window",
            "test": "test windows",
            "step": "a step",
        }
        windows = [f"{noun} of {say.span(split[key])}" for key, noun in nouns.items() if key in split]
        windows += [
            f"{words} {split[key]}"
            for key, words in (("start", "training from"), ("anchor", "windows counted from"))
            if key in split
        ]
        design = (
            "one chronological holdout"
            if name == "holdout"
            else f"walk-forward validation ({say.SCHEMES[name]}, {count})"
        )
        design += f", with {joined(windows, 5)}" * bool(windows)
    train, test = _range(splits["train"]), _range(splits["test"])
    return f"We used {design}. A split trained on {train} rows and tested {test}."


def _gaps(split: dict[str, Any], splits: pd.DataFrame, forward: bool) -> str:
    widened = f", widened by {say.span(split['purge'])} on each side," if split.get("purge") else ""
    purged, embargoed = _range(splits["purged"]), _range(splits["embargoed"])
    purge = f"Training rows whose labels overlapped a test block{widened} were purged ({purged} a split)"
    if not split.get("embargo"):
        return f"{purge}; there was no embargo."
    where = "before each test window" if forward else "after each block"
    return f"{purge}, and an embargo of {say.span(split['embargo'])} {where} removed {embargoed} more."


def _held_back(summary: Summary, split: dict[str, Any]) -> list[str]:
    sentences = ["The entities that were tested on were never trained on."] * ("unseen" in split)
    if sealed := summary.get("sealed"):
        use = "used only to test the selected candidate" if sealed["opened"] else "not used"
        sentences.append(f"Rows from {say.moment(sealed['start'])} were sealed, and {use}.")
    return sentences


def _choice(summary: Summary, forward: bool) -> str:
    metric, method = say.metric_name(summary["metric"]), summary["headline"]["method"]
    score = (
        f"{metric} on each whole path, averaged over the paths"
        if summary["paths"] > 1
        else f"{metric} on all test rows together"
    )
    if method == "single" or summary["candidates"] == 1:
        return f"The reported score is {score}."
    how = _CHOICES["forward" if forward and method == "blind" else method]
    return (
        f"We compared {summary['candidates']:,} candidates. "
        f"So that the choice among them does not bias the reported score ({score}), {how}."
    )


def _inference(summary: Summary, forward: bool) -> list[str]:
    headline, sentences = summary["headline"], []
    if headline["low"] is None:
        return ["The test rows were too few for an interval or a test."]
    sentences.append(
        "Its 95% interval uses the equal-weighted cosine estimate of the long-run variance of the periods' "
        f"contributions, with Student's t on {headline['degrees']} degrees of freedom"
        + (
            "."
            if forward
            else "; the variance was raised, by up to 2.5 times, since groups train each other's models."
        )
    )
    if headline["tested_against"] == "chance":
        hedged = ", both as traded and with the market hedged out" * (summary["metric"] == "net_sharpe")
        sentences.append(f"Skill required a score above chance in a one-sided test at the 5% level{hedged}.")
    else:
        sentences.append(
            "Skill required a positive correlation of forecasts and outcomes in a one-sided test at the 5% "
            "level, and a score above those of the training rows' average and the best constant forecast."
        )
    if not forward:
        sentences.append(
            "If any feature drifted slowly along with the target, skill also had to show "
            + ("in a walk-forward test." if "walk_forward" in summary else "with the errors doubled.")
        )
    if permutation := summary.get("permutation"):
        sentences.append(
            f"The winner also had to stand out among {permutation['reruns']:,} reruns of the whole search "
            "with the features shifted in time."
        )
    if summary["decay"] is not None:
        sentences.append(
            "Decay was tested as a linear slide and as a drop in the last quarter or tenth, "
            "with Bonferroni's correction."
        )
    return sentences


def _trading(summary: Summary) -> str:
    if not (trading := summary.get("trading")):
        return ""
    per_year, rule = trading["periods_per_year"], summary["study"]["trading"].get("position", "sign")
    lag, hold = (say.counted(trading[key], "step") for key in ("lag", "hold"))
    return (
        f"Predictions became positions by the rule “{rule}”, traded with a lag of {lag} and held for {hold}, "
        f"at {trading['cost_bps']:g} bp of the amount traded; "
        + (f"ratios are annualised at {per_year:,g} periods a year." if per_year else "ratios are per step.")
    )


def _range(column: pd.Series) -> str:
    return " to ".join(f"{end:,}" for end in sorted({column.min(), column.max()}))


def study_text(summary: Summary) -> str:
    yaml, text = YAML(), StringIO()
    yaml.dump(_shortened(summary["study"]), text)
    return text.getvalue()


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        rest = [f"and {len(value) - _MOST_ITEMS} more in summary.json"] * (len(value) > _MOST_ITEMS)
        items = CommentedSeq([*map(_shortened, value[:_MOST_ITEMS]), *rest])
        if not any(isinstance(item, dict | list) for item in items):
            items.fa.set_flow_style()
        return items
    return value


def record(summary: Summary) -> dict[str, str]:
    data, fits = summary["data"], summary["fits"]
    classes = f"; classes {joined(data['classes'], 12)}" if data["classes"] else ""
    held = summary["rows"] - data["labelled"] - data["unlabelled"]
    facts = {
        "Data fingerprint": data["fingerprint"],
        "Rows": f"{summary['rows']:,} read, {data['labelled']:,} used, {data['unlabelled']:,} without a label"
        + f", {held:,} held back by the seal" * (held > 0),
        "Task": say.capital(data["task"]) + classes,
        "Features": joined(data["features"], _MOST_ITEMS),
        "Fits": f"{fits['requested']:,} requested, {fits['reused']:,} reused, {fits['failed']:,} failed",
        "Fitted by": "; ".join(map(say.way, summary["ways"][:_MOST_ITEMS])),
        "Timings": ", ".join(
            f"{name} {say.duration(took)}" for name, took in summary["seconds"].items() if say.known(took)
        ),
        "Versions": ", ".join(f"{name} {version}" for name, version in summary["versions"].items()),
    }
    if model := summary.get("model"):
        facts["Saved model"] = (
            f"Refitted on {model['rows']:,} rows, with labels known by {model['label_cutoff']}"
        )
    return facts
