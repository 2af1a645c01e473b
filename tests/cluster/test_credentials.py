"""Only the run itself can use its local cluster."""

import json
import os
import subprocess
import sys
from pathlib import Path

import dask
import distributed  # noqa: F401
import psutil

from sweeps import assert_same, family_of, held, listening_sockets, write_study

VISITOR = """
import asyncio, json, os, pwd, ssl, sys
import distributed

key, *ports = sys.argv[1:]
owner = distributed.Security(tls_ca_file=key, tls_client_cert=key).get_connection_args("client")
# These accept any server, so that only the server can refuse.
no_key, other_key = ssl.create_default_context(), distributed.Security.temporary()
other_key = other_key.get_connection_args("client")["ssl_context"]
for context in (no_key, other_key):
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE


async def ask(address, timeout=2, **arguments):
    try:
        async with distributed.rpc(address, timeout=timeout, connection_args=arguments) as server:
            return (await server.identity())["type"]
    except OSError:
        return "refused"


async def submit(address):
    try:
        async with distributed.Client(address, timeout=2, asynchronous=True) as client:
            return await client.submit(int)
    except OSError:
        return "refused"


def can(action, path):
    try:
        return bool(action(path))
    except PermissionError:
        return False


async def visit():
    # First as the owner, which also loads what another account may have no right to import.
    await ask(f"tls://127.0.0.1:{ports[0]}", 60, **owner)
    await submit(f"tcp://127.0.0.1:{ports[0]}")
    if os.getuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.setgroups([]), os.setgid(nobody.pw_gid), os.setuid(nobody.pw_uid)
    tcp, tls = ([f"{scheme}://127.0.0.1:{port}" for port in ports] for scheme in ("tcp", "tls"))
    tries = [*map(ask, tcp), *map(submit, tcp)]
    tries += [ask(address, ssl_context=context) for address in tls for context in (no_key, other_key)]
    return {
        "without the key": await asyncio.gather(*tries),
        "with the key": sorted([await ask(address, 60, **owner) for address in tls]),
        "reads": [can(open, key), can(os.listdir, os.path.dirname(key))],
    }


print(json.dumps(asyncio.run(visit())))
"""


def test_another_account_is_refused_on_every_port_and_cannot_read_the_key(tmp_path, calm, midway):
    weak = {"distributed.comm.require-encryption": False, "distributed.comm.default-scheme": "tcp"}
    with dask.config.set(weak):
        run = midway(write_study(tmp_path), waiting=2, workers=2)
    host = psutil.Process(held(tmp_path)[0]).parents()[1]
    sockets = [one.laddr for process in family_of(host.pid) for one in listening_sockets(process)]
    folder = Path(host.cmdline()[-1].rpartition("serve('")[2].partition("'")[0])
    (key,) = folder.glob("*.pem")
    assert (folder.stat().st_mode & 0o777, key.stat().st_mode & 0o777) == (0o700, 0o600)
    command = [sys.executable, "-c", VISITOR, key, *(str(one.port) for one in sockets)]
    visit = subprocess.run(command, capture_output=True, text=True, timeout=240)
    (tmp_path / "hold").unlink()

    assert visit.returncode == 0, visit.stderr
    found = json.loads(visit.stdout)
    assert {one.ip for one in sockets} == {"127.0.0.1"}
    # So no port is left for HTTP.
    assert found["with the key"] == ["Nanny", "Nanny", "Scheduler", "Worker", "Worker"]
    assert found["without the key"] == ["refused"] * 20
    assert found["reads"] == [os.getuid() != 0] * 2
    assert_same(run.result().scores, calm)
    assert not folder.exists()
