"""The oldest releases that the package allows are those that `make test-floors` tests."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]


def versions(lines, operator):
    requirements = [Requirement(line) for line in lines if not line.startswith("#")]
    return {
        canonicalize_name(one.name): Version(bound.version)
        for one in requirements
        for bound in one.specifier
        if bound.operator == operator
    }


def test_each_floor_is_pinned_in_constraints_floors():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    floors = versions([*project["dependencies"], *project["optional-dependencies"]["s3"]], ">=")
    pins = versions((ROOT / "constraints-floors.txt").read_text().splitlines(), "==")
    # `make test` has the oldest scikit-learn, so that both of its minor releases are tested.
    assert floors.pop("scikit-learn") < pins["scikit-learn"]
    assert {name: pins.get(name) for name in floors} == floors
