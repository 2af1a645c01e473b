"""A one-node Slurm in namespaces of its own, which has no route out and ends with all its processes."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from sweeps import is_running, wait_until

PARTITION = "YOUR_PARTITION"
_PROGRAMS = ("unshare", "nsenter", "ip", "munged", "slurmctld", "slurmd", "sbatch")
_NAMESPACES = ("--net", "--uts", "--mount", "--pid")
_CONFIG = """
ClusterName=test
SlurmctldHost=node
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
MessageTimeout=60
KillWait=5
MinJobAge=3600
NodeName=node CPUs=8 RealMemory=64000
PartitionName={partition} Nodes=node Default=YES
"""
_START = """
hostname node
mount --bind hosts /etc/hosts
ip link set lo up
ip link add near type veth peer name far
ip address add 10.0.0.1/24 dev near
ip link set near up
ip link set far up
ip route add default dev near
munged --foreground --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D &
slurmd -D &
touch started
wait
"""


class Slurm:
    def __init__(self, init, folder):
        self._init, self._environment = init, os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        wait_until(lambda: "idle" in self.call("sinfo", "--noheader", "--format=%T"))
        self._daemons = set(self._processes())

    def start(self, *command, folder="/"):
        enter = ("nsenter", f"--target={self._init.pid}", *_NAMESPACES, "env", f"--chdir={folder}")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*enter, *map(str, command)], env=self._environment, **pipes)

    def call(self, *command):
        return self.start(*command).communicate(timeout=120)[0]

    def run_study(self, study, *options):
        """A program in the study's folder comes before the system's."""
        command = (sys.executable, "-m", "backfold", "run", study, "--out", "out", *options)
        return self.start(f"PATH={study.parent}:{os.environ['PATH']}", *command, folder=study.parent)

    def jobs(self, states="all"):
        """Their ids. Without `states`, of all that were ever submitted."""
        return sorted(self.call("squeue", "--noheader", "--format=%i", f"--states={states}").split(), key=int)

    def is_clean(self):
        return not self.jobs("PENDING,RUNNING,COMPLETING") and set(self._processes()) <= self._daemons

    def _processes(self):
        namespace = os.readlink(f"/proc/{self._init.pid}/ns/pid")
        for process in psutil.process_iter():
            with suppress(OSError):
                if os.readlink(f"/proc/{process.pid}/ns/pid") == namespace and is_running(process):
                    yield process


@contextmanager
def running_slurm(folder):
    missing = [name for name in _PROGRAMS if not shutil.which(name)]
    if missing or subprocess.run(["unshare", *_NAMESPACES, "true"], check=False).returncode:
        reason = f"Slurm's tests need root, and {', '.join(missing or _PROGRAMS)}."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    (folder / "slurm.conf").write_text(_CONFIG.format(folder=folder, partition=PARTITION))
    (folder / "hosts").write_text("127.0.0.1 localhost\n10.0.0.1 node\n")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    with (folder / "log").open("w") as log:
        command = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc", "bash", "-ec", _START]
        environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        outer = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        wait_until(lambda: (folder / "started").exists() or outer.poll() is not None)
        assert outer.poll() is None, (folder / "log").read_text()
        yield Slurm(psutil.Process(outer.pid).children()[0], folder)
    finally:
        outer.kill()
        outer.wait()
