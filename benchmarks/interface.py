"""Times every command, check and public function, on a small table and on a very large one.

python -m benchmarks.interface [--rows 1000 1000000] [--parts commands checks functions]
"""

import argparse
import json
import shutil
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import backfold as bf
from backfold.study.spec import CHECKS
from benchmarks.timing import INTERFACES, print_head, print_row, time_python

ROLES = {"time": "time", "entity": "entity", "target": "y", "horizon": 5}
FEATURES = [f"x{number}" for number in range(10)]
GRID = {"alpha": [1, 100, 1e4]}
STUDY = {
    "data": {"path": "rows.parquet", "features": FEATURES, **ROLES},
    "models": {"ridge": {"steps": [{"class": "sklearn.linear_model.Ridge"}], "grid": GRID}},
}
PREPARE = """
def prepare(rows):
    return rows.assign(x0=rows.groupby("entity")["x0"].shift(fill_value=0))
"""
# Each needs the run before it.
COMMANDS = {
    "report": "out",
    "predict": "out rows.parquet --trust --out scored.parquet",
    "compare": "study.yaml",
    "history": "study.yaml",
    "prune": "study.yaml --to 0",
}
Times = Iterator[tuple[str, float]]


def make_table(rows: int) -> pd.DataFrame:
    entities = max(2, rows // 5000)
    table = bf.make_regression(rows // entities, entities=entities, horizon=5, features=len(FEATURES))
    return table.assign(close=100 * np.exp(0.001 * table.groupby("entity")["y"].cumsum()))


def _from_empty_store(interface: str, folder: Path, **keys: Any) -> float:
    shutil.rmtree(folder / ".backfold", ignore_errors=True)
    (folder / "study.yaml").write_text(json.dumps(STUDY | keys))
    return time_python(INTERFACES[interface], folder)


def commands(table: pd.DataFrame, folder: Path) -> Times:
    def command(words: str) -> float:
        return time_python(["-m", "backfold", *words.split()], folder)

    yield "`backfold --help`", command("--help")
    yield (
        "`backfold init`",
        command("init rows.parquet --target y --horizon 5 --label given --out first.yaml"),
    )
    (folder / "study.yaml").write_text(json.dumps(STUDY))
    yield "`backfold plan`", command("plan study.yaml")
    yield "`backfold plan --estimate`", command("plan study.yaml --estimate 2")
    # The first start of Prefect's server also makes its database, which the first column then includes.
    names = {"flow": "`backfold run --prefect`", "python": "`Study.run`", "cli": "`backfold run`"}
    for interface, name in names.items():
        yield name, _from_empty_store(interface, folder)
        yield f"{name}, again", time_python(INTERFACES[interface], folder)
    for name, words in COMMANDS.items():
        yield f"`backfold {name}`", command(f"{name} {words}")


def checks(table: pd.DataFrame, folder: Path) -> Times:
    (folder / "features.py").write_text(PREPARE)
    yield "`backfold run` with no check", _from_empty_store("cli", folder, checks=[])
    for check in CHECKS:
        data = STUDY["data"] | ({"prepare": "features.py:prepare"} if check == "causality" else {})
        yield f"with `{check}` alone", _from_empty_store("cli", folder, checks=[check], data=data)


def functions(table: pd.DataFrame, folder: Path) -> Times:
    """In this process, so without the imports."""
    X, y = table[FEATURES], table["y"]
    rows = {"time": table["time"], "entity": table["entity"], "horizon": 5}
    roles = {"time": "time", "entity": "entity", "horizon": 20}
    shape = {"steps": table["time"].nunique(), "entities": table["entity"].nunique(), "features": X.shape[1]}
    study = bf.Study(STUDY | {"folder": folder, "store": None})
    study.run(folder / "saved")
    calls: dict[str, Callable[[], object]] = {
        "backtest": partial(bf.backtest, table, Ridge(), grid=GRID, features=FEATURES, **ROLES),
        "Study.plan": study.plan,
        "Study.compare": study.compare,
        "Result.load": partial(bf.Result.load, folder / "saved"),
        "Result.plot": lambda: bf.Result.load(folder / "saved").plot("time"),
        "CPCV.split": lambda: list(bf.CPCV(**rows).split(X)),
        "Rolling.split": lambda: list(bf.Rolling("100D", "50D", **rows).split(X)),
        "out_of_fold_predict": lambda: bf.out_of_fold_predict(Ridge(), X, y, bf.CPCV(**rows)),
        "audit_splitter": partial(bf.audit_splitter, KFold(), X, **rows),
        "TemporalEnsemble.fit": partial(bf.TemporalEnsemble(Ridge()).fit, X, y),
        "forward_return": partial(bf.forward_return, table, "close", **roles),
        "forward_value": partial(bf.forward_value, table, "close", **roles),
        "direction": partial(bf.direction, table, "close", **roles),
        "event_within": partial(bf.event_within, table, "y", threshold=2, **roles),
        "triple_barrier": partial(
            bf.triple_barrier, table, "close", upper=3, lower=3, volatility=20, **roles
        ),
        "advise_embargo": partial(bf.advise_embargo, y, entity=table["entity"]),
        "advise_scheme": bf.advise_scheme,
        "choose_groups": partial(bf.choose_groups, 0.8, 9),
        "TrackRecord.from_returns": partial(bf.TrackRecord.from_returns, y, periods_per_year=252),
        "overfitting_probability": partial(
            bf.overfitting_probability, y.to_numpy().reshape(shape["steps"], -1)
        ),
        "make_regression": partial(bf.make_regression, **shape),
        "make_classification": partial(bf.make_classification, **shape),
    }
    for name, call in calls.items():
        yield f"`{name}`", timeit.timeit(call, number=1)


def main() -> None:
    parts = {part.__name__: part for part in (commands, checks, functions)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interface", description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000])
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    asked = parser.parse_args()
    print_head(["seconds", *(f"{rows:,} x {len(FEATURES)}" for rows in asked.rows)])
    with tempfile.TemporaryDirectory() as root:
        inputs = [(make_table(rows), Path(root, str(rows))) for rows in asked.rows]
        for table, folder in inputs:
            folder.mkdir()
            table.to_parquet(folder / "rows.parquet")
        for part in asked.parts:
            for times in zip(*(parts[part](*one) for one in inputs), strict=True):
                print_row([times[0][0], *(f"{seconds:.2f}" for _, seconds in times)])


if __name__ == "__main__":
    main()
