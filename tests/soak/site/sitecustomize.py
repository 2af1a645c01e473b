"""Makes each Python process of a soak test report its progress, and wait until the test lets it go on."""

import faulthandler
import functools
import os
import signal
import socket
import sys
from contextlib import suppress
from importlib.machinery import PathFinder


def report(event):
    # The test may be over.
    with socket.socket(socket.AF_UNIX) as connection, suppress(ConnectionError, FileNotFoundError):
        connection.connect(os.environ["SOAK_SOCKET"])
        connection.sendall(f"{os.getpid()} {event}\n".encode())
        connection.recv(1)


def on_audit(event, arguments):
    if event == "soak.fit":
        report("fit")
    elif event == "os.rename":
        parts = os.fsdecode(arguments[1]).split(os.sep)
        if "out" in parts[-3:] and ".flow-runs" not in parts:
            report("summary" if parts[-1] == "summary.json" else "publish")
        elif ".backfold" in parts:
            report("store")


def reporting(work):
    @functools.wraps(work)
    def step(*args):
        report(f"begin {work.__name__}")
        return work(*args)

    return step


class StepsFinder:
    """Wraps the steps when the command imports them, so that it imports all in its usual order."""

    def find_spec(self, name, path, target=None):
        if name != "backfold.run.steps":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_wrap(module):
            execute(module)
            module.STEPS = tuple(step._replace(work=reporting(step.work)) for step in module.STEPS)

        spec.loader.exec_module = execute_and_wrap
        return spec


sys.meta_path.insert(0, StepsFinder())
sys.addaudithook(on_audit)
os.register_at_fork(after_in_child=lambda: report("fork"))
faulthandler.register(signal.SIGUSR1)
report("start")
