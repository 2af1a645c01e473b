import json
import os
import signal
import socket
import sqlite3
from contextlib import closing
from itertools import pairwise

import httpx
import pandas as pd
import psutil
import pytest

import backfold

pytestmark = pytest.mark.xdist_group("prefect")

RUN = ("-m", "backfold", "run", "study.yaml", "--out", "out")
ASK = (
    "import sys; from backfold_flows.connecting import api_is_configured as ask; "
    "print(ask(), 'prefect' in sys.modules)"
)
FAULTY = """
import sys
from backfold.cli import main
from backfold.errors import ClusterLost
from backfold.sweep.scoring import ScoreSweep

real, faults = ScoreSweep.run, [{fault}]

def run(self, splits=None):
    if splits == range(0, 2) and faults:
        real(self, [0])
        raise faults.pop()
    return real(self, splits)

ScoreSweep.run = run
sys.argv[1:] = ["run", "study.yaml", "--out", "out"]
main()
"""
MANY_SPLITS = {"scheme": "cpcv", "groups": 7, "test_groups": 2}


def last_run(site):
    return [run for run in site.flow_runs() if run["parameters"]["study"].startswith(str(site.folder))][-1]


def finished_tasks(site, last):
    def listed():
        tasks = {task["name"]: task for task in site.of_run("task_runs", run)}
        done = all(task["state_type"] in ("COMPLETED", "FAILED", "CRASHED") for task in tasks.values())
        return done and any(name.startswith(last) for name in tasks) and tasks

    run = last_run(site)
    return site.until(listed)


def test_a_run_is_a_graph_of_tasks_that_survives_a_lost_cluster_and_gives_the_direct_scores(site):
    site.write_study("Graph run", split=MANY_SPLITS, cluster={"workers": 2})
    done = site.run("-c", FAULTY.format(fault="ClusterLost('gone')"))
    assert "Sweep: 42/42 fits" in done.stderr
    assert "INFO" not in done.stderr

    tasks = finished_tasks(site, "report")
    stages = {
        task["id"]: name.split("-")[0].split(" ")[0].replace("splits", "split")
        for name, task in tasks.items()
    }
    edges = {
        (stages[parent["id"]], stages[task["id"]])
        for task in tasks.values()
        for parents in task["task_inputs"].values()
        for parent in parents
    }
    chain = ["load", "plan", "store", "cluster", "split", "assemble", "checks", "reduce", "report"]
    assert set(pairwise(chain)) <= edges
    assert list(stages.values()).count("split") == 16
    assert {name: task["run_count"] for name, task in tasks.items() if task["run_count"] > 1} == {
        "splits 0-1": 2
    }
    assert "split 20" in tasks

    artifacts = {one["type"]: one for one in site.of_run("artifacts", last_run(site))}
    assert artifacts["progress"]["data"] == 100
    assert artifacts["markdown"]["key"] == "backfold-graph-run"
    assert "skill" in artifacts["markdown"]["data"].lower()

    site.write_study("direct", split=MANY_SPLITS, store=None)
    direct = backfold.Study(site.folder / "study.yaml").run().tables["scores"]
    pd.testing.assert_frame_equal(pd.read_parquet(site.folder / "out/scores.parquet"), direct)


def test_a_race_is_a_task_a_round_and_gives_the_direct_scores(site):
    site.write_study("raced", search="race", split={"groups": 4}, cluster={"workers": 2}, store=None)
    site.run(*RUN)
    rounds = [name for name in finished_tasks(site, "report") if name.startswith("round")]
    direct = backfold.Study(site.folder / "study.yaml").run(workers=0)
    assert sorted(rounds) == [f"round {number + 1}" for number in range(direct.summary["race"]["rounds"])]
    pd.testing.assert_frame_equal(pd.read_parquet(site.folder / "out/scores.parquet"), direct.scores)


def test_a_flow_run_refits_when_asked(site):
    site.write_study("refitted", cluster={"workers": 0})
    study = backfold.Study(site.folder / "study.yaml")
    fits = study.run().summary["fits"]["requested"]
    site.run(*RUN, "--refit")
    assert last_run(site)["parameters"]["refit"] is True
    assert backfold.Result.load(site.folder / "out").summary["fits"]["reused"] == 0
    assert study.run().summary["fits"]["reused"] == fits


def test_another_fault_is_not_retried_and_its_secret_reaches_no_log(site):
    site.write_study("faulty", split=MANY_SPLITS)
    fault = "RuntimeError('no way into s3://me:' + 'hunter' + '2@bucket/x')"
    done = site.run("-c", FAULTY.format(fault=fault), status=1)
    assert done.stderr.endswith("Error: RuntimeError: no way into s3://***@bucket/x\n")
    assert "Traceback" not in done.stderr
    tasks, run = finished_tasks(site, "splits 0-1"), last_run(site)
    assert (run["state_type"], tasks["splits 0-1"]["run_count"]) == ("FAILED", 1)
    told = json.dumps([run, tasks, site.of_run("logs", run), site.of_run("artifacts", run)])
    assert "Traceback" in told
    assert "hunter2" not in told


def test_the_embedded_server_records_a_run_that_ctrl_c_ends_and_no_process_is_left(offline):
    offline.write_endless_study("endless")
    with offline.start(*RUN[1:], "--prefect") as process:
        offline.busy_worker()
        family = process.children(recursive=True)
        listening = [
            one for member in [process, *family] for one in member.net_connections() if one.status == "LISTEN"
        ]
        assert {one.laddr.ip for one in listening} == {"127.0.0.1"}
        (embedded,) = [one for one in family if "backfold_flows.embedded" in one.cmdline()]
        (port,) = [one.laddr.port for one in embedded.net_connections() if one.status == "LISTEN"]
        for auth in (None, ("backfold", "")):
            url = f"http://127.0.0.1:{port}/api/flow_runs/filter"
            assert httpx.post(url, auth=auth, timeout=60, trust_env=False).status_code == 401
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) != 0
        offline.until(
            lambda: not [one for one in family if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]
        )
    with closing(sqlite3.connect(offline.folder / "home/prefect.db")) as database:
        assert database.execute("select state_type from flow_run").fetchall() == [("CRASHED",)]
    assert "Traceback" not in (offline.folder / "backfold.log").read_text()
    assert "interrupted" in offline.run("-m", "backfold", "history", "study.yaml").stdout


def test_a_bad_study_is_refused_before_prefect_starts_and_bad_data_in_one_line(offline):
    for target, starts in (({"targt": "y"}, False), ({"target": "why"}, True)):
        offline.write_study("bad", data={"path": "data.parquet", "time": "time", "horizon": 1} | target)
        done = offline.run(*RUN, "--prefect", status=2)
        assert done.stderr.startswith("Error: ")
        assert done.stderr.count("\n") == 1
        assert (offline.folder / "home").exists() == starts
    assert not (offline.folder / ".backfold/ledger").exists()


def test_a_csv_that_gains_a_footer_fails_with_the_readers_message(site):
    site.write_study("footer", data={"path": "data.csv", "time": "time", "target": "y", "horizon": 1})
    (site.folder / "data.csv").write_text(site.frame.to_csv(index=False) + "Source: the exchange\n")
    done = site.run(*RUN, status=2)
    assert done.stderr.count("\n") == 1
    assert "Set `skip_footer: 1` under `data.read`." in done.stderr
    assert done.stderr.removeprefix("Error: ").strip() in last_run(site)["state"]["message"]


@pytest.mark.slow
def test_the_embedded_server_uses_only_a_database_of_its_own_version(offline):
    def flow_runs(file):
        with closing(sqlite3.connect(file)) as database:
            return database.execute("select count(*) from flow_run").fetchone()[0]

    offline.write_study("embedded")
    users = offline.folder / "home/prefect.db"
    for count in (1, 2):
        offline.run(*RUN, "--prefect")
        assert flow_runs(users) == count
    offline.run("-m", "prefect", "server", "database", "downgrade", "--yes", "--revision", "-1")
    with closing(sqlite3.connect(users)) as database:
        database.execute("pragma wal_checkpoint(truncate)")
    older = users.read_bytes()
    offline.run(*RUN, "--prefect")
    assert users.read_bytes() == older
    assert [flow_runs(file) for file in users.parent.glob("backfold-*.db")] == [1]


def test_an_api_that_is_down_is_one_message_and_no_look_at_the_data(offline):
    offline.write_study("alone")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        offline.env["PREFECT_API_URL"] = f"http://127.0.0.1:{deaf.getsockname()[1]}/api"
        done = offline.run(*RUN, status=1)
    assert done.stderr.startswith("Error: Cannot reach the Prefect API")
    assert not (offline.folder / ".backfold/ledger").exists()


@pytest.mark.parametrize(
    ("file", "text", "answer"),
    [
        (".env", "PREFECT_API_URL={url}", "True True"),
        ("prefect.toml", "api.url = '{url}'", "True True"),
        ("pyproject.toml", "[tool.prefect.api]\nurl = '{url}'", "True True"),
        ("home/profiles.toml", "active = 'a'\n[profiles.a]\nPREFECT_API_URL = '{url}'", "True True"),
        (
            "home/profiles.toml",
            "active = 'b'\n[profiles.b]\n[profiles.a]\nPREFECT_API_URL = '{url}'",
            "False True",
        ),
        ("pyproject.toml", "[project]\ndependencies = ['prefect']", "False False"),
    ],
)
def test_prefect_is_imported_only_if_something_hints_at_an_api(server, offline, file, text, answer):
    (offline.folder / "home").mkdir()
    (offline.folder / file).write_text(text.format(url=server.url))
    assert offline.run("-c", ASK).stdout.strip() == answer
