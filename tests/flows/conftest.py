"""One real Prefect server on loopback, and the commands that talk to it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import pytest

from backfold.data.synthetic import make_regression

SLEEPER = """
import os, pathlib, time
from sklearn.linear_model import Ridge

class Sleeper(Ridge):
    def fit(self, X, y, sample_weight=None):
        pathlib.Path({folder!r}, f"{{os.getpid()}}.pid").touch()
        time.sleep(600)
"""


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return found


class WorkerState:
    """A folder with a study and a Prefect home."""

    until = staticmethod(wait_for)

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

    def write_endless_study(self, name):
        (self.folder / "sleeper.py").write_text(SLEEPER.format(folder=str(self.folder)))
        self.write_study(
            name, models={"m": {"steps": [{"class": "sleeper.Sleeper"}]}}, cluster={"workers": 1}
        )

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
                for one in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        one.kill()
                process.wait()

    def api(self, path, body=None, method="POST"):
        response = httpx.request(method, f"{self.url}/{path}", json=body, timeout=60, trust_env=False)
        return response.raise_for_status().json() if response.content else None

    def flow_runs(self, deployment=None):
        """Those that were started, oldest first."""
        wanted = {"deployments": {"name": {"any_": [deployment]}}} if deployment else {}
        begun = {"state": {"type": {"not_any_": ["SCHEDULED"]}}}
        return self.api("flow_runs/filter", {**wanted, "flow_runs": begun, "sort": "EXPECTED_START_TIME_ASC"})

    def of_run(self, kind, run):
        return self.api(f"{kind}/filter", {kind: {"flow_run_id": {"any_": [run["id"]]}}})


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("prefect")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    site = WorkerState(home, home, f"http://127.0.0.1:{port}/api")
    site.env["PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS"] = "1"

    def is_up():
        assert process.poll() is None, (home / "prefect.log").read_text()
        with suppress(httpx.TransportError):
            return site.api("health", method="GET")

    with ExitStack() as stack:
        process = stack.enter_context(
            site.start("prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui")
        )
        wait_for(is_up, 240)
        yield site


@pytest.fixture
def site(server, tmp_path):
    return WorkerState(tmp_path, tmp_path / "home", server.url)


@pytest.fixture
def offline(tmp_path):
    """With no Prefect API configured."""
    return WorkerState(tmp_path, tmp_path / "home")
