"""Every figure of a run can be recomputed from its folder, and the checker notices one that cannot."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from checker import check
from checker.comparison import leaves
from random_studies import run_study
from tables import panel, run


@pytest.mark.parametrize("seed", range(int(os.environ.get("BACKFOLD_CHECKED_STUDIES", 36))))
def test_a_random_study_is_recomputed(seed, tmp_path):
    run_study(seed, tmp_path)
    assert check(tmp_path) == []


def test_a_second_run_on_one_store_is_recomputed(tmp_path):
    keys = {"trading": {"price": "price"}, "store": tmp_path / "store", "out": tmp_path / "run"}
    for alphas in ([1, 10], [10, 1e3]):
        result = run(
            panel(), Ridge(), bf.Holdout(sealed=20), grid={"alpha": alphas}, open_sealed=True, **keys
        )
    assert result.summary["trials"] == 3
    assert check(tmp_path / "run") == []


def test_a_split_that_no_path_takes_is_recomputed(tmp_path):
    result = run(panel(60), Ridge(), bf.Expanding(train="6W", test="10D", step="2D"), out=tmp_path)
    assert result.predictions["split"].nunique() < result.summary["splits"]
    assert check(tmp_path) == []


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    keys = {
        "grid": {"alpha": [1, 100, 1e4]},
        "checks": ["shuffled", "walk_forward", "nested", "permutation"],
        "permutations": 20,
        "trading": {"price": "price", "cost_bps": 2},
    }
    run(panel(90), Ridge(), bf.CPCV(4, 2, embargo=2, sealed="20%"), open_sealed=True, out=folder, **keys)
    assert check(folder) == []
    return folder


@pytest.fixture
def folder(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "run")


def places(folder):
    return "\n".join(one.where for one in check(folder))


def test_every_changed_score_of_the_summary_is_caught_and_so_is_a_new_one(folder):
    summary = json.loads((folder / "summary.json").read_bytes())
    del summary["seconds"], summary["model"], summary["trading"]["periods_per_year"]
    study = summary.pop("study")
    changed = json.loads(
        json.dumps(summary), parse_float=lambda text: float(text) + 1e-8 * (1 + abs(float(text)))
    )
    keys = {key for key, value in leaves(changed, "").items() if isinstance(value, float)}
    changed["trading"]["periods_per_year"] = 252
    changed["headline"]["novel"] = 1
    (folder / "summary.json").write_text(json.dumps(changed | {"study": study}))
    assert len(keys) > 45
    assert set(places(folder).split("\n")) == {f"summary.json {key}" for key in {*keys, "headline.novel"}}


@pytest.mark.parametrize(
    ("file", "column", "where"),
    [
        ("predictions", "prediction", "scores.parquet r2"),
        ("scores", "value", "candidates.parquet mean"),
        ("returns", "net", "trading.winner.sharpe"),
        ("details/headline_predictions", "prediction", "headline.value"),
        ("details/baseline_predictions", "prediction", "headline.training_baseline"),
        ("details/chronology", "low", "chronology.parquet low"),
    ],
)
def test_one_changed_cell_of_a_table_is_caught(folder, file, column, where):
    table = pd.read_parquet(folder / f"{file}.parquet")
    table.loc[0, column] += 1e-3
    table.to_parquet(folder / f"{file}.parquet")
    assert where in places(folder)


def test_a_changed_last_digit_is_caught_in_each_part_of_the_first_screen(folder):
    before = {
        "Honest score": r'class="figure"><b>',
        "Walk-forward": "where the honest score is ",
        "reasons, in 'correlation": "with the outcomes is ",
        "reading": r"forecast, scores ",
        "How well": "model&#39;s R² is ",
        "How sure": "is likely to be ",
        "scope": r"CPCV: ",
        "flag Selected": "The best of ",
        "flag Trading": r">Sharpe ",
    }
    page = (folder / "report.html").read_text("utf-8")
    for words in before.values():
        found = re.search(rf"{words}-?[\d.]*\d", page)
        page = f"{page[: found.end() - 1]}{(int(found[0][-1]) + 1) % 10}{page[found.end() :]}"
    page = page.replace("Traded after costs, the", "Traded after 0.3 costs, the")
    (folder / "report.html").write_text(page, "utf-8")
    found = check(folder)
    assert len(found) == len(before) + 1
    for where in before:
        assert any(one.where.startswith(f"report.html {where}") for one in found)


@pytest.fixture(scope="module")
def with_levels(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("run"), panel(90)
    level = 5.0 * (table["e"] == "a")
    table = table.assign(x1=level, y=table["y"] + level)
    run(table, Ridge(), bf.CPCV(4, 2), weight="uniqueness", checks=["walk_forward"], out=folder)
    assert check(folder) == []
    return folder


@pytest.mark.parametrize(
    ("file", "column", "where"),
    [
        ("baseline_entity_mean_predictions", "prediction", "baseline.lead"),
        ("baseline_last_value_predictions", "weight", r"baselines.\d.score"),
        (
            "walk_forward_winner_baseline_entity_mean_predictions",
            "prediction",
            "walk_forward.parquet baseline",
        ),
        ("chronology", "baseline", "chronology.parquet baseline"),
        ("skill", "skill", "skill.parquet skill"),
    ],
)
def test_one_changed_cell_of_a_baseline_is_caught(with_levels, tmp_path, file, column, where):
    folder = shutil.copytree(with_levels, tmp_path / "run")
    table = pd.read_parquet(folder / f"details/{file}.parquet")
    table.loc[0, column] += 1e-3
    table.to_parquet(folder / f"details/{file}.parquet")
    assert re.search(where, places(folder))


def test_the_command_fails_on_a_disagreement_and_never_imports_the_product(whole, folder):
    page = folder / "report.html"
    page.write_text(page.read_text("utf-8").replace("The best of 3", "The best of 4"), "utf-8")
    command = [sys.executable, "-X", "importtime", "-m", "checker", whole, folder]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 1
    assert f"{whole}: 0 disagreements\n{folder}: 1 disagreements" in done.stdout
    assert "checker.page" in done.stderr
    assert not re.search(r"\| +backfold", done.stderr)
