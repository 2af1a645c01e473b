"""The size of a large run's report, and the time to write it and to open it.

    python benchmarks/report.py [--rows 1000000] [--candidates 1000] [--out DIR]

A small trading study is run under CPCV(20, 2), which has 190 splits and 19 paths. Its tables are then
replaced by seeded ones of the full size, so nothing large is fitted. Every row is its own time step,
which gives the longest curves. Opening needs Chromium on the PATH.
"""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from sklearn.linear_model import Ridge

import backfold
from backfold.data.synthetic import make_regression
from backfold.store.run_folder import SavedRun

SMALL_ROWS, REPEATS = 4000, 3


def small_run(rows: int) -> SavedRun:
    frame = make_regression(SMALL_ROWS, features=20, freq=f"{max(1, rows // SMALL_ROWS)}min")
    frame["price"] = 100 * np.cumprod(1 + 0.001 * frame["y"].shift(fill_value=0))
    return backfold.backtest(
        frame,
        Ridge(),
        backfold.CPCV(20, 2, embargo=5),
        time="time",
        target="y",
        horizon=1,
        grid={"alpha": [1, 1000]},
        metrics=["r2", "neg_mean_absolute_error"],
        trading={"price": "price", "lag": 0, "cost_bps": 1},
        checks=["shuffled", "walk_forward", "importance"],
        workers=0,
    )


def enlarged(run: SavedRun, rows: int, candidates: int) -> SavedRun:
    random, splits, paths = np.random.default_rng(0), run.summary["splits"], run.summary["paths"]
    grid = pd.DataFrame(
        {
            "alpha": 10 ** random.uniform(-3, 3, candidates),
            "depth": random.integers(2, 12, candidates),
            "loss": random.choice(["squared", "huber", "absolute"], candidates),
        }
    )
    metrics = list(run.summary["winner"]["split_means"])
    scores = random.normal(0.1 - 0.005 * np.log10(grid["alpha"]) ** 2, 0.03, (splits, candidates)).T
    ranks = pd.Series(scores.mean(axis=1)).rank(ascending=False).astype("Int64")
    ranking = {
        "candidate": range(candidates),
        "model": "model",
        "params": [json.dumps(point) for point in grid.to_dict("records")],
        "mean": scores.mean(axis=1),
        "spread": scores.std(axis=1),
        "rank": ranks,
        "failed": 0,
        "tied": (ranks <= candidates // 10).astype(bool),
    }
    cells = pd.MultiIndex.from_product(
        [range(candidates), range(splits), metrics], names=["candidate", "split", "metric"]
    )
    gross = (random.normal(2e-6, 5e-4, rows) + random.normal(0, 2e-4, (paths, rows))).ravel()
    turnover = np.tile(random.uniform(0, 0.02, rows), paths)
    returns = {
        "time": np.tile(pd.date_range("2000-01-03", periods=rows, freq="min"), paths),
        "path": np.repeat(np.arange(paths), rows),
        "gross": gross,
        "net": gross - 1e-4 * turnover,
        "turnover": turnover,
        "exposure": 1.0,
        "net_exposure": np.tile(random.uniform(-1, 1, rows), paths),
        "market": np.tile(random.normal(0, 5e-4, rows), paths),
    }
    tables = {name: table for name, table in run.tables.items() if name != "predictions"} | {
        "candidates": pd.DataFrame(ranking),
        "scores": cells.to_frame(index=False).assign(value=np.repeat(scores.ravel(), len(metrics))),
        "returns": pd.DataFrame(returns, copy=False),
    }
    sizes = {"rows": rows, "candidates": candidates, "selected": int(ranks.idxmin())}
    return SavedRun(run.summary | sizes | {"data": run.summary["data"] | {"labelled": rows}}, tables)


def write(run: SavedRun, file: Path) -> tuple[float, float]:
    """Wall and CPU seconds, with the imports that a run pays for."""
    wall, cpu = time.perf_counter(), time.process_time()
    from backfold.report.page import render_page

    file.write_text(render_page(run), "utf-8")
    return time.perf_counter() - wall, time.process_time() - cpu


def open_in_chromium(file: Path) -> list[float]:
    """Median seconds to the first screen and to the last chart, and the CPU seconds of the page's thread."""
    timings = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for _ in range(REPEATS):
            page = browser.new_page()
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable")
            page.goto(file.absolute().as_uri(), wait_until="commit")
            drawn = page.locator("html[data-drawn]").get_attribute("data-drawn")
            painted = page.evaluate("performance.getEntriesByName('first-contentful-paint')[0].startTime")
            metrics = {one["name"]: one["value"] for one in session.send("Performance.getMetrics")["metrics"]}
            timings.append((painted / 1000, int(drawn) / 1000, metrics["ThreadTime"]))
            page.close()
    return [statistics.median(column) for column in zip(*timings, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--candidates", type=int, default=1000)
    parser.add_argument("--out", type=Path, help="keep report.html in this folder")
    options = parser.parse_args()
    run = enlarged(small_run(options.rows), options.rows, options.candidates)
    print(f"{options.rows:,} rows, {options.candidates:,} candidates, {run.summary['splits']} splits")
    with tempfile.TemporaryDirectory() as scratch:
        file = (options.out or Path(scratch)) / "report.html"
        file.parent.mkdir(parents=True, exist_ok=True)
        wall, cpu = write(run, file)
        print(f"size     {file.stat().st_size / 1e6:.2f} MB (target: under 8)")
        print(f"written  {wall:.2f} s (target: under 5); CPU {cpu:.2f} s")
        painted, drawn, busy = open_in_chromium(file)
        print(f"opened   {drawn:.2f} s to the last chart (target: under 3); CPU {busy:.2f} s")
        print(f"         {painted:.2f} s to the first screen")


if __name__ == "__main__":
    main()
