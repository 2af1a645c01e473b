"""What model.pkl may hold, and whose file may be reused."""

import base64
import hashlib
import json
import os
import pickle
import subprocess
import sys
import tempfile

import cloudpickle
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.run import deploying, model_file
from tables import panel, run

TOKEN, OTHER, PASSWORD = "t0ken-of-the-vendor", "0ther-variable-value", "l1teral-and-unused"
SECRETS = [TOKEN.encode(), base64.b64encode(TOKEN.encode()), OTHER.encode(), PASSWORD.encode()]
CONFIG = f"""
import os, threading
LOGIN = {PASSWORD!r}
VENDOR = os.environ["VENDOR"]
LOCK = threading.Lock()

def scale():
    with LOCK:
        return 2
"""
FEATURES = """
import base64, os, types
from os import environ
from sklearn.linear_model import Ridge
import config
from config import VENDOR as SAME

TOKEN = os.environ["VENDOR"]
HEADERS = {"basic": base64.b64encode(TOKEN.encode())}
CLIENT = types.SimpleNamespace(url=f"https://host/{TOKEN}")
MODE = environ.get("MODE", "sum")
with open("work.log", "a") as log:
    WEIGHT = log.write("work")

def prepare(table, given=TOKEN):
    assert TOKEN == SAME == given == config.VENDOR == environ["VENDOR"] and TOKEN in CLIENT.url
    assert base64.b64decode(HEADERS["basic"]).decode() == TOKEN and MODE
    return table.assign(x0=table["x0"] * config.scale() + WEIGHT)

class Own(Ridge):
    vendor = os.getenv("VENDOR")

    def predict(self, X):
        import config
        assert self.vendor == TOKEN == environ["VENDOR"]
        return super().predict(X) * config.scale()
"""
RUN = """
import backfold as bf
result = bf.backtest("rows.parquet", Own(), time="t", target="y", horizon=1, features=["x0"], checks=[],
                     prepare=prepare, out="out", workers=0)
"""
PREDICT = "import backfold as bf, sys; bf.Result.load(sys.argv[1]).predict(sys.argv[2], True).to_parquet('p')"
CELL = """
import linecache, sys
for number, cell in enumerate(sys.argv[1:]):
    linecache.cache[f"<cell {number}>"] = len(cell), None, cell.splitlines(True), f"<cell {number}>"
    exec(compile(cell, f"<cell {number}>", "exec"))
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("VENDOR", TOKEN)
    monkeypatch.setenv("OTHER", OTHER)
    panel(entities="a").to_parquet("rows.parquet")
    (folder / "config.py").write_text(CONFIG)
    (folder / "features.py").write_text(FEATURES)
    (folder / "study.yaml").write_text(
        "data: {path: rows.parquet, time: t, target: y, horizon: 1, features: [x0],"
        " prepare: features.prepare}\nmodels: {m: {steps: [{class: features.Own}]}}\nchecks: []"
    )
    return folder


def python(*args, **options):
    subprocess.run([sys.executable, "-B", *map(str, args)], check=True, **options)


def leaks(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and file.suffix != ".py"]
    return [file.name for file in files if any(secret in file.read_bytes() for secret in SECRETS)]


@pytest.mark.parametrize("origin", ["study", "script", "notebook"])
def test_the_model_holds_no_secret_and_predicts_without_the_users_files(tmp_path, project, origin):
    if origin == "study":
        bf.Study("study.yaml").run("out", workers=1)
    elif origin == "script":
        (project / "script.py").write_text(FEATURES + RUN)
        python("script.py")
    else:
        python("-c", CELL, FEATURES, RUN)
    assert not leaks(project)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    for file in project.glob("*.py"):
        file.unlink()
    renewed = os.environ | {"VENDOR": "a-renewed-t0ken"}
    python("-c", PREDICT, project / "out", project / "rows.parquet", cwd=elsewhere, env=renewed)
    rows = panel(entities="a")
    right = 2 * Ridge().fit(inputs := rows[["x0"]] * 2 + 4, rows["y"]).predict(inputs)
    assert pd.read_parquet(elsewhere / "p")["prediction"].to_numpy() == pytest.approx(right)
    assert not (elsewhere / "work.log").exists()


def test_a_missing_variable_and_a_changed_setting_are_named(project, monkeypatch):
    result = bf.Study("study.yaml").run("out", workers=0)
    monkeypatch.setenv("MODE", "mean")
    with pytest.raises(bf.InputError, match=r"MODE.*differs"):
        result.model()
    monkeypatch.delenv("MODE")
    monkeypatch.delenv("VENDOR")
    with pytest.raises(bf.InputError, match=r"VENDOR.*fails"):
        result.model()


@pytest.mark.parametrize("source", ["none", "edited"])
def test_without_the_source_that_ran_no_model_is_saved(project, source):
    edit = "open('features.py', 'w').write('TOKEN = 1')"
    start = FEATURES if source == "none" else f"from features import Own, prepare; {edit}"
    # From Python 3.13, the source of `-c` is kept.
    python("-", input=start + RUN, text=True)
    summary = json.loads((project / "out/summary.json").read_text())
    assert "model" not in summary
    assert "inside the function that uses it" in " ".join(summary["notes"])
    assert not leaks(project)


@pytest.mark.parametrize(("name", "value"), [("VENDOR", TOKEN), ("VENDOR_TOKEN", "only-plain-words")])
def test_a_secret_given_as_a_parameter_is_not_saved(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(bf.BackfoldError, match=f"variable {name}"):
        model_file.dump_model(Ridge(solver=f"Bearer {value}"))


def test_local_workers_get_no_secret_on_disk(tmp_path, project, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    found = []

    def look(model):
        found.append((len(list(scratch.rglob("head"))), leaks(scratch)))
        return b""

    monkeypatch.setattr(deploying, "dump_model", look)
    make = tempfile.mkdtemp
    monkeypatch.setattr(
        tempfile,
        "mkdtemp",
        lambda *args, **keys: make(dir=scratch) if keys.get("prefix") == "backfold-" else make(*args, **keys),
    )
    bf.Study("study.yaml").run("out", workers=1)
    assert found == [(1, [])]


def test_a_bare_pickle_loads_and_a_newer_format_is_refused(tmp_path, monkeypatch):
    result = run(panel(), Ridge(), out=tmp_path, prepare=lambda table: table.assign(x0=-table["x0"]))

    def load(content):
        card = {"sha256": hashlib.sha256(content).hexdigest()}
        return model_file.load_model(result.summary | {"model": card}, content)

    assert load(cloudpickle.dumps(result.model())).predict(panel()).equals(result.predict(panel()))
    monkeypatch.setattr(model_file, "FORMAT", model_file.FORMAT + 1)
    with pytest.raises(bf.InputError, match="newer backfold"):
        load(model_file.dump_model(None))


def test_only_the_users_own_model_is_reused(tmp_path, monkeypatch):
    dumps = []
    monkeypatch.setattr(
        deploying, "dump_model", lambda model: dumps.append(0) or model_file.dump_model(model)
    )

    def go(user, out):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / user))
        run(panel(), Ridge(), store=tmp_path / "store", out=tmp_path / out)
        return (tmp_path / out / "model.pkl").read_bytes()

    assert go("ann", "first") == go("ann", "second")
    assert len(dumps) == 1
    assert go("bob", "third") != go("ann", "fourth")
    assert len(dumps) == 2


def test_a_replaced_model_is_neither_loaded_nor_copied(tmp_path):
    result = run(panel(), Ridge(), out=tmp_path / "out")
    (tmp_path / "out/model.pkl").write_bytes(pickle.dumps("another"))
    with pytest.raises(bf.InputError, match="not the file"):
        result.model()
    result.save(tmp_path / "copy")
    assert not (tmp_path / "copy/model.pkl").exists()
