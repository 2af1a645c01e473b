import json
import os
import signal
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise

import numpy as np
import psutil
import pytest

pytestmark = pytest.mark.xdist_group("prefect")


def summaries(site):
    return [json.loads(file.read_text()) for file in sorted(site.folder.glob("runs/*/summary.json"))]


def write_rows(site, count):
    """As a live table has them: the last label is not known yet."""
    site.write_data(site.frame[:count].assign(y=site.frame["y"][: count - 1]))


def appending_fits_only_the_new_folds(site):
    """The study has 2 candidates and test windows of 50 steps from step 180."""
    first = site.until(lambda: summaries(site))[0]
    assert (first["rows"], first["fits"]["requested"], first["fits"]["reused"]) == (281, 4, 0)
    write_rows(site, 381)
    later = site.until(lambda: [one for one in summaries(site) if one["rows"] == 381])[0]
    assert (later["fits"]["requested"], later["fits"]["reused"]) == (8, 4)
    assert (later["history"]["appended"], later["history"]["revised"]) == (100, 0)


@pytest.mark.slow
def test_serve_fires_runs_and_cancelling_one_stops_its_cluster(site):
    write_rows(site, 281)
    site.write_study("served")
    (site.folder / "signal.py").write_text("raise SystemExit('It hides the standard library.')\n")
    with site.start("backfold", "serve", "study.yaml", "--interval", "3") as serve:
        appending_fits_only_the_new_folds(site)
        assert "CANCELLED" in [run["state_type"] for run in site.flow_runs("served")]

        site.write_endless_study("served")
        worker = site.busy_worker()
        (endless,) = [run for run in site.flow_runs("served") if run["state_type"] == "RUNNING"]
        site.api(f"deployments/{endless['deployment_id']}/pause_deployment")
        site.api(f"flow_runs/{endless['id']}/set_state", {"state": {"type": "CANCELLING"}})
        site.until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, 60)
        site.until(lambda: site.state_of(endless) == "CANCELLED")

        site.api(f"deployments/{endless['deployment_id']}/resume_deployment")
        assert stall_automations(site, "served")
        os.killpg(serve.pid, signal.SIGINT)
        assert serve.wait(120) == 0
    assert site.api(f"deployments/{endless['deployment_id']}", method="GET")["paused"]
    assert not stall_automations(site, "served")
    spans = sorted(
        (run["start_time"], run["end_time"])
        for run in site.flow_runs("served")
        if run["end_time"] and run["run_count"]
    )
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))
    assert "interrupted" in site.run("-m", "backfold", "history", "study.yaml").stdout


def stall_automations(site, name):
    return site.api(
        "automations/filter", {"automations": {"name": {"any_": [f"backfold.study.stalled {name}"]}}}
    )


@pytest.mark.slow
def test_a_worker_runs_prefect_yaml_and_the_automation_passes_on_its_events(site, subscribe):
    write_rows(site, 281)
    site.write_study("pooled")
    site.write_deployment(interval=3)
    with site.start("prefect", "worker", "start", "--pool", "backfold", "--type", "process", "--limit", "1"):
        told = partial(subscribe(site), "pooled")
        site.until(lambda: site.api("work_pools/filter", {}))
        site.run("-m", "prefect", "--no-prompt", "deploy", "--all")
        appending_fits_only_the_new_folds(site)

        site.write_data(site.frame.assign(y=np.random.default_rng(0).normal(size=len(site.frame))))
        site.until(lambda: "The verdict changed from skill to no_evidence." in told("verdict-changed"))
        assert "380 rows changed" in site.until(lambda: told("revised"))[0]

        (site.folder / "data.parquet").unlink()
        assert "data.parquet" in site.until(lambda: told("failed"))[0]
    (deployment,) = site.api("deployments/filter", {"deployments": {"name": {"any_": ["nightly"]}}})
    site.api(f"deployments/{deployment['id']}/pause_deployment")


@pytest.mark.slow
def test_a_pool_whose_worker_never_starts_raises_the_alert_and_a_run_takes_it_over(
    own_server, own_site, subscribe
):
    site, deploy = own_site, ("-m", "prefect", "--no-prompt", "deploy", "--all")
    site.write_study("unmanned")
    site.write_deployment(interval=86_400)
    file = site.folder / "prefect.yaml"
    file.write_text(file.read_text().replace("within: 108000", "within: 10"))

    def actions():
        return [one["actions"][0]["type"] for one in stall_automations(site, "nightly")]

    with own_server.running():
        told = subscribe(site)
        site.run("-m", "prefect", "--no-prompt", "work-pool", "create", "backfold", "--type", "process")
        site.run(*deploy)
        assert "has not finished" in site.until(lambda: told("nightly", "stalled"))[0]

        # As a deployment has whose first run made the automation.
        (declared,) = stall_automations(site, "nightly")
        earlier = {key: declared[key] for key in ("name", "trigger")} | {"actions": [{"type": "do-nothing"}]}
        site.api("automations/", earlier)
        site.run(*deploy)
        assert sorted(actions()) == ["do-nothing", "run-deployment"]
        with site.start("prefect", "worker", "start", "--pool", "backfold", "--limit", "1"):
            site.until(lambda: site.states("COMPLETED"))
        (kept,) = stall_automations(site, "nightly")
        assert (actions(), kept["trigger"]["within"] > 3600) == (["do-nothing"], True)


@pytest.mark.slow
def test_the_window_of_the_stall_alert_comes_from_the_schedule(site):
    site.write_study("weekly")
    due = (datetime.now(UTC) + timedelta(days=3)).replace(hour=6, minute=0, second=0, microsecond=0)
    with site.start("backfold", "serve", "study.yaml", "--cron", f"0 6 * * {due.isoweekday() % 7}") as serve:
        (automation,) = site.until(lambda: stall_automations(site, "weekly"))
        serve.terminate()
        assert serve.wait(120) == 0
    fires = datetime.fromisoformat(automation["created"]) + timedelta(seconds=automation["trigger"]["within"])
    assert abs(fires - (due + timedelta(hours=6))) < timedelta(minutes=2)
    assert stall_automations(site, "weekly"), "a reboot sends SIGTERM too"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "one of --cron and --interval"),
        (["--cron", "daily"], "--cron takes five fields"),
        (["--interval", "1mo"], "--interval takes seconds"),
        (["--cron", "0 2 * * *", "--timezone", "Mars"], "--timezone takes a zone"),
        (["--interval", "1D"], "needs a Prefect server"),
    ],
)
def test_serve_refuses_at_once(offline, options, message):
    offline.write_study("refused")
    done = offline.run("-m", "backfold", "serve", "study.yaml", *options, status=2)
    assert message in done.stderr
    assert done.stderr.count("\n") == 1
