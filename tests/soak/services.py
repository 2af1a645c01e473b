"""Dask's and Prefect's own programs on loopback, which can be started again at the same address."""

import socket
import sys
from contextlib import suppress

import httpx
import psutil

from sweeps import is_running, wait_until

_DASK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Service:
    def __init__(self, folder, env, *args):
        folder.mkdir(exist_ok=True)
        self.folder, self._env, self._args = folder, env, args
        self.process = None

    def start(self):
        self.stop()
        with (self.folder / "log").open("a") as log:
            command = [sys.executable, "-m", *map(str, self._args)]
            self.process = psutil.Popen(
                command, cwd=self.folder, env=self._env, stdout=log, stderr=log, start_new_session=True
            )

    def stop(self):
        if self.process:
            with suppress(psutil.NoSuchProcess):
                self.process.kill()
            self.process.wait()

    def is_alive(self):
        return self.process is not None and is_running(self.process)

    def close(self):
        self.stop()


class Server(Service):
    def __init__(self, folder, env, *args):
        # Bound but not listening, it keeps the port from other tests while the server is down.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        super().__init__(folder, env, *args, "--port", self.port)

    def wait_until_up(self):
        def is_up():
            assert self.is_alive(), (self.folder / "log").read_text()
            with suppress(OSError, httpx.TransportError):
                return self._answers()

        wait_until(is_up, 300)

    def close(self):
        self.stop()
        self._reserved.close()

    def _answers(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True


class DaskScheduler(Server):
    def __init__(self, folder, env):
        super().__init__(folder, env, "dask", "scheduler", *_DASK)
        self.address = f"tcp://127.0.0.1:{self.port}"


class DaskWorker(Service):
    def __init__(self, folder, env, address):
        options = ("--no-nanny", "--nthreads", 2, "--local-directory", folder)
        super().__init__(folder, env, "dask", "worker", address, *options, *_DASK)


class PrefectServer(Server):
    def __init__(self, folder, env):
        args = ("prefect", "server", "start", "--host", "127.0.0.1", "--no-ui")
        super().__init__(folder, env | {"PREFECT_HOME": str(folder)}, *args)
        self.url = f"http://127.0.0.1:{self.port}/api"

    def _answers(self):
        return httpx.get(f"{self.url}/health", timeout=60, trust_env=False).is_success
