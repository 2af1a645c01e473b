"""The handlers of a run stay in its own process."""

import subprocess
import sys

import pytest

# A script, so that no other test's threads are forked.
SCRIPT = """
import os, signal, sys, time
from concurrent.futures import ThreadPoolExecutor

from backfold.cluster.signals import unwinding_on_sigterm


def fork(then):
    if not (child := os.fork()):
        os._exit(then())
    return child


def end_at_once(number):
    child = fork(lambda: time.sleep(5) or 0)
    os.kill(child, number)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -number
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == {signal.SIGUSR1}


def forks_have(handler):
    return os.waitpid(fork(lambda: signal.getsignal(signal.SIGTERM) != handler), 0)[1] == 0


own = signal.SIG_DFL if sys.argv[1] == "backfold" else lambda *_: None
signal.signal(signal.SIGTERM, own)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1])
with unwinding_on_sigterm(), ThreadPoolExecutor(1) as thread:
    for number in [signal.SIGTERM, signal.SIGHUP] * 25:
        end_at_once(number)
        thread.submit(end_at_once, number).result()
    assert callable(signal.getsignal(signal.SIGTERM))
assert forks_have(own)

signal.signal(signal.SIGTERM, signal.SIG_IGN)
with unwinding_on_sigterm():
    assert forks_have(signal.SIG_IGN)
"""


@pytest.mark.parametrize("handler", ["backfold", "caller"])
def test_a_process_that_is_forked_during_a_run_ends_at_the_first_request(handler):
    command = [sys.executable, "-W", "ignore", "-c", SCRIPT, handler]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
