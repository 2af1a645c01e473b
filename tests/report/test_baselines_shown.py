"""How the report shows baselines."""

import pytest

from backfold.report.sections import chart_named
from backfold.report.sections.baselines import baseline_table
from backfold.report.story import Story
from backfold.store.summary import Summary


def test_the_chart_through_time_draws_the_strongest_baseline(runs):
    run = runs["seasonal"]
    panel = chart_named(run, "time").panels[0]
    (line,) = [one for one in panel["data"] if one.get("name") == "The same day last week"]
    low, high = panel["layout"]["yaxis"]["range"]
    assert list(line["y"]) == pytest.approx(list(-run.tables["chronology"]["baseline"]), rel=1e-3)
    assert low < min(line["y"]) < max(line["y"]) < high
    assert "lead over the same day last week" in chart_named(run, "paths").reading


def test_the_table_lists_every_baseline_with_its_score(runs):
    run = runs["seasonal"]
    rows = baseline_table(run).rows
    assert [row[:2] for row in rows[:2]] == [
        ["The same day last week", "Yes"],
        ["A constant forecast", "Yes"],
    ]
    assert ["The last value", "No: not clearly better than a constant"] in [row[:2] for row in rows]
    values = [-one["value"] for one in run.summary["baselines"]]
    assert [float(row[3]) for row in rows] == pytest.approx(values, abs=0.01)


def test_the_title_names_a_baseline_that_the_model_does_not_beat(runs):
    summary = runs["seasonal"].summary
    strongest, constant, *_ = summary["baselines"]
    beaten = strongest | {"lead": 0.1, "p_value": 0.01}
    other = strongest | {"key": "last_value", "label": "the last value", "lead": 0.2, "p_value": 0.2}
    changed = summary | {"baseline": beaten, "baselines": [beaten, other, constant]}
    assert Story(Summary.model_validate(changed)).verdict == "Not clearly better than the last value"
