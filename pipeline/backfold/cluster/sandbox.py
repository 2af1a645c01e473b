"""A worker's child process that makes calls. It can crash or be killed, and the worker lives on."""

import multiprocessing
import pickle
import signal
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from backfold.cluster import forkserver
from backfold.cluster.failures import WorkerFailure
from backfold.cluster.payloads.payload import open_context
from backfold.errors import BackfoldError


def perform(context: Any, call: bytes) -> bytes:
    """From a pickled function and arguments to the pickled result, or the pickled exception."""
    try:
        function, args = pickle.loads(call)
        result = function(context, *args)
    except Exception as error:
        error.add_note(f"On the worker:\n{traceback.format_exc()}")
        result = error
    try:
        return cloudpickle.dumps(result)
    except Exception as error:
        return pickle.dumps(
            BackfoldError(f"The result cannot be pickled, so it cannot leave its worker: {error}")
        )


class Sandbox:
    """For one thread at a time, but `close` may come from any."""

    def __init__(self, folder: Path) -> None:
        processes: Any = multiprocessing.get_context(forkserver.METHOD)
        # A daemon may have no children, lest they be orphaned. Ours end with their parent.
        multiprocessing.current_process().daemon = False
        forkserver.warm_up()
        self._pipe, far_end = processes.Pipe()
        self._process = processes.Process(target=_serve, args=(folder, far_end), daemon=True)
        with far_end, forkserver.main_not_rerun():
            self._process.start()
        try:
            fault = self._pipe.recv()
        except (EOFError, OSError):
            fault = f"its process {self._fate()}"
        if fault:
            self.close()
            raise BackfoldError(f"A worker cannot load the study's data and models: {fault}")

    def call(self, call: bytes, timeout: float | None) -> bytes | WorkerFailure:
        """The time limit begins anew with each fit that the call announces. After a death, use another."""
        during = None
        try:
            self._pipe.send_bytes(call)
            while self._pipe.poll(timeout):
                finished, message = self._pipe.recv()
                if finished:
                    return message
                during = message
        except (EOFError, OSError):
            return WorkerFailure(f"WorkerDied: the process that fitted it {self._fate()}", during)
        self.close()
        return WorkerFailure(
            f"TimeoutError: it was stopped at the `fit_timeout` of {timeout:g} s", during, True
        )

    def close(self) -> None:
        with suppress(OSError):
            self._process.kill()
        self._process.join()

    def _fate(self) -> str:
        self._process.join(5)
        self.close()
        if (status := self._process.exitcode) >= 0:
            return f"exited with status {status}"
        hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
        return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"


def _serve(folder: Path, pipe: Any) -> None:
    forkserver.end_with_parent()
    try:
        context = open_context(folder)
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")
        return
    context.worker_cache.announce = lambda fit: pipe.send((False, fit))
    pipe.send(None)
    with suppress(EOFError):
        while True:
            pipe.send((True, perform(context, pipe.recv_bytes())))
