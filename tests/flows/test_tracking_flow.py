import pytest

pytestmark = pytest.mark.xdist_group("prefect")

NIGHTS = """
from backfold import make_regression
from backfold_flows.flow import backtest

table = make_regression(400, signal=0.8)
table.loc[300:, "y"] *= -1
for rows in (300, 399, 400):
    table[:rows].assign(y=table["y"][: rows - 1]).to_parquet("data.parquet")
    backtest("study.yaml", out="runs")
"""


def test_a_flow_tells_once_that_its_issued_forecasts_are_out_of_range(site):
    site.write_study("tracked", split={"scheme": "holdout", "train": "30%"}, schedule={"predict": True})
    site.run("-c", NIGHTS)
    wanted = {
        "event": {"name": ["backfold.study.out-of-range"]},
        "resource": {"id": ["backfold.study.tracked"]},
    }
    (event,) = site.until(lambda: site.api("events/filter", {"filter": wanted})["events"])
    assert "Below range: live results are worse than the backtest foretold." in event["payload"]["message"]
    assert event["payload"]["folder"] == str(sorted((site.folder / "runs").glob("*Z-*"))[1])
