"""Time and memory of planning CPCV(20,2), with uneven labels on a panel.

python -m benchmarks.planning
"""

import time
import tracemalloc

import numpy as np

from backfold.data.timeline import Clock, Timeline
from backfold.splits.cutting import cut
from backfold.study.scheme import Scheme


def main():
    print("| rows | splits | seconds | peak bytes per row |\n|---:|---:|---:|---:|")
    for rows in (1_000_000, 10_000_000):
        times = np.arange(rows) // 100
        ends = times + np.random.default_rng(0).integers(0, 20, rows)
        timeline = Timeline(times, ends, np.arange(rows // 100), Clock(times.dtype))
        tracemalloc.start()
        began = time.perf_counter()
        folds = cut(Scheme(groups=20, embargo=5), timeline)
        seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {rows:,} | {len(folds)} | {seconds:.2f} | {peak / rows:.0f} |")


if __name__ == "__main__":
    main()
