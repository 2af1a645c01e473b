"""Ends a process group once its leader, or the leader's parent, has ended.

A script, since a thread would need the leader's GIL and die with it. It imports little, to start quickly.
Its arguments are the group's number, and a file descriptor that closes with the parent. Its input closes
with the leader.
"""

import os
import select
import signal
import sys
import time

# Resource trackers ignore SIGTERM, and need a moment to free the others' semaphores and files.
_GRACE_SECONDS = 2

if __name__ == "__main__" and sys.platform != "win32":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    group, parent = map(int, sys.argv[1:])
    ends = select.poll()
    ends.register(0, select.POLLIN)
    ends.register(parent, select.POLLIN)
    ends.poll()
    deadline = time.monotonic() + _GRACE_SECONDS
    try:
        os.killpg(group, signal.SIGTERM)
        while time.monotonic() < deadline:
            time.sleep(0.01)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)
    except OSError:
        # The group is empty.
        pass
