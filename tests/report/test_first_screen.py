"""What the first screen tells a reader who is no statistician."""

import io
import re

import pandas as pd
import pytest
from rich.console import Console
from sklearn.linear_model import LogisticRegression

import backfold
from backfold.cluster.progress import Lines
from backfold.data.synthetic import make_classification
from backfold.metrics.registry import METRICS
from backfold.report import wording as say
from backfold.report.markdown import render_markdown
from backfold.report.method import method_paragraph
from backfold.report.page import render_card
from backfold.report.shown_metric import ShownMetric
from backfold.report.story import Story
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Score, Summary


def story(run, **changes):
    return Story(Summary.model_validate(run.summary | changes), "out")


def with_data(run, **keys):
    return run.summary["study"] | {"data": run.summary["study"]["data"] | keys}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "“y”, which becomes known 2 time steps after each forecast, for each “entity” (3 in all)."),
        ({"horizon": 0}, "“y” at the very time of each forecast"),
        ({"horizon": None, "label_end": "paid"}, "“y”, which becomes known at the time in “paid”"),
        ({"label": {"kind": "forward_value", "column": "sales"}, "horizon": "1W"}, "“sales”, 1 week ahead"),
        ({"label": {"kind": "forward_return", "column": "close"}}, "The return of “close” over the next 2"),
        (
            {"label": {"kind": "direction", "column": "c", "threshold": 0.02}},
            "Whether “c” gains more than 2%",
        ),
        ({"label": {"kind": "direction", "column": "c", "side": "s"}}, "Whether the bet in “s” wins on “c”"),
        ({"label": {"kind": "event", "column": "faults"}}, "Whether “faults” exceeds 0 within the next 2"),
        ({"label": {"kind": "triple_barrier", "column": "c"}}, "Whether “c” first reaches a set gain"),
    ],
)
def test_the_first_line_names_the_users_column_and_how_far_ahead(runs, keys, words):
    assert story(runs["trading"], study=with_data(runs["trading"], **keys)).brief[0].text.startswith(words)


def test_the_length_of_a_step_is_given_where_times_are_dates(runs):
    assert story(runs["multiclass"]).brief[0].text.endswith("usually 1 hour apart.")
    assert "usually" not in story(runs["holdout"]).brief[0].text
    gaps = ["31D", "92D", "365D", "28D", "36h", "15min", "500ms"]
    words = ["1 month", "3 months", "1 year", "28 days", "36 hours", "15 minutes", "0.5 s"]
    assert [say.time_gap(pd.Timedelta(gap)) for gap in gaps] == words


def test_the_range_of_times_is_not_taken_for_the_targets_nor_for_the_whole_tables(runs):
    assert "known outcome run from time 0 to 199." in story(runs["holdout"]).brief[0].text
    assert "The rows before the sealed period run from 2" in story(runs["trading"]).brief[0].text


def test_a_run_by_entity_is_not_told_to_forecast_or_to_track(runs):
    study = runs["skill"].summary["study"] | {"split": {"scheme": "by_entity"}}
    study["data"] = study["data"] | {"path": "engines.csv"}
    model = {"format": 1, "key": "", "sha256": "", "features": {}, "rows": 9, "label_cutoff": ""}
    _, well, _, step = story(runs["skill"], study=study, model=model | {"verdict": "skill"}).brief
    assert well.text.startswith("On entities that it was not trained on")
    assert step.command == "backfold predict out TABLE --trust --out predictions.csv"
    assert "track" not in step.text


def test_an_error_is_shown_as_an_error_with_one_figure(runs):
    run = runs["seasonal"]
    told, saved = story(run), run.facts.headline
    honest = told.scores[0]
    assert honest.score == Score(value=-saved.value, low=-saved.high, high=-saved.low)
    assert told.baseline == -run.facts.baseline.value > 0
    assert f"the model's MAE is {honest.shown}" in told.brief[1].text
    assert not re.search(r"negative|(?<!\d)-\d", render_markdown(run))


def test_a_metric_is_an_error_just_where_its_best_score_is_0():
    assert [ShownMetric(one.name).is_error for one in METRICS] == [one.bounds[1] == 0 for one in METRICS]


def test_the_method_names_the_column_that_a_label_is_made_from(runs):
    run = runs["trading"]
    study = with_data(run, label={"kind": "forward_value", "column": "sales"}, horizon="7D")
    text = method_paragraph(SavedRun(run.summary | {"study": study}, run.tables))
    assert text.startswith("We predicted “sales”, 7 days ahead, from")


def test_the_p_value_is_the_summarys(runs):
    told = story(runs["holdout"], verdict="no_evidence", p_value=0.29)
    assert "p = 0.29 over all tests" in told.brief[2].text


def test_the_next_step_is_the_first_thing_in_the_way(runs):
    run = runs["trading"]
    sealed, trading = run.summary["sealed"] | {"p_value": 0.01}, run.summary["trading"]
    trading = trading | {"headline": trading["headline"] | {"p_value": 0.01}}
    ready = {"verdict": "skill", "decay": False, "audit": [], "sealed": sealed, "trading": trading}
    ready["study"] = with_data(run, path="rows.csv")
    ready["model"] = {"format": 1, "key": "", "sha256": "", "features": {}, "rows": 9, "label_cutoff": ""}
    ready["model"]["verdict"] = "skill"
    cases = {
        "backfold predict out TABLE --trust --forecasts": {},
        "result.predict(table)": {"study": run.summary["study"]},
        "--out out --open-sealed": {"sealed": sealed | {"opened": False}},
        "did not confirm": {"sealed": sealed | {"p_value": 0.3}},
        "did worse in later periods": {"decay": True},
        "Set `trading.cost_bps`": {"trading": trading | {"cost_bps": 0}},
        "the trades made from them do not": {"trading": trading | {"headline": {"p_value": 0.3}}},
        "Set `deploy: true`": {"model": None, "study": ready["study"] | {"deploy": False}},
        "Do not trade on this model": {"verdict": "no_evidence"},
        "Fix the leak": {"verdict": "leak_suspected"},
    }
    for words, changes in cases.items():
        assert words in " ".join(story(run, **ready | changes).brief[-1])
    assert story(run, **ready, decay_test=run.summary["decay_test"] | {"alarm": True}).verdict.endswith(
        "but it has faded"
    )
    assert "the same day last week is a simpler forecast" in story(runs["seasonal"]).brief[-1].text
    assert "Add data" in story(runs["undefined"]).brief[-1].text


def test_a_perfect_recall_is_a_constants_and_calls_for_another_metric():
    frame, keys = make_classification(200), {"time": "time", "target": "y", "horizon": 1, "workers": 0}
    told = story(backfold.backtest(frame, LogisticRegression(), backfold.Holdout(), metrics="recall", **keys))
    assert re.search(r"against 1\.0+ for the best constant forecast", told.brief[1].text)
    assert not re.search("by chance|be missed", " ".join(told.reasons))
    assert "Put another metric first" in told.brief[-1].text


def test_the_cards_claim_no_more_than_is_so(runs):
    run, note = runs["holdout"], {"kind": "gaps", "severity": "note", "text": "A gap.", "features": []}
    race, headline = {"rounds": 2, "left": 7, "grid_fits": 90}, run.summary["headline"]
    changes = {"audit": [note], "race": race, "candidates": 9, "ties": [1, 2], "decay": False}
    told = story(run, **changes, headline=headline | {"periods": 5, "unscored_periods": 3})
    selected, decay, audit = told.cards
    assert selected.detail.startswith("The best of 9, but not clearly better than 2 others; a race dropped 7")
    assert (decay.tone, decay.detail.endswith("where it could be scored")) == ("neutral", True)
    assert audit.detail.endswith("1 lesser finding")
    assert "3 of 5 periods could not be scored" in told.brief[2].text


def test_many_leaks_are_counted_and_do_not_bury_the_rest(runs):
    texts = [f"Leak {name}." for name in "abcde"]
    audit = [{"kind": "target", "severity": "leak", "text": text, "features": []} for text in texts]
    *first, rest, last = story(runs["holdout"], audit=audit, reasons=[*texts, "A score."]).reasons
    assert (first, last) == (texts[:2], "A score.")
    assert "3 more such findings" in rest


def test_a_races_later_rounds_add_no_lines_until_time_passes(monkeypatch):
    now, console = [0.0], Console(file=io.StringIO())
    monkeypatch.setattr("backfold.cluster.progress.time", type("Clock", (), {"monotonic": lambda: now[0]}))
    lines = Lines(console)
    lines.begin("Sweep, round 1", 8, 0)
    lines.advance(8)
    for number in range(2, 6):
        lines.next_round(f"Sweep, round {number}", 4, 0)
        now[0] += 3
        lines.advance(4)
    assert re.findall(r"round (\d)", console.file.getvalue()) == ["1", "1", "5"]


def test_a_score_of_other_rows_is_not_drawn_against_the_headlines_baseline(runs):
    run = runs["trading"]
    rows = render_card(run).split('role="rowheader"><b>')[1:]
    drawn = {row.partition("<")[0]: 'class="zero"' in row for row in rows}
    assert (drawn["Honest score"], drawn["Best candidate"], drawn["Sealed period"]) == (True, True, False)
