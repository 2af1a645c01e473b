import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil
import pytest

pytestmark = pytest.mark.xdist_group("prefect")

DEPLOY = Path(__file__).parents[2] / "deploy"
SAVE_WEBHOOK = """
from prefect.blocks.notifications import CustomWebhookNotificationBlock as Hook
fields = {{"subject": "{{{{subject}}}}", "body": "{{{{body}}}}"}}
print(Hook(name="hook", url={url!r}, json_data=fields).save("hook"))
"""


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


def test_serve_fires_runs_that_never_overlap_and_cancelling_one_stops_its_cluster(site):
    write_rows(site, 281)
    site.write_study("served")
    with site.start("backfold", "serve", "study.yaml", "--interval", "3"):
        appending_fits_only_the_new_folds(site)

        site.write_endless_study("served")
        worker = site.busy_worker()
        (endless,) = [run for run in site.flow_runs("served") if run["state_type"] == "RUNNING"]

        def later_runs():
            runs = site.flow_runs("served")
            return runs[[run["id"] for run in runs].index(endless["id"]) + 1 :]

        site.until(lambda: any(run["state_type"] == "CANCELLED" for run in later_runs()))
        assert not any(run["run_count"] for run in later_runs())
        site.api(f"deployments/{endless['deployment_id']}/pause_deployment")
        site.api(f"flow_runs/{endless['id']}/set_state", {"state": {"type": "CANCELLING"}})
        site.until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, 25)
        site.until(lambda: site.api(f"flow_runs/{endless['id']}", method="GET")["state_type"] == "CANCELLED")
    spans = sorted(
        (run["start_time"], run["end_time"]) for run in site.flow_runs("served") if run["run_count"]
    )
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))
    assert "interrupted" in site.run("-m", "backfold", "history", "study.yaml").stdout


@pytest.fixture
def inbox():
    """A webhook's address, and what it has been sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{hook.server_port}/", received
        hook.shutdown()


def test_a_worker_runs_prefect_yaml_and_the_automation_passes_on_its_events(site, inbox):
    url, received = inbox
    write_rows(site, 281)
    site.write_study("pooled")
    site.env["BACKFOLD_STUDY_FOLDER"] = str(site.folder)
    often = (DEPLOY / "prefect.yaml").read_text().replace('cron: "0 2 * * *"', "interval: 3")
    (site.folder / "prefect.yaml").write_text(often)

    def told(kind):
        return [one["body"] for one in received if one["subject"] == f"pooled: backfold.study.{kind}"]

    with site.start("prefect", "worker", "start", "--pool", "backfold", "--type", "process"):
        block = site.run("-c", SAVE_WEBHOOK.format(url=url)).stdout.strip()
        automation = (DEPLOY / "automation.yaml").read_text().replace("BLOCK_ID", block)
        (site.folder / "automation.yaml").write_text(automation)
        site.run("-m", "prefect", "automation", "create", "--from-file", "automation.yaml")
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
    assert deployment["global_concurrency_limit"]["limit"] == 1
    assert deployment["concurrency_options"]["collision_strategy"] == "CANCEL_NEW"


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
