"""A real server with default settings, `serve` and a worker: killed, and started again."""

import json
import re
from datetime import UTC, datetime

import psutil
import pytest

pytestmark = pytest.mark.slow

RUN = ("backfold", "run", "study.yaml", "--out", "out")
SERVE = ("backfold", "serve", "study.yaml", "--interval", "10")
WORKER = ("prefect", "worker", "start", "--pool", "backfold", "--type", "process", "--limit", "2")
LOST = "Cannot reach the Prefect API"
PROMPTLY = 60
"""Prefect's own retries would take several minutes."""


def revise(site, shift):
    """The next run has fits to make, and an event to emit."""
    site.write_data(site.frame.assign(y=site.frame["y"] + shift))


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def leave_a_stuck_slot(site, name):
    """As a restart left the deployments that had Prefect's own concurrency limit."""
    flow = site.api("flows/", {"name": "backfold"})
    limit = {"concurrency_limit": 1, "concurrency_options": {"collision_strategy": "CANCEL_NEW"}}
    deployment = site.api("deployments/", {"name": name, "flow_id": flow["id"], **limit})
    slot = deployment["global_concurrency_limit"]["id"]
    site.api(f"v2/concurrency_limits/{slot}", {"active_slots": 1}, method="PATCH")


def test_a_run_outlives_the_server_and_the_next_one_reports_it(own_server, own_site, subscribe):
    site = own_site
    site.write_endless_study("alone")
    site.release()
    with own_server.running() as server:
        told = subscribe(site)
        site.run("-m", *RUN)
        site.hold()
        revise(site, 1)
        with site.start(*RUN) as process:
            site.busy_worker()
            (run,) = site.states("RUNNING")
            family = process.children(recursive=True)
            site.kill(server)
            log = site.folder / "backfold.log"
            site.until(lambda: LOST in log.read_text())
            site.release()
            assert process.wait(PROMPTLY) == 0
    site.until(lambda: all(map(has_ended, family)))
    said = log.read_text()
    assert [line for line in said.splitlines() if "prefect" in line.lower()] == [
        f"{LOST} at {site.url}/ (ConnectError). The run does not need it to finish and be saved."
    ]
    assert "Traceback" not in said
    assert "Warning" not in said
    assert said.endswith("Report: out/report.html\n")
    assert json.loads((site.folder / "out/summary.json").read_text())["history"]["revised"] == 400

    with own_server.running():
        site.run("-m", *RUN)
        assert site.state_of(run) == "COMPLETED"
        assert len(site.until(lambda: told("alone", "revised"))) == 1
    assert not list(site.folder.glob("out/.flow-runs/*"))


def test_serve_resumes_after_a_reboot_outlives_the_server_and_is_missed_when_dead(
    own_server, own_site, subscribe
):
    site, log = own_site, own_site.folder / "backfold.log"
    site.write_endless_study("served", workers=0)
    with own_server.running() as server:
        told = subscribe(site)
        leave_a_stuck_slot(site, "served")
        with site.start(*SERVE) as serve:
            site.busy_worker()
            (killed,) = site.states("RUNNING")
            site.kill(server)
            site.kill(serve)
    site.hold()
    log.write_text("")

    with own_server.running() as server, site.start(*SERVE) as serve:
        process = site.busy_worker()
        assert site.state_of(killed) == "CRASHED"
        assert "was killed" in site.until(lambda: told("served", "failed"))[0]

        (run,) = site.states("RUNNING")
        site.kill(server)
        site.release()
        site.until(lambda: has_ended(process), PROMPTLY)
        assert len(list(site.folder.glob("runs/2*/summary.json"))) == 1
        site.until(lambda: "Trying again" in log.read_text())

        with own_server.running():
            site.until(lambda: len(site.states("COMPLETED")) >= 2)
            assert site.state_of(run) == "COMPLETED"
            assert log.read_text().count(LOST) == 2, "once by the run, and once by `serve`"
            assert not re.search("Traceback|ERROR|Error logging", log.read_text())
            assert len(told("served", "failed")) == 1

            site.kill(serve)
            earlier = len(told("served", "stalled"))
            assert "has not finished" in site.until(lambda: told("served", "stalled")[earlier:], 900)[0]


def test_a_work_pool_resumes_after_a_reboot_and_a_run_that_hangs_is_alone_and_raises_the_alert(
    own_server, own_site, subscribe
):
    site, log = own_site, own_site.folder / "prefect.log"
    site.write_endless_study("pooled", workers=0)
    site.write_deployment(interval=20)
    with own_server.running() as server, site.start(*WORKER) as worker:
        told = subscribe(site)
        leave_a_stuck_slot(site, "nightly")
        site.until(lambda: site.api("work_pools/filter", {}))
        site.run("-m", "prefect", "--no-prompt", "deploy", "--all")
        site.busy_worker()
        killed = site.states("RUNNING")[0]
        site.kill(server)
        site.kill(worker)
    site.hold()
    log.write_text("")

    with own_server.running(), site.start(*WORKER):
        hanging = site.busy_worker()
        since = datetime.now(UTC)
        assert site.state_of(killed) == "CRASHED"
        assert "was killed" in site.until(lambda: told("pooled", "failed"))[0]

        def turned_away():
            begun = [run["start_time"] for run in site.states("CANCELLED") if run["start_time"]]
            return [time for time in begun if datetime.fromisoformat(time) > since]

        site.until(turned_away)
        site.until(lambda: told("nightly", "stalled"), 600)
        assert [int(file.stem) for file in site.folder.glob("*.pid")] == [hanging.pid]
        site.release()
        site.until(lambda: site.states("COMPLETED"))
    assert "Traceback" not in log.read_text()
