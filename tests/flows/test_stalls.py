from datetime import UTC, datetime, timedelta

import pytest

from backfold_flows.stalls import deadline

pytestmark = pytest.mark.xdist_group("prefect")

MONDAY = datetime(2027, 1, 11, 6, tzinfo=UTC)


@pytest.mark.parametrize(
    ("due", "durations", "allowed"),
    [
        ([0, 1440, 2880], [2], 360),
        ([0, 4320, 5760], [], 360),
        ([0], [], 360),
        ([0, 900, 960], [5], 60),
        ([0, 60, 120], [5, 50, 5], 150),
        ([0, 1440], [180], 540),
        ([0, 0.1, 0.2], [0.05], 1),
    ],
)
def test_the_next_run_is_allowed_a_gap_of_the_schedule_or_thrice_the_longest_run(due, durations, allowed):
    times = [MONDAY + timedelta(minutes=minutes) for minutes in due]
    found = deadline(times, [timedelta(minutes=minutes) for minutes in durations])
    assert found == MONDAY + timedelta(minutes=allowed)
