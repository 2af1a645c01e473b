"""A `column` model is audited as a feature is."""

import pytest

from tables import panel, run


@pytest.mark.parametrize("target", ["y", "two", "three"])
def test_a_column_that_was_filled_in_afterwards_is_a_leak(target):
    table = panel().assign(forecast=lambda rows: rows[target].where(rows.index > 20))
    models = {"old": {"column": "forecast"}}
    found, cleared = (run(table, models, target=target, cleared=names) for names in ([], ["forecast"]))
    leaks = [one["features"] for one in found.summary["audit"] if one["severity"] == "leak"]
    assert (leaks, found.verdict != "skill", cleared.verdict) == ([["forecast"]], True, "skill")


def test_an_honest_column_is_no_leak():
    assert run(panel(), {"old": {"column": "x0"}}, features=None).summary["audit"] == []
