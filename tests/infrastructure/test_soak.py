"""Whatever is killed, and whenever, the command ends with the numbers of an undisturbed run.

A seed decides the set-up, the study and the kills. To repeat one: `pytest -m slow -k "soak and seed07"`.
"""

import os
import shutil
import subprocess
from signal import SIGKILL

import pytest
from filelock import FileLock

from backfold.run.steps import STEPS
from soak.cases import STUDIES, case_of
from soak.services import PrefectServer
from soak.setups import COMMAND, SetUp
from soak.studies import assert_same_run, files_of, summary_of, write_study

CASES = {f"seed{seed:02}": case_of(seed) for seed in range(50)}
_ONE_SERVER = pytest.mark.xdist_group("soak")


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """A study's run folder, made once for all of pytest's processes."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def folder_of(study):
        folder = base / f"undisturbed-{study}"
        with FileLock(folder.with_suffix(".lock")):
            if not (folder / "out/summary.json").exists():
                write_study(folder, study, {"workers": 0})
                subprocess.run(COMMAND, cwd=folder, check=True, capture_output=True, timeout=300)
        return folder / "out"

    return folder_of


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It starts when a run needs it."""
    server = PrefectServer(tmp_path_factory.mktemp("prefect"), dict(os.environ))
    yield server
    server.close()


def test_the_seeds_cover_every_step_victim_and_study():
    kills = [kill for case in CASES.values() for kill in case.kills]
    assert {kill.moment.step for kill in kills} == {step.work.__name__ for step in STEPS}
    assert {kill.moment.event for kill in kills} == {"begin", "fit", "fork", "store", "publish", "summary"}
    killed = {victim for kill in kills if kill.signal == SIGKILL for victim in kill.victims}
    servers = {"server", "embedded server", "fork server"}
    assert killed == {"driver", "worker", "sandbox", "host", "scheduler", *servers}
    assert {case.study for case in CASES.values()} == set(STUDIES)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=name, marks=[_ONE_SERVER] * (case.prefect == "server"))
        for name, case in CASES.items()
    ],
)
def test_a_run_with_kills_ends_as_an_undisturbed_one(case, tmp_path, undisturbed, server):
    print(case)
    expected, earlier = undisturbed(case.study), undisturbed(STUDIES[STUDIES.index(case.study) - 1])
    with SetUp(case, tmp_path, server if case.prefect == "server" else None) as set_up:
        set_up.prepare()
        if case.replaces_a_run:
            shutil.copytree(earlier, set_up.out)
        status, errors = set_up.run()
        print(f"Status {status}:\n{errors}")
        assert not set_up.killer.missed(), "A kill found no live process."
        assert_ended_well(case, status, errors)
        if (set_up.out / "summary.json").exists():
            is_earlier = status and summary_of(set_up.out) == summary_of(earlier)
            assert_same_run(set_up.out, earlier if is_earlier else expected)
        if status:
            status, errors = set_up.run()
            assert status == 0, errors
            assert "Traceback" not in errors
        assert_same_run(set_up.out, expected)
        assert files_of(set_up.out) == files_of(expected)
        assert not set_up.temporary_files()
        # The store keeps a killed driver's half-written file for an hour, as it may be a live run's.
        if "driver" not in case.kills[-1].victims:
            assert not list(set_up.store.rglob("*.partial"))


def assert_ended_well(case, status, errors):
    victims, moment, signal = case.kills[-1]
    assert "Traceback" not in errors
    messages = [line for line in errors.splitlines() if line.startswith("Error: ")]
    loses_the_cluster = case.cluster != "remote" and ("host" in victims or moment.step == "cluster")
    if "driver" in victims:
        assert status == (-signal if signal == SIGKILL else 128 + signal)
    elif "scheduler" in victims or (loses_the_cluster and not case.prefect):
        # A flow tries again, but not for as long as a scheduler may stay down.
        assert (status, len(messages)) in ((0, 0), (1, 1))
    else:
        assert (status, messages) == (0, [])
