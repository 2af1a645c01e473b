import shutil
from pathlib import Path

import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Works in a copy of the studies, with the run folders and the store that version 0.1.0 wrote."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("project"), tmp_path / "project"))
