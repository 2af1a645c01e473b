"""Each candidate's gap to the winner."""

import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.report.sections.selection import ranking_table
from tables import panel, run


@pytest.mark.parametrize("search", ["grid", "race"])
def test_a_candidate_is_tied_unless_its_interval_lies_above_zero(search):
    grid = {"alpha": [1e-3, 1, 3, 10, 1e3, 1e5]}
    result = run(panel(200), Ridge(), bf.CPCV(5, 2), grid=grid, search=search)
    table = result.candidates
    assert table["tied"].tolist() == (table["gap_low"] <= 0).tolist()
    assert 1 < table["tied"].sum() < len(table)
    finished = table.dropna(subset="mean")
    assert finished["gap"].tolist() == pytest.approx((table["mean"].max() - finished["mean"]).tolist())
    assert (len(finished) < len(table)) == (search == "race")
    shown = ranking_table(result)
    for row, low in zip(shown.rows[1:], shown.data["90% low"][1:], strict=True):
        written = row[shown.columns.index("90% interval")].text.split()[0]
        assert (float(written.lstrip("<")) > 0) == (low > 0)
        assert ("tied" in row[3].lower()) == (low <= 0 and not row[3].startswith("Dropped"))
