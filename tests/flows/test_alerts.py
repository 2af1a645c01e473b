"""A run is killed while it has alerts to send, and the server still gets each of them once."""

import signal

import numpy as np
import pytest

from backfold import make_regression

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("prefect")]

FLOW = "from backfold_flows.flow import backtest; backtest('study.yaml', out='runs')"
DYING = """
import asyncio, os, pathlib, signal
from prefect.events.clients import PrefectEventsClient

real = os.replace

def replace(source, target):
    content = pathlib.Path(source).read_bytes()
    dies = str(target).endswith({name!r}) and {text!r}.encode() in content
    if not dies or {written}:
        real(source, target)
    if dies:
        os.kill(os.getpid(), signal.SIGKILL)

os.replace = replace
# As when the server is slow, events wait in Prefect's queue.
PrefectEventsClient.emit = lambda *_: asyncio.sleep(600)
"""
BACKLOG = """
import pathlib
from backfold_flows.connecting import impatient_client
from backfold_flows.events import StudyEvent, study_event
from backfold_flows.outbox import keep, send

out, real = pathlib.Path("runs"), StudyEvent.emit
StudyEvent.emit = lambda event: (print(event.payload["message"]), real(event))
with impatient_client() as client:
    for count in (60, 61):
        for number in range(count):
            keep(out, study_event("backlog", "revised", str(number), "once"))
        (out / ".flow-runs/empty.event.json").touch()
        send(client, out, wait=True)
"""


def die_at(site, name, text="", written=True):
    """Runs the flow until it puts a file of that name and with that text in place."""
    site.run("-c", DYING.format(name=name, text=text, written=written) + FLOW, status=-signal.SIGKILL)


def stored(site, study):
    wanted = {"resource": {"id": [f"backfold.study.{study}"]}}
    events = site.api("events/filter", {"filter": wanted})["events"]
    return sorted(event["event"].removeprefix("backfold.study.") for event in events)


def unsent(site):
    return list(site.folder.glob("runs/.flow-runs/*.json"))


def noise(frame):
    return frame.assign(y=np.random.default_rng(0).normal(size=len(frame)))


@pytest.mark.parametrize("recorded", [True, False])
def test_a_kill_just_before_or_after_the_ledger_records_the_run(site, recorded):
    site.write_study(name := f"ledger-{recorded}".lower())
    site.run("-c", FLOW)
    site.write_data(noise(site.frame))
    die_at(site, ".ended.json", written=recorded)
    site.run("-c", FLOW)
    assert stored(site, name) == ["revised", "stale", "verdict-changed"]
    assert not unsent(site)


def test_a_kill_just_after_the_state_says_that_there_is_no_model(site):
    site.write_data(noise(site.frame)[:399])
    site.write_study("modelless", schedule={"predict": True})
    die_at(site, "state.json")
    site.write_data(noise(site.frame))
    site.run("-c", FLOW)
    assert stored(site, "modelless") == ["no-model"]


def test_a_kill_just_after_the_state_says_that_results_are_out_of_range(site):
    table = make_regression(400, signal=0.8)
    table.loc[300:, "y"] *= -1
    site.write_study("falling", split={"scheme": "holdout", "train": "30%"}, schedule={"predict": True})
    for rows in (300, 399, 400):
        site.write_data(table[:rows].assign(y=table["y"][: rows - 1]))
        if rows == 399:
            die_at(site, "state.json", '"out_of_range": true')
        else:
            site.run("-c", FLOW)
    assert stored(site, "falling").count("out-of-range") == 1


def test_a_backlog_is_sent_past_a_damaged_file_and_what_the_server_has_is_not_sent_again(site):
    done = site.run("-c", BACKLOG)
    assert sorted(map(int, done.stdout.split())) == list(range(61))
    assert "damaged" in done.stderr
    assert not unsent(site)


def test_serve_sends_what_a_killed_run_left_and_each_failure_once(site):
    site.write_data(noise(site.frame))
    site.write_study("left", schedule={"predict": True})
    die_at(site, "state.json")
    site.write_endless_study("left", workers=0)
    with site.start("backfold", "serve", "study.yaml", "--cron", "0 0 1 1 *") as serve:
        site.until(lambda: stored(site, "left") == ["no-model"] and not unsent(site))
        deployment = site.api("deployments/name/backfold/left", method="GET")["id"]

        killed = site.api(f"deployments/{deployment}/create_flow_run", {})
        site.busy_worker().kill()
        site.until(lambda: site.state_of(killed) == "CRASHED" and not unsent(site))
        assert stored(site, "left") == ["failed", "no-model"]

        (site.folder / "data.parquet").unlink()
        failed = site.api(f"deployments/{deployment}/create_flow_run", {})
        site.until(lambda: site.state_of(failed) == "FAILED" and not unsent(site))
        assert stored(site, "left") == ["failed", "failed", "no-model"]
        serve.terminate()
        assert serve.wait(120) == 0
