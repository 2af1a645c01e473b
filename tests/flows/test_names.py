"""What Prefect is told of a study."""

from pathlib import Path

import pytest

from backfold.errors import InputError
from backfold_flows.events import slug
from backfold_flows.launching import run_as_flow


def test_names_in_other_scripts_do_not_share_a_deployment():
    assert [slug(name) for name in ("Daily sales_2", "?")] == ["daily-sales-2", "study"]
    keys = {slug(name) for name in ("销量", "价格", "продажи 2", "цены 2", "study", "2")}
    assert len(keys) == 6
    assert all(key == slug(key) for key in keys)


def test_an_address_with_a_password_is_no_parameter_of_a_flow_run(monkeypatch):
    monkeypatch.setattr("backfold_flows.launching.check_api", lambda: pytest.fail("It went on to Prefect."))
    with pytest.raises(InputError, match="--scheduler holds credentials"):
        run_as_flow(Path("study.yaml"), Path("out"), False, print, scheduler="ws://me:hunter22@127.0.0.1:1")
