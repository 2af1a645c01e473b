"""A run's folder, and the model in it."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import backfold as bf
from backfold.report.spreadsheet import as_csv
from tables import panel, run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_files_hold_what_is_promised_and_load_again(tmp_path):
    keys = {"trading": {"price": "price", "hold": 1}, "checks": ["nested"], "grid": {"alpha": [1, 10]}}
    result = run(panel(), Ridge(), out=tmp_path, **keys)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [summary[key] for key in ("format", "rows", "splits", "paths", "candidates")] == [
        1,
        len(panel()),
        15,
        5,
        2,
    ]
    assert summary["fits"] == {"requested": 30, "reused": 0, "failed": 0}
    assert summary["headline"]["low"] < summary["headline"]["value"] < summary["headline"]["high"]
    for name, columns in {
        "candidates": "candidate model params",
        "scores": "candidate split metric value",
        "predictions": "row time path split target prediction",
        "returns": "time path gross cost net",
        "nested": "split candidate inner_score score",
    }.items():
        assert set(columns.split()) <= set(pd.read_parquet(tmp_path / f"{name}.parquet"))
    loaded = bf.Result.load(tmp_path)
    assert loaded.summary == result.summary
    pd.testing.assert_frame_equal(loaded.predictions, result.predictions)


def test_a_new_run_replaces_the_old_one_and_nothing_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    run(panel(), Ridge(), out=tmp_path, checks=["nested"])
    run(panel(), Ridge(), out=tmp_path)
    assert not (tmp_path / "nested.parquet").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["report.html", "summary.json", "returns.parquet"])
def test_someone_elses_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(bf.InputError, match="no backfold run wrote it"):
        run(panel(), Ridge(), out=tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_a_failed_write_leaves_the_earlier_run_whole(tmp_path):
    result = run(panel(), Ridge(), out=tmp_path)
    before = contents(tmp_path)
    unwritable = bf.Result(result.summary, {**result.tables, "odd": pd.DataFrame({"a": [object()]})})
    with pytest.raises(ValueError, match="convert"):
        unwritable.save(tmp_path)
    assert contents(tmp_path) == before


def test_the_model_is_refitted_on_all_labelled_rows_and_scores_the_unlabelled(tmp_path):
    def prepare(rows):
        return rows.assign(x1=rows["x1"] * 2)

    table = panel(entities="a")
    table.loc[117:, "y"] = np.nan
    run(table, Ridge(), grid={"alpha": [1e6, 3]}, prepare=prepare, out=tmp_path)
    known, loaded = prepare(table).dropna(), bf.Result.load(tmp_path)
    with pytest.raises(bf.InputError, match="--trust"):
        loaded.predict(table)
    scored = loaded.predict(table.drop(columns="y")[::-1], trust=True)
    expected = Ridge(3).fit(known[["x0", "x1"]], known["y"]).predict(prepare(table)[["x0", "x1"]])
    assert scored["prediction"].to_numpy() == pytest.approx(expected)
    assert scored["after_cutoff"].sum() == 1
    assert loaded.summary["model"]["label_cutoff"] == str(table["t"][118].date())
    assert loaded.summary["model"]["verdict"] == "skill"


def test_a_table_that_does_not_match_is_refused(tmp_path):
    table = panel().assign(kind="a")
    result = run(table, LogisticRegression(), target="three", features=["x0", "kind"], out=tmp_path)
    assert set(result.predict(table.assign(kind="new"))["prediction"]) <= {"down", "flat", "up"}
    for wrong, message in [
        (table.drop(columns="x0"), "x0"),
        (table.assign(x0="high"), "as numbers"),
        (table.assign(x0=np.nan), "NaN"),
    ]:
        with pytest.raises(bf.InputError, match=message):
            result.predict(wrong)
    (tmp_path / "model.pkl").write_bytes(b"other")
    with pytest.raises(bf.InputError, match="not the file that this run wrote"):
        result.predict(table)


def test_names_stay_text_in_a_spreadsheet():
    assert as_csv(pd.DataFrame({"entity": ["=A1", "b"], "value": [-1, 2]})).split() == [
        "entity,value",
        "'=A1,-1",
        "b,2",
    ]


def test_the_model_learns_from_the_sealed_rows_only_once_they_are_opened(tmp_path):
    table, cv = panel(entities="a"), bf.CPCV(sealed=20)
    shut, opened = (run(table, Ridge(), cv, out=tmp_path, open_sealed=asked) for asked in (False, True))
    assert (shut.summary["model"]["rows"], opened.summary["model"]["rows"]) == (98, 120)
