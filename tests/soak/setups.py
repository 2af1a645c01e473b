"""One seed's study, services and processes."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from soak.killing import Killer
from soak.services import DaskScheduler, DaskWorker
from soak.studies import write_study
from sweeps import is_running, wait_until

COMMAND = (sys.executable, "-m", "backfold", "run", "study.yaml", "--out", "out")
_HANG_SECONDS = 300


class SetUp(ExitStack):
    def __init__(self, case, folder, server):
        super().__init__()
        self._case, self._folder, self._server = case, folder, server
        self._scheduler = self._worker = None
        self._restarts = []
        self.out, self.store = folder / "study/out", folder / "study/.backfold"
        self.killer = Killer(case.kills, self._find, self._after_kill)

    def prepare(self):
        case = self._case
        # Short, because it holds Unix sockets.
        short = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._temporary = short / "tmp"
        self._temporary.mkdir()
        self._env = os.environ | self.enter_context(self.killer.listening(short / "socket"))
        self._env |= {"TMPDIR": str(self._temporary), "PREFECT_HOME": str(self._folder / "prefect")}
        cluster = {"workers": 2} | ({"fit_timeout": "1h"} if case.cluster == "sandboxed" else {})
        if case.cluster == "remote":
            self._scheduler = DaskScheduler(self._folder / "scheduler", self._env)
            self._worker = DaskWorker(self._folder / "worker", self._env, self._scheduler.address)
            self.callback(self._scheduler.close)
            self.callback(self._worker.close)
            cluster = {"address": self._scheduler.address}
        self._pool = self.enter_context(ThreadPoolExecutor(1))
        if self._server:
            self._env = self._env | {"PREFECT_API_URL": self._server.url}
        write_study(self.out.parent, case.study, cluster)

    def run(self):
        """The command's exit status and its standard error."""
        self._start_services()
        for server in filter(None, (self._scheduler, self._server)):
            server.wait_until_up()
        with tempfile.TemporaryFile("w+", dir=self._folder) as errors:
            command = subprocess.Popen(
                [*COMMAND, *["--prefect"] * (self._case.prefect == "embedded")],
                cwd=self.out.parent,
                env=self._env,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
                # A shell's background jobs inherit an ignored SIGINT.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            try:
                command.wait(_HANG_SECONDS)
                # A kill of the driver may still be asking for its restarts.
                self.killer.missed()
                while self._restarts:
                    self._restarts.pop().result()
                # Their last words count too.
                wait_until(lambda: not self._left(), 60)
            except (subprocess.TimeoutExpired, AssertionError):
                raise AssertionError(self._describe_hang(errors)) from None
            errors.seek(0)
            return command.returncode, errors.read()

    def temporary_files(self):
        """Dask keeps an empty scratch folder, and a lock for each of its programs."""
        found = [*self._temporary.iterdir(), *self._folder.glob("worker/**/backfold-*")]
        return [path for path in found if not path.name.startswith("dask-scratch-space")]

    def _service(self, role):
        return {"server": self._server, "scheduler": self._scheduler, "worker": self._worker}.get(role)

    def _left(self):
        services = [one.process for one in (self._scheduler, self._worker) if one]
        return [process for process in self.killer.alive() if process not in services]

    def _describe_hang(self, errors):
        left = [f"{process.pid}: {' '.join(process.cmdline())[-120:]}" for process in self._left()]
        for process in self._left():
            # Each prints its threads' stacks.
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGUSR1)
            time.sleep(0.5)
        errors.seek(0)
        return "\n".join(["These processes did not end:", *left, errors.read()])

    def _start_services(self):
        if self._server and not self._server.is_alive():
            self._server.start()
        if self._scheduler and not self._scheduler.is_alive():
            self._scheduler.start()
            # A worker ends when its scheduler does.
            self._worker.start()
        elif self._worker and not self._worker.is_alive():
            self._worker.start()

    def _after_kill(self, kill):
        for role in kill.victims:
            if service := self._service(role):
                # In a thread, since the service may have to answer the run before it can end.
                self._restarts.append(self._pool.submit(self._restart, role, service))

    def _restart(self, role, service):
        wait_until(lambda: not service.is_alive())
        # A run rightly waits for a worker for as long as `worker_timeout` says.
        if role == "worker" or self._case.restarts_at_once:
            self._start_services()

    def _find(self, role):
        if service := self._service(role):
            return [service.process] * service.is_alive()
        if role == "driver":
            return [self.killer.driver]
        return [process for process in self.killer.alive() if self._role_of(process) == role]

    def _role_of(self, process):
        with suppress(psutil.NoSuchProcess):
            command = " ".join(process.cmdline())
            if "backfold_flows.embedded" in command:
                return "embedded server"
            if "backfold.cluster.host" in command:
                return "host"
            if _is_forked(process):
                # Fork servers and their children alternate, and a local worker is the first such child.
                depth = sum(map(_is_forked, process.parents()))
                if depth % 2 == 0:
                    return "fork server"
                return "worker" if depth == 1 and not self._worker else "sandbox"
        return None


def _is_forked(process):
    """Whether it is a fork server, or the child of one."""
    return is_running(process) and "multiprocessing.forkserver" in " ".join(process.cmdline())
