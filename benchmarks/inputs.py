"""Times reading and labelling on a small and a large table, and prints a Markdown table."""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from backfold.data.labels.functions import direction, event_within, forward_return, triple_barrier
from backfold.data.synthetic import make_regression
from backfold.data.timeline import Timeline
from backfold.data.weights import uniqueness
from backfold.io.reading import read_table
from backfold.io.times import parse_times
from backfold.study.reading import ReadOptions
from backfold.study.spans import Span

ENTITIES = 10


def jobs(rows: int, folder: Path) -> dict[str, Callable[[], object]]:
    frame = make_regression(rows // ENTITIES, features=3, entities=ENTITIES, freq="min")
    frame["close"] = 100 * np.exp(0.001 * frame.groupby("entity")["y"].cumsum())
    csv.write_csv(pa.Table.from_pandas(frame), folder / "table.csv")
    frame.to_parquet(folder / "table.parquet")
    written = frame["time"].astype(str).str.replace(r"(\d+)-(\d+)-(\d+)", r"\3/\2/\1", regex=True)
    line = Timeline.of(frame["time"], frame["entity"]).with_horizon(Span(20))
    roles = {"time": "time", "entity": "entity", "horizon": 20}
    barrier = partial(triple_barrier, frame, "close", upper=3, lower=3, volatility=20, **roles)
    return {
        "read CSV, 7 columns": partial(read_table, str(folder / "table.csv"), ReadOptions()),
        "`pandas.read_csv`, with dates": partial(pd.read_csv, folder / "table.csv", parse_dates=["time"]),
        "read Parquet": partial(read_table, str(folder / "table.parquet"), ReadOptions()),
        "parse day-first times": partial(parse_times, written, ReadOptions(date_format="%d/%m/%Y")),
        "forward return": partial(forward_return, frame, "close", **roles),
        "direction": partial(direction, frame, "close", **roles),
        "event": partial(event_within, frame, "y", threshold=2, **roles),
        "triple barrier, 20 steps": barrier,
        "triple barrier, 2,000 steps": partial(barrier, horizon=2000),
        "uniqueness": partial(uniqueness, line),
    }


def seconds(job: Callable[[], object]) -> float:
    return min(timeit.repeat(job, number=1, repeat=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 5_000_000])
    sizes = parser.parse_args().rows
    timings = []
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            timings.append({name: seconds(job) for name, job in jobs(rows, Path(folder)).items()})
    print("| seconds | " + " | ".join(f"{rows:,} rows" for rows in sizes) + " |")
    print("|---|" + "---:|" * len(sizes))
    for name in timings[0]:
        print(f"| {name} | " + " | ".join(f"{timing[name]:.3f}" for timing in timings) + " |")


if __name__ == "__main__":
    main()
