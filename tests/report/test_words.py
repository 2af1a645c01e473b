"""The terminal, the Markdown and the method paragraph."""

import html
import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from sklearn.linear_model import Ridge

import backfold
from backfold.data.synthetic import make_regression
from backfold.report import wording as say
from backfold.report.comparison import print_comparison, render_comparison
from backfold.report.markdown import escaped, render_markdown
from backfold.report.method import method_paragraph, record
from backfold.report.plans import print_plan
from backfold.report.scores import Scale
from backfold.report.story import Story
from backfold.report.terminal import print_summary
from backfold.store.run_folder import SavedRun, read_run


def printed(printer, *arguments, width=400):
    console = Console(file=io.StringIO(), width=width)
    printer(*arguments, console)
    return console.file.getvalue()


def as_html(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def text_of(page):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", page, flags=re.DOTALL))


def test_page_terminal_and_markdown_tell_one_story(any_run):
    story = Story(any_run.facts)
    facts = [story.name, story.verdict, story.scope, story.baseline_text, *story.reasons, *story.notes]
    facts += [word for one in story.brief for word in one]
    facts += [word for one in story.scores for word in (one.label, one.shown, one.shown_interval)]
    facts += [word for one in story.cards for word in (one.label, one.state, one.detail)]
    texts = [
        printed(print_summary, any_run, width=2000),
        text_of(as_html(render_markdown(any_run))),
        text_of(any_run._repr_html_()),
    ]
    for text in texts:
        assert [fact for fact in facts if fact.replace("`", "") not in text.replace("`", "")] == []
        assert not re.search(r"\b(nan|None|inf)\b(?! found)", text)


def test_the_honest_score_comes_first_and_the_selection_biased_ones_are_marked(runs):
    summary = runs["trading"].summary
    assert [(one.score.value, one.selection_biased) for one in Story(runs["trading"].facts).scores] == [
        (summary[key]["value"], key in ("winner", "shuffled"))
        for key in ("headline", "walk_forward", "sealed", "winner", "shuffled")
    ]


def test_a_summary_that_the_first_release_wrote_is_read_whole():
    summary = json.loads((Path(__file__).parent / "summary-0.1.0.json").read_text("utf-8"))
    run = SavedRun(summary, {})
    assert run.facts.as_dict() == summary
    story = Story(run.facts)
    assert [one.shown for one in story.scores] == ["0.072", "0.119", "0.144", "0.085", "0.096"]
    assert [one.state for one in story.cards[3:]] == ["Sharpe 6.50", "Opened 2 times", "2 runs"]


def test_decay_and_repeated_looks_are_flagged(runs):
    summary = runs["trading"].summary | {
        "decay": True,
        "decay_test": {"shape": "cliff", "p_value": 0.004, "lost": 0.9, "alarm": True},
        "trials": 40,
        "history": dict.fromkeys(["previous", "appended", "dropped", "revised", "revised_span"])
        | {"looks": 3, "sealed_looks": 2, "stale": False, "changes": ["The models changed."]},
    }
    text = printed(print_summary, SavedRun(summary, runs["trading"].tables))
    for words in (
        "dropped suddenly (p = 0.004)",
        "Opened 2 times",
        "3 runs. 40 candidates",
        "models changed",
    ):
        assert words in text


@pytest.mark.parametrize(
    "name",
    ["1. one", "- a", "# a", "---", "[a](b)", "![a](b)", "a|b", "`a`", "~~a~~", "_a_", "<b>", "&lt;", "a\\"],
)
def test_markdown_shows_names_as_they_are(name):
    assert html.unescape(as_html(escaped(name))) == f"<p>{name}</p>\n"


def test_a_name_cannot_drive_the_terminal_or_start_a_markdown_block(runs):
    run = SavedRun(runs["holdout"].summary | {"name": "a\x1b[2J\n\n# b"}, runs["holdout"].tables)
    assert "\x1b" not in printed(print_summary, run)
    assert as_html(render_markdown(run)).count("<h1>") == 1


@pytest.mark.parametrize(
    ("value", "places", "text"),
    [
        (None, 2, "n/a"),
        (float("inf"), None, "n/a"),
        (-0.0001, 2, "0.00"),
        (0.012345, None, "0.0123"),
        (12345.6, None, "12,346"),
        (-147.2, 8, "-147"),
        (4.5e-7, None, "4.50e-07"),
    ],
)
def test_rounding(value, places, text):
    assert say.number(value, places) == text


def test_a_probability_is_never_rounded_to_certainty():
    assert [say.chance(value) for value in (0.9999, 0.5, 0.001, None)] == [
        "over 99%",
        "50%",
        "under 1%",
        "n/a",
    ]


def test_ticks_are_round_and_in_range():
    assert list(Scale(-0.03, 0.74).ticks().values()) == ["0.0", "0.2", "0.4", "0.6"]
    assert Scale(1, 1).ticks() == {}


def test_the_method_states_the_design(runs):
    text = method_paragraph(runs["trading"])
    for words in (
        "5 contiguous groups",
        "10 splits",
        "4 complete backtest paths",
        "embargo of 2 time steps after",
    ):
        assert words in text
    assert "inner, purged validation" in text
    text = method_paragraph(runs["holdout"])
    assert "trained on 155 rows and tested 40" in text
    assert "embargo of 3 time steps before" in text
    assert "too few for an interval" in method_paragraph(runs["undefined"])


def test_the_method_has_a_general_sentence_for_other_schemes(runs, monkeypatch):
    run = runs["multiclass"]
    monkeypatch.setattr(say, "scheme_title", lambda scheme: "leave-one-store-out")
    monkeypatch.setattr(say, "is_forward", lambda scheme: False)
    summary = run.summary | {"study": run.summary["study"] | {"split": {"scheme": "by_store"}}}
    text = method_paragraph(SavedRun(summary, run.tables))
    assert "We used cross-validation (leave-one-store-out, 4 splits). A split trained on" in text


def test_the_record_says_how_each_model_was_fitted(runs):
    assert "4 candidates: moments fast path (" in record(runs["trading"].facts)["Fitted by"]
    assert "4 candidates: clone-and-fit (" in record(runs["failed"].facts)["Fitted by"]


def plan_text(split, **more):
    study = {
        "data": {"time": "time", "target": "y", "horizon": 2},
        "split": split,
        "models": {"[red]": {"estimator": Ridge(), "grid": {"alpha": [1, 2]}}},
        "store": None,
    }
    found = backfold.Study(study, make_regression(600)).plan()
    return printed(print_plan, found.summary | more, found.plan.folds, found.findings, width=80)


def test_a_plan_shows_rows_by_role_paths_and_fits():
    estimate = {"workers": 4, "seconds": 600, "worker_bytes": 2e8, "sampled_fits": 3}
    text = " ".join(plan_text({"embargo": 5}, estimate=estimate).split())
    assert " 0 0,1 393 200 2 5 ########================ " in text
    assert " 2 2 6 9 9 10 11 " in text
    for words in ("30 needed, 0 reusable", "[red], 2 candidates", "about 10 min on 4 workers, with 200.0 MB"):
        assert words in text


def test_a_plan_of_many_splits_stays_short():
    text = plan_text({"groups": 24, "test_groups": 3})
    assert "8 of 2,024 splits are shown" in text
    assert len(text.splitlines()) < 50


def test_a_comparison_draws_bars_and_explains_a_scheme_that_could_not_run():
    rows = [
        ("cpcv", 15, 0.1, 0.0, 0.2, ""),
        ("rolling", 0, None, None, None, "Split 0 has no training rows."),
        ("shuffled k-fold", 5, 0.9, 0.8, 1.0, "Leaks."),
    ]
    table = pd.DataFrame(rows, columns=["scheme", "splits", "value", "low", "high", "note"])
    table = table.assign(start=pd.Timestamp("2020-01-01"), end=pd.Timestamp("2021-03-01"))
    table.attrs = {"name": "study", "metric": "r2", "model": "ridge", "params": "{}"}
    text = printed(print_comparison, table)
    honest, shuffled = (line for line in text.splitlines() if re.search(r"\[-+o-+\]", line))
    assert honest.index("]") < shuffled.index("[")
    assert "rolling: Split 0 has no training rows." in text
    assert "rolling: Split 0 has no training rows." in render_comparison(table)
    assert "15 splits, testing 2020-01-01 to 2021-03-01" in re.sub("<.*?>", "", render_comparison(table))


def test_a_released_run_whose_interval_reaches_the_baseline_has_an_uncertain_gain():
    facts = read_run(Path(__file__).parents[1] / "released/project/runs/ensemble", tables=False).facts
    assert facts.headline.low < facts.headline.baseline
    story = Story(facts)
    assert story.verdict.endswith("but the gain is uncertain")
    assert story.brief[2].text.endswith("so the gain is uncertain.")
