"""One real Prefect server on loopback, and the commands that talk to it."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import psutil
import pytest

from backfold.data.synthetic import make_regression

DEPLOY = Path(__file__).parents[2] / "deploy"
SLEEPER = """
import os, pathlib, time
from sklearn.linear_model import Ridge

class Sleeper(Ridge):
    def fit(self, X, y, sample_weight=None):
        while pathlib.Path({folder!r}, "hold").exists():
            pathlib.Path({folder!r}, f"{{os.getpid()}}.pid").touch()
            time.sleep(0.2)
        return super().fit(X, y, sample_weight)
"""
SAVE_WEBHOOK = """
from prefect.blocks.notifications import CustomWebhookNotificationBlock as Hook
fields = {{"subject": "{{{{subject}}}}", "body": "{{{{body}}}}"}}
print(Hook(name="hook", url={url!r}, json_data=fields).save("hook"))
"""


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return found


def kill(process):
    """As a power cut would: with all that it has started, and no time to act."""
    family = [process]
    with suppress(psutil.NoSuchProcess):
        process.suspend()
        family += process.children(recursive=True)
    for one in family:
        with suppress(psutil.NoSuchProcess):
            one.kill()
    process.wait()


class WorkerState:
    """A folder with a study and a Prefect home."""

    until, kill = staticmethod(wait_for), staticmethod(kill)

    def __init__(self, folder, home, url=None):
        self.folder, self.url = folder, url
        self.frame = make_regression(400, signal=0.5)
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT_")} | {
            "PREFECT_HOME": str(home),
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_RUNNER_POLL_FREQUENCY": "1",
            "PREFECT_WORKER_QUERY_SECONDS": "1",
            "PREFECT_WORKER_PREFETCH_SECONDS": "0",
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
            **({"PREFECT_API_URL": url} if url else {}),
        }

    def write_data(self, frame):
        frame.to_parquet(self.folder / "next.parquet")
        (self.folder / "next.parquet").replace(self.folder / "data.parquet")

    def write_study(self, name, **keys):
        study = {
            "name": name,
            "data": {"path": "data.parquet", "time": "time", "target": "y", "horizon": 1},
            "split": {"scheme": "expanding", "anchor": "2000-07-01", "test": 50},
            "models": {
                "m": {"steps": [{"class": "sklearn.linear_model.Ridge"}], "grid": {"ridge__alpha": [1, 9]}}
            },
            "checks": [],
            "cluster": {"workers": 0},
        }
        (self.folder / "study.yaml").write_text(json.dumps(study | keys))
        if not (self.folder / "data.parquet").exists():
            self.write_data(self.frame)

    def write_endless_study(self, name, workers=1):
        """Its fits wait until `release`."""
        (self.folder / "sleeper.py").write_text(SLEEPER.format(folder=str(self.folder)))
        self.hold()
        self.write_study(
            name, models={"m": {"steps": [{"class": "sleeper.Sleeper"}]}}, cluster={"workers": workers}
        )

    def hold(self):
        for file in self.folder.glob("*.pid"):
            file.unlink()
        (self.folder / "hold").touch()

    def release(self):
        (self.folder / "hold").unlink()

    def write_deployment(self, interval):
        self.env["BACKFOLD_STUDY_FOLDER"] = str(self.folder)
        text = (DEPLOY / "prefect.yaml").read_text().replace('cron: "0 2 * * *"', f"interval: {interval}")
        (self.folder / "prefect.yaml").write_text(text)

    def busy_worker(self):
        return psutil.Process(int(wait_for(lambda: list(self.folder.glob("*.pid")))[0].stem))

    def run(self, *args, status=0):
        done = subprocess.run(
            [sys.executable, *args],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    @contextmanager
    def start(self, *args):
        with (self.folder / f"{args[0]}.log").open("a") as log:
            process = psutil.Popen(
                [sys.executable, "-m", *args],
                cwd=self.folder,
                env=self.env,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
            )
        try:
            yield process
        finally:
            if process.poll() is None:
                kill(process)

    def api(self, path, body=None, method="POST"):
        # The server answers 503 while SQLite is locked, and Prefect's own client then asks again.
        for _ in range(20):
            response = httpx.request(method, f"{self.url}/{path}", json=body, timeout=60, trust_env=False)
            if response.status_code != httpx.codes.SERVICE_UNAVAILABLE:
                break
            time.sleep(0.5)
        return response.raise_for_status().json() if response.content else None

    def flow_runs(self, deployment=None):
        """Those that were started, oldest first."""
        wanted = {"deployments": {"name": {"any_": [deployment]}}} if deployment else {}
        begun = {"state": {"type": {"not_any_": ["SCHEDULED"]}}}
        return self.api("flow_runs/filter", {**wanted, "flow_runs": begun, "sort": "EXPECTED_START_TIME_ASC"})

    def states(self, *types):
        return [run for run in self.flow_runs() if run["state_type"] in types]

    def state_of(self, run):
        return self.api(f"flow_runs/{run['id']}", method="GET")["state_type"]

    def of_run(self, kind, run):
        return self.api(f"{kind}/filter", {kind: {"flow_run_id": {"any_": [run["id"]]}}})


class Server(WorkerState):
    """`prefect server start`, which keeps its port and its database when it is started again."""

    def __init__(self, home):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        super().__init__(home, home, f"http://127.0.0.1:{self.port}/api")

    @contextmanager
    def running(self):
        def is_up():
            assert process.poll() is None, (self.folder / "prefect.log").read_text()
            with suppress(httpx.TransportError):
                return self.api("health", method="GET")

        address = ("--host", "127.0.0.1", "--port", str(self.port))
        with self.start("prefect", "server", "start", *address, "--no-ui") as process:
            wait_for(is_up, 480)
            yield process


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("prefect"))
    server.env["PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS"] = "1"
    with server.running():
        yield server


@pytest.fixture
def own_server(tmp_path_factory):
    """With Prefect's default settings, and not yet started."""
    return Server(tmp_path_factory.mktemp("own-prefect"))


@pytest.fixture
def own_site(own_server, tmp_path):
    return WorkerState(tmp_path, tmp_path / "home", own_server.url)


@pytest.fixture
def subscribe():
    """Creates deploy/automation.yaml with a webhook, and returns a look-up of what that has been sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    def told(name, kind):
        return [one["body"] for one in received if one["subject"] == f"{name}: backfold.study.{kind}"]

    def create(site):
        url = f"http://127.0.0.1:{hook.server_port}/"
        block = site.run("-c", SAVE_WEBHOOK.format(url=url)).stdout.strip()
        automation = (DEPLOY / "automation.yaml").read_text().replace("BLOCK_ID", block)
        (site.folder / "automation.yaml").write_text(automation)
        site.run("-m", "prefect", "automation", "create", "--from-file", "automation.yaml")
        return told

    with HTTPServer(("127.0.0.1", 0), Handler) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        yield create
        hook.shutdown()


@pytest.fixture
def site(server, tmp_path):
    return WorkerState(tmp_path, tmp_path / "home", server.url)


@pytest.fixture
def offline(tmp_path):
    """With no Prefect API configured."""
    return WorkerState(tmp_path, tmp_path / "home")
