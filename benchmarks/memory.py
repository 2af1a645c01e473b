"""Peak memory of the whole default command on large tables, beside its bound and what `plan` foretold.

    python -m benchmarks.memory [--share 0.25] [CASE ...]

`sparse` encodes its 5,000 levels itself, and `text` leaves them to the default dense encoder.
The bound is 500 MB plus three times the table's size in pandas. It fails if a case passes its bound.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow import csv

ALLOWANCE, TABLES = 500e6, 3
_RIDGES = {
    "steps": [{"class": "sklearn.linear_model.Ridge"}],
    "grid": {"alpha": np.logspace(-2, 6, 20).tolist()},
}
_LOGISTIC = {
    "steps": [{"class": "sklearn.linear_model.LogisticRegression"}],
    "grid": {"C": [1e-5, 1.0]},
}
_SPARSE = {
    "steps": [
        {"class": "sklearn.preprocessing.OneHotEncoder", "params": {"handle_unknown": "ignore"}},
        {"class": "sklearn.linear_model.Ridge"},
    ],
    "grid": {"ridge__alpha": [1e3, 1e4]},
}
_PREPARE = "def features(table):\n    return table.assign(x0=table['close'].pct_change().fillna(0))\n"


def numbers(rows: int, features: int = 6) -> pd.DataFrame:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, features))).add_prefix("x")
    time = pd.date_range("2010-01-01", periods=rows, freq="min")
    return frame.assign(time=time, y=0.1 * frame["x1"] + random.normal(size=rows))


def wide(rows: int) -> pd.DataFrame:
    return numbers(rows, 2000)


def classes(rows: int) -> pd.DataFrame:
    return numbers(rows).assign(y=lambda frame: (frame["y"] > 0).astype(int))


def prices(rows: int) -> pd.DataFrame:
    frame = numbers(rows)
    return frame.assign(close=100 * np.exp(1e-4 * frame.pop("y").cumsum()))


def categories(rows: int) -> pd.DataFrame:
    random, names = np.random.default_rng(1), pd.Index([f"level {level}" for level in range(5000)])
    return numbers(rows, 3).assign(**{f"c{at}": names.take(random.zipf(1.3, rows) % 5000) for at in range(3)})


def ticks(rows: int) -> pd.DataFrame:
    gaps = 1 + np.random.default_rng(1).exponential(5e7, rows).astype(np.int64)
    return numbers(rows).assign(time=np.datetime64("2024-01-02", "ns") + gaps.cumsum())


def panel(rows: int, assets: int = 400) -> pd.DataFrame:
    days = rows // assets
    frame = numbers(days * assets)
    moves = 0.01 * frame.pop("y").to_numpy().reshape(days, assets)
    return frame.assign(
        time=pd.bdate_range("2010-01-01", periods=days).repeat(assets),
        asset=np.tile([f"A{number}" for number in range(assets)], days),
        close=100 * np.exp(moves.cumsum(axis=0) - moves).ravel(),
    )


@dataclass(frozen=True)
class Case:
    make: Callable[[int], pd.DataFrame]
    rows: int
    data: dict[str, Any] = field(default_factory=dict)
    study: dict[str, Any] = field(default_factory=dict)
    groups: int = 6
    file: str = "table.parquet"


_RETURN = {"label": {"kind": "forward_return", "column": "close"}}
_TRADED = {"trading": {"price": "close", "cost_bps": 1}, "metrics": ["net_sharpe", "rank_ic"]}
CASES = {
    "long": Case(numbers, 4_000_000),
    "long-classes": Case(classes, 2_000_000, study={"models": {"logistic": _LOGISTIC}}, groups=10),
    "long-csv-prepared": Case(prices, 2_000_000, {"prepare": "own:features", **_RETURN}, file="table.csv"),
    "wide": Case(wide, 20_000),
    "sparse": Case(categories, 300_000, {"features": ["c0", "c1", "c2"]}, {"models": {"ridge": _SPARSE}}),
    "text": Case(categories, 100_000),
    "ticks": Case(ticks, 3_000_000, {"horizon": "5s"}, groups=10),
    "panel": Case(panel, 1_000_000, {"entity": "asset", **_RETURN}, _TRADED),
}


def write_case(name: str, share: float, folder: Path) -> tuple[tuple[int, int], int]:
    """The table's shape, and its bytes in pandas."""
    case = CASES[name]
    frame = case.make(int(case.rows * share))
    if case.file.endswith(".csv"):
        csv.write_csv(pa.Table.from_pandas(frame), folder / case.file)
    else:
        frame.to_parquet(folder / case.file)
    study = {
        "data": {"path": case.file, "time": "time", "target": "y", "horizon": 5, **case.data},
        "split": {"scheme": "cpcv", "groups": case.groups, "test_groups": 2},
        "models": {"ridge": _RIDGES},
        **case.study,
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    (folder / "own.py").write_text(_PREPARE)
    return frame.shape, int(frame.memory_usage(deep=True).sum())


def foretold(folder: Path) -> int:
    import backfold

    return backfold.Study(folder / "study.yaml").plan().summary["peak_bytes"]


def measure(folder: Path) -> tuple[int, float]:
    """The largest process's peak, and the seconds. The system keeps the driver's; workers are sampled."""
    command = [sys.executable, "-m", "backfold", "run", "study.yaml", "--out", "out"]
    began, peak = time.perf_counter(), 0
    with (folder / "log").open("w") as log:
        driver = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
    while not (ended := os.wait4(driver.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            peak = max([peak, *(child.memory_info().rss for child in driver.children(recursive=True))])
        time.sleep(0.05)
    if ended[1]:
        raise SystemExit((folder / "log").read_text())
    return max(
        peak, ended[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    ), time.perf_counter() - began


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, because a child starts with its parent's peak."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--share", type=float, default=1, help="of each case's rows")
    options, over = parser.parse_args(), []
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"There is no case {min(unknown)}.")
    print("| case | rows x columns | table, MB | peak, MB | bound, MB | `plan`, MB | seconds |")
    print("|---|" + "---:|" * 6)
    for name in options.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            (rows, columns), size = apart(write_case, name, options.share, Path(folder))
            planned = apart(foretold, Path(folder))
            peak, seconds = measure(Path(folder))
        bound = ALLOWANCE + TABLES * size
        over += [name] * (peak > bound)
        sizes = " | ".join(f"{one / 1e6:,.0f}" for one in (size, peak, bound, planned))
        print(f"| {name} | {rows:,} x {columns:,} | {sizes} | {seconds:.1f} |", flush=True)
    if over:
        raise SystemExit(f"Over the bound: {', '.join(over)}.")


if __name__ == "__main__":
    main()
