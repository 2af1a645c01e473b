"""A killed run's temporary folders go when the next run makes its own."""

import os
import pickle
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from backfold.cluster.host import Host
from backfold.cluster.scratch import claimed, scratch_folder
from backfold.errors import BackfoldError

OWNER = """
import sys
from pathlib import Path
from backfold.cluster.scratch import claimed

with claimed(Path(sys.argv[1]), sys.argv[2]):
    print(flush=True)
    input()
"""


def test_only_a_dead_owners_folders_are_deleted(tmp_path):
    names = {"backfold-killed", "sockets", "backfold-new", "backfold-of-the-user", "backfold-elsewhere"}
    for name in names:
        (tmp_path / name).mkdir()
    (tmp_path / "backfold-elsewhere/owner-on-another-machine").touch()

    def left_by_a_new_run():
        with claimed(tmp_path / "backfold-new"):
            return {path.name for path in tmp_path.iterdir()}

    command = [sys.executable, "-c", OWNER, tmp_path / "backfold-killed", tmp_path / "sockets"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline()
        assert left_by_a_new_run() == names
        owner.kill()
    assert left_by_a_new_run() == names - {"backfold-killed", "sockets"}


def test_two_runs_in_one_thread_keep_their_folders():
    with scratch_folder() as first, scratch_folder() as second:
        assert os.path.isdir(first)
    assert not any(map(os.path.exists, (first, second)))


@pytest.mark.parametrize("stranger", ["link", "account"])
def test_a_folder_that_is_no_longer_the_hosts_own_is_not_believed(tmp_path, monkeypatch, stranger):
    """A host deletes its folder as it ends, and anyone may then make one of that name."""
    (kept := tmp_path / "kept").mkdir()
    host = Host(str(tmp_path), fits=False)
    host.close()
    if stranger == "link":
        (tmp_path / "other").mkdir()
        host.folder.symlink_to(tmp_path / "other")
    else:
        host.folder.mkdir()
        monkeypatch.setattr(host, "_owner", host.folder.stat().st_uid + 1, raising=False)
    (host.folder / f"owner-on-{platform.node()}").write_text(str(kept))
    (host.folder / "reply").write_bytes(pickle.dumps("not the host's"))
    host.close()
    assert kept.exists()
    with pytest.raises(BackfoldError, match="ended with status"):
        host.reply()


def test_runs_that_end_and_begin_at_once_keep_their_own_folders_and_leave_none(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def is_kept(_):
        with scratch_folder() as folder:
            return os.path.isdir(folder)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_kept, range(600)))
    assert not list(tmp_path.iterdir())
