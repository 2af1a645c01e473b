"""Hosts on a network of their own. Each is a Linux network namespace, and none has a route out."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from sweeps import family_of, kill, wait_until

_FILTER = """
table inet faults {
    set blocked { type ipv4_addr; }
    counter dropped {}
    chain input { type filter hook input priority 0; ip saddr @blocked counter name dropped drop; }
}
"""


def require_root_and(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    if missing := missing + ["root"] * (sys.platform != "linux" or os.geteuid() != 0):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"It needs {', '.join(missing)}.")


class Namespace:
    """It has no name, so it goes when its processes do."""

    def __init__(self, address=None):
        self.address, self._processes = address, []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._keeper = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", "echo; exec cat"], **pipes
        )
        assert self._keeper.stdout.readline(), "The kernel refuses a new namespace."
        self.pid = self._keeper.pid
        self.run("ip link set lo up")

    def _enter(self, folder="/"):
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", "env", f"--chdir={folder}"]

    def run(self, script, stdin=None):
        command = [*self._enter(), "sh", "-ec", script]
        return subprocess.run(command, input=stdin, text=True, check=True, stdout=subprocess.PIPE).stdout

    def start(self, *command, cwd="/", env=None, **options):
        command = [*self._enter(cwd), *map(str, command)]
        process = subprocess.Popen(command, env=os.environ | (env or {}), start_new_session=True, **options)
        self._processes.append(process)
        return process

    def dropped(self):
        """How many packets a partition has kept from it."""
        listing = json.loads(self.run("nft --json list counter inet faults dropped"))
        return listing["nftables"][-1]["counter"]["packets"]

    def kill_processes(self):
        for process in self._processes:
            if process.poll() is None:
                kill(family_of(process.pid))
            process.wait()

    def close(self):
        self.kill_processes()
        self._keeper.communicate()


class Network(ExitStack):
    def __init__(self, folder):
        super().__init__()
        require_root_and("unshare", "nsenter", "ip", "nft", "vde_switch", "wirefilter")
        self._folder, self.hosts, self._switch = folder, [], Namespace()
        self.callback(self._switch.close)
        self._switch.run("ip link add lan up type bridge")

    def add_host(self):
        # From the range that is reserved for documentation.
        host = Namespace(f"192.0.2.{len(self.hosts) + 1}")
        self.callback(host.close)
        self.hosts.append(host)
        self._switch.run(
            f"ip link add port{host.pid} master lan up type veth peer name eth0 netns {host.pid}"
        )
        host.run(f"ip address add {host.address}/24 dev eth0; ip link set eth0 up; nft -f -", _FILTER)
        return host

    def partition(self, host, *others):
        """Silently drops the packets between it and these hosts, or all hosts."""
        for other in others or [one for one in self.hosts if one is not host]:
            for here, there in ((host, other), (other, host)):
                here.run(f"nft add element inet faults blocked {{ {there.address} }}")

    def heal(self):
        for host in self.hosts:
            host.run("nft flush set inet faults blocked")

    def delay(self, host, milliseconds):
        """Each way. It needs no netem, which some kernels lack."""
        near, far, bridge = (f"{name}{host.pid}" for name in ("near", "far", "slow"))
        self._switch.run(
            f"ip link add {bridge} up type bridge; ip link set port{host.pid} master {bridge};"
            f"ip tuntap add {near} mode tap; ip link set {near} master {bridge} up;"
            f"ip tuntap add {far} mode tap; ip link set {far} master lan up"
        )
        sockets, quiet = self._folder / bridge, {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        self._switch.start("vde_switch", "--hub", "--tap", near, "--sock", sockets, **quiet)
        wait_until((sockets / "ctl").exists)
        self._switch.start("wirefilter", "-v", f"{sockets}:tap://{far}", "-d", milliseconds, **quiet)
        wait_until(lambda: "NO-CARRIER" not in self._switch.run(f"ip link show {near}; ip link show {far}"))
