"""A worker's child process that makes calls. It can crash or be killed, and the worker lives on."""

import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

import cloudpickle

from backfold.cluster.failures import WorkerFailure
from backfold.cluster.fit_process import kill_with_descendants, prepare_process
from backfold.cluster.host import preloaded_context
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
    """For one thread at a time."""

    def __init__(self, folder: Path) -> None:
        processes = preloaded_context()
        # A daemon may have no children, lest they be orphaned. Ours end with their parent.
        multiprocessing.current_process().daemon = False
        self._pipe, far_end = processes.Pipe()
        self._process = processes.Process(target=_serve, args=(folder, far_end), daemon=True)
        with far_end:
            self._process.start()
        try:
            fault = self._pipe.recv()
        except (EOFError, OSError):
            fault = f"its process {self._exit_reason()}"
        if fault:
            self.close()
            raise BackfoldError(f"A worker cannot load the study's data and models: {fault}")

    def call(self, call: bytes, timeout: float | None) -> bytes | WorkerFailure:
        """The time limit begins anew with each fit that the call announces. After a failure, use another."""
        during = None
        try:
            self._pipe.send_bytes(call)
            while self._pipe.poll(timeout):
                finished, message = self._pipe.recv()
                if finished:
                    return message
                during = message
        except (EOFError, OSError):
            return WorkerFailure(f"WorkerDied: the process that fitted it {self._exit_reason()}", during)
        self.close()
        return WorkerFailure(
            f"TimeoutError: it was stopped at the `fit_timeout` of {timeout:g} s", during, True
        )

    def close(self) -> None:
        kill_with_descendants(self._process)

    def _exit_reason(self) -> str:
        self._process.join(5)
        self.close()
        if (status := self._process.exitcode) >= 0:
            return f"exited with status {status}"
        hint = ", perhaps for lack of memory" if -status == getattr(signal, "SIGKILL", None) else ""
        return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"


class SandboxPool:
    """As many sandboxes on a payload's folder as there are calls at once."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._idle = folder, list[Sandbox]()

    def call(self, call: bytes, timeout: float | None) -> bytes | WorkerFailure:
        try:
            sandbox = self._idle.pop()
        except IndexError:
            sandbox = self._new_sandbox()
        if isinstance(answer := sandbox.call(call, timeout), bytes):
            self._idle.append(sandbox)
        return answer

    def _new_sandbox(self) -> Sandbox:
        try:
            return Sandbox(self._folder)
        except (BackfoldError, OSError, EOFError):
            # Once may be a stray signal.
            return Sandbox(self._folder)


def serve_pool(folder: Path) -> tuple[Any, bytes]:
    """In a host: answers one call on each connection. Returns the address and the key to connect with."""
    pool, listener = SandboxPool(folder), Listener(backlog=128, authkey=(key := os.urandom(32)))

    def answer(connection: Any) -> None:
        with suppress(OSError), connection:
            try:
                connection.send(pool.call(*connection.recv()))
            except (BackfoldError, OSError, EOFError) as error:
                connection.send(pickle.dumps(BackfoldError(str(error))))

    def accept() -> None:
        while True:
            with suppress(OSError, EOFError, multiprocessing.AuthenticationError):
                threading.Thread(target=answer, args=(listener.accept(),), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return listener.address, key


def _serve(folder: Path, pipe: Any) -> None:
    # The parent may be killed at any moment. Whoever waits for it reports that.
    with suppress(EOFError, OSError):
        try:
            context = prepare_process(folder)
        except Exception as error:
            pipe.send(f"{type(error).__name__}: {error}")
            return
        context.worker_cache.announce = lambda fit: pipe.send((False, fit))
        pipe.send(None)
        while True:
            pipe.send((True, perform(context, pipe.recv_bytes())))
