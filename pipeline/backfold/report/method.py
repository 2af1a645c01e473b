"""How the run was made: a paragraph for a paper, the study, and the record."""

from io import StringIO
from typing import Any

from ruamel.yaml import YAML, CommentedSeq

from backfold.audit.findings import joined
from backfold.report import wording as say
from backfold.report.brief import subject
from backfold.report.sections import METHOD
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Summary

_MOST_ITEMS, _MOST_CHARACTERS = 60, 50_000


def method_paragraph(run: SavedRun) -> str:
    version, seed = run.facts.versions["backfold"], run.facts.study.get("seed", 0)
    software = f"The analysis used backfold {version}, with seed {seed}."
    return " ".join([_data(run.facts), *METHOD.collect(run), software])


def _data(summary: Summary) -> str:
    data, given = summary.data, summary.study["data"]
    if "label_end" in given:
        reach = f"each label ends at the time in “{given['label_end']}”"
    elif given["horizon"]:
        reach = f"each label looks {say.span(given['horizon'])} ahead"
    else:
        reach = "each label is known at its row's time"
    entities = f" of {data.entities:,} entities" if data.entities > 1 else ""
    weights = f" Rows were weighted by “{given['weight']}”." if "weight" in given else ""
    features = f" from {say.counted(len(data.features), 'feature')}" if data.features else ""
    # A built-in label's own name is none of the user's columns.
    what = f"{subject(given)}," if given.get("label") else f"“{given['target']}”"
    return (
        f"We predicted {what}{features} on "
        f"{data.labelled:,} labelled rows{entities}, {say.extent(data.start, data.end)}; {reach}.{weights}"
    )


def study_text(summary: Summary) -> str:
    yaml, text = YAML(), StringIO()
    yaml.dump(_shortened(summary.study), text)
    whole = text.getvalue()
    return whole[:_MOST_CHARACTERS] + "…\n# The rest is in summary.json.\n" * (len(whole) > _MOST_CHARACTERS)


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
    data, fits = summary.data, summary.fits
    classes = f"; classes {joined(data.classes, 12)}" if data.classes else ""
    held = summary.rows - data.labelled - data.unlabelled - data.outside_universe
    entries = {
        "Data fingerprint": data.fingerprint,
        "Rows": f"{summary.rows:,} read, {data.labelled:,} used, {data.unlabelled:,} without a label"
        + f", {data.outside_universe:,} outside the universe" * (data.outside_universe > 0)
        + f", {held:,} held back by the seal" * (held > 0),
        "Task": say.capital(data.task) + classes,
        "Features": joined(data.features, _MOST_ITEMS) if data.features else "None",
        "Fits": f"{fits.requested:,} requested, {fits.reused:,} reused, {fits.failed:,} failed",
        "Fitted by": "; ".join(map(say.fit_method, summary.ways[:_MOST_ITEMS])),
        "Timings": ", ".join(
            f"{name} {say.duration(took)}" for name, took in summary.seconds.items() if took is not None
        ),
        "Versions": ", ".join(f"{name} {version}" for name, version in summary.versions.items()),
    }
    if model := summary.model:
        known = f", with labels known by {model.label_cutoff}" * (not say.is_by_entity(summary.scheme))
        entries["Saved model"] = f"Refitted on {model.rows:,} rows{known}"
    return entries
