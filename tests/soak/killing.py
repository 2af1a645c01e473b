"""Follows a run through the reports of its processes, and kills at the chosen moments."""

import os
import socketserver
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from signal import SIGKILL

import psutil

from sweeps import is_running, kill, wait_until


class Killer:
    """The process that reports a moment waits until the kill is done, so load cannot make a kill miss."""

    def __init__(self, kills, find, after_kill):
        """`find` gives a role's processes, and `after_kill` is told of each kill."""
        self.waiting, self._find, self._after_kill = list(kills), find, after_kill
        self.processes, self.driver = [], None
        """Every Python process that was started with its variables, or by one that was."""
        self._step, self._seen, self._lock = None, Counter(), threading.Lock()

    @contextmanager
    def listening(self, path):
        """Yields the environment variables that make a process report."""

        def handle(connection, *_):
            with connection.makefile() as lines, suppress(psutil.NoSuchProcess):
                if words := lines.readline().split():
                    self._on_report(psutil.Process(int(words[0])), *words[1:])

        site = [str(Path(__file__).with_name("site")), *filter(None, [os.environ.get("PYTHONPATH")])]
        with socketserver.ThreadingUnixStreamServer(str(path), handle) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield {"SOAK_SOCKET": str(path), "PYTHONPATH": os.pathsep.join(site)}
            finally:
                kill(self.processes)
                server.shutdown()

    def missed(self):
        """The kills that found no process. One that is under way is waited for."""
        with self._lock:
            return list(self.waiting)

    def alive(self):
        return list(filter(is_running, self.processes))

    def _on_report(self, process, event, step=None):
        if event in ("start", "fork"):
            self.processes.append(process)
        if event == "start":
            return
        with self._lock:
            if step:
                self._step, self.driver = step, process
            # The audit fits in the driver.
            if event == "fit" and process == self.driver:
                return
            self._seen[self._step, event] += 1
            if self.waiting and self._has_come(self.waiting[0].moment):
                self._kill(self.waiting[0], process)

    def _has_come(self, moment):
        return self._seen[moment.step, moment.event] >= moment.number

    def _kill(self, one, reporter):
        """Of several in a role, the victim is the one that is at work. Without one, the kill waits."""
        busy = [reporter, *reporter.parents()]
        found = [sorted(self._find(role), key=lambda each: each not in busy) for role in one.victims]
        if not all(found) or not is_running(self.driver):
            return
        victims = [processes[0] for processes in found]
        # A watchdog ignores `PYTHONPATH`, and so makes no report.
        for process in self.alive():
            with suppress(psutil.NoSuchProcess):
                self.processes += set(process.children()) - set(self.processes)
        # Stopped first, so that none can react to the death of another.
        for victim in victims if one.signal == SIGKILL else ():
            victim.suspend()
        for victim in victims:
            victim.send_signal(one.signal)
        if one.signal == SIGKILL:
            wait_until(lambda: not any(map(is_running, victims)))
        print(f"Sent {one}: {[victim.pid for victim in victims]}")
        self._after_kill(self.waiting.pop(0))
