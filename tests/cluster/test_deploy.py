"""The examples under deploy/, as far as they can be checked with no container, cloud or queue."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

import backfold
from backfold.cluster.runners.launch_params import safe_params
from backfold.study.candidates import build_candidates

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.mark.parametrize("name", ["aws", "slurm"])
def test_the_example_studies_are_valid_and_pass_the_safety_rules(name, tmp_path):
    study = backfold.Study(DEPLOY / f"studies/{name}.yaml").spec
    stand_in = type("StandIn", (), {"__module__": study.cluster.launcher})
    assert (
        safe_params(stand_in, study.cluster, study.folder, tmp_path).items() >= study.cluster.params.items()
    )
    assert len(build_candidates(study)) == 9


def test_compose_publishes_on_loopback_only_and_keeps_dask_apart():
    compose = YAML(typ="safe").load(DEPLOY / "compose.yaml")
    services = compose["services"]
    assert [port for one in services.values() for port in one.get("ports", [])] == ["127.0.0.1:4200:4200"]
    assert services["dask-scheduler"]["networks"] == services["dask-worker"]["networks"] == ["dask"]
    assert compose["networks"]["dask"]["internal"]
