"""Times each command, and each public function that no other benchmark does, on a small and a large table.

python -m benchmarks.interface
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import backfold as bf

STUDY = """
data: {path: rows.parquet, time: time, entity: entity, target: y, horizon: 5}
models:
  ridge: {steps: [{class: sklearn.linear_model.Ridge}], grid: {alpha: [1, 100, 1e4]}}
"""
COMMANDS = {
    "init": "init rows.parquet --horizon 5 --out first.yaml",
    "plan": "plan study.yaml",
    "run": "run study.yaml --out run",
    "run, again": "run study.yaml --out run",
    "report": "report run",
    "predict": "predict run rows.parquet --trust --out scored.parquet",
    "compare": "compare study.yaml",
    "history": "history study.yaml",
    "prune": "prune study.yaml --to 0",
}


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def measure(steps, entities, folder):
    shape = {"steps": steps, "entities": entities, "horizon": 5, "features": 10}
    table = bf.make_regression(**shape)
    table.to_parquet(folder / "rows.parquet")
    (folder / "study.yaml").write_text(STUDY)
    times = {}
    for name, words in COMMANDS.items():
        command = [sys.executable, "-m", "backfold", *words.split()]
        times[f"backfold {name}"] = seconds(
            lambda command=command: subprocess.run(command, cwd=folder, check=True, capture_output=True)
        )
    X, y, rows = table.filter(like="x"), table["y"], {"time": table["time"], "entity": table["entity"]}
    roles = {"time": "time", "entity": "entity", "target": "y", "horizon": 5}
    returns = np.random.default_rng(0).normal(size=(steps, entities))
    calls = {
        "backtest": lambda: bf.backtest(table, Ridge(), grid={"alpha": [1, 100, 1e4]}, **roles),
        "Result.load": lambda: bf.Result.load(folder / "run"),
        "Result.plot": lambda: bf.Result.load(folder / "run").plot("time"),
        "CPCV.split": lambda: list(bf.CPCV(horizon=5, **rows).split(X)),
        "Rolling.split": lambda: list(bf.Rolling("100D", "50D", horizon=5, **rows).split(X)),
        "out_of_fold_predict": lambda: bf.out_of_fold_predict(Ridge(), X, y, bf.CPCV(horizon=5, **rows)),
        "audit_splitter": lambda: bf.audit_splitter(KFold(), X, horizon=5, **rows),
        "TemporalEnsemble.fit": lambda: bf.TemporalEnsemble(Ridge()).fit(X, y),
        "advise_embargo": lambda: bf.advise_embargo(y, entity=table["entity"]),
        "advise_scheme, choose_groups": lambda: (bf.advise_scheme(), bf.choose_groups(0.8, 9)),
        "TrackRecord.from_returns": lambda: bf.TrackRecord.from_returns(y, periods_per_year=252),
        "overfitting_probability": lambda: bf.overfitting_probability(returns),
        "make_regression": lambda: bf.make_regression(**shape),
        "make_classification": lambda: bf.make_classification(**shape),
    }
    return times | {name: seconds(call) for name, call in calls.items()}


def main():
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        few, many = measure(500, 2, Path(small)), measure(5000, 200, Path(large))
    print("| seconds | 1,000 x 10 | 1,000,000 x 10 |\n|---|---:|---:|")
    for name in few:
        print(f"| `{name}` | {few[name]:.2f} | {many[name]:.2f} |")


if __name__ == "__main__":
    main()
