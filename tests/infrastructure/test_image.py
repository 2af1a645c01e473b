"""Builds deploy/Dockerfile on a Debian base that is made here, and runs a study in the image."""

import ast
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import backfold
from namespaces import Namespace, require_root_and
from sweeps import calm_scores, write_study

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
# Unlike a container runtime, it works inside a container, and with any layout of cgroups.
CHROOT = "--isolation=chroot"


def output(*command, **options):
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=1800, **options
    ).stdout


def make_base(buildah, folder):
    """The machine's own release, from the machine's own mirror."""
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    mirrors = output(
        "apt-get", "indextargets", "--format=$(REPO_URI)", "Origin: Debian", f"Release: {release}"
    )
    packages = "--include=python3-venv,python-is-python3,ca-certificates"
    output("debootstrap", "--variant=minbase", packages, release, folder, *mirrors.split()[:1])
    container = output(*buildah, "from", "scratch").strip()
    output(*buildah, "add", "--quiet", container, folder, "/")
    output(*buildah, "commit", "--quiet", "--rm", container, "localhost/base")


def package_settings(folder):
    """Mounts that give the build this machine's way to its packages, and leave nothing in the image."""
    settings = {}
    for line in output(sys.executable, "-m", "pip", "config", "list").splitlines():
        name, _, value = line.partition("=")
        if (key := name.rpartition(".")[2]) in ("index-url", "cert", "proxy", "trusted-host"):
            settings.setdefault(key, ast.literal_eval(value))
    (file := folder / "pip.conf").write_text(
        "[global]\n" + "".join(f"{k}={v}\n" for k, v in settings.items())
    )
    shared = filter(None, ["/etc/apt/apt.conf.d", settings.get("cert")])
    return [f"--volume={file}:/etc/pip.conf:ro", *(f"--volume={path}:{path}:ro" for path in shared)]


@pytest.fixture
def buildah(tmp_path_factory):
    require_root_and("buildah", "debootstrap", "apt-get", "unshare", "nsenter", "ip")
    folder = tmp_path_factory.mktemp("image")
    command = ("buildah", f"--root={folder}/storage", f"--runroot={folder}/run")
    try:
        make_base(command, folder / "base")
        files = ("--file=deploy/Dockerfile", "--ignorefile=deploy/Dockerfile.dockerignore")
        base = ("--pull-never", "--network=host", "--build-arg=BASE=localhost/base")
        output(
            *command,
            "build",
            CHROOT,
            *files,
            *base,
            *package_settings(folder),
            "--tag=backfold",
            ".",
            cwd=ROOT,
        )
        yield command
    finally:
        output(*command, "rm", "--all")
        shutil.rmtree(folder)


def test_the_image_runs_a_study_on_workers_as_its_own_user_and_offline(buildah, tmp_path):
    folder = tmp_path / "study"
    study = write_study(folder)
    study.write_text(study.read_text().replace(str(folder), "/study"))
    output("chown", "--recursive", "1000", folder)
    container = output(*buildah, "from", "--pull-never", "localhost/backfold").strip()
    script = "backfold run study.yaml --out run --workers 2 && prefect --version && python -c 'import s3fs'"
    offline = Namespace()
    try:
        command = (*buildah, "run", CHROOT, f"--volume={folder}:/study", container, "sh", "-c", script)
        assert offline.start(*command).wait(600) == 0
    finally:
        offline.close()
    assert (folder / "run/report.html").stat().st_uid == 1000
    pd.testing.assert_frame_equal(backfold.Result.load(folder / "run").scores, calm_scores(tmp_path / "calm"))
