"""Times whole processes, and prints Markdown tables."""

import compileall
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import psutil

_PREFECT_HOME = tempfile.TemporaryDirectory()
_RUN = ("-m", "backfold", "run", "study.yaml", "--out", "out")
INTERFACES = {
    "cli": _RUN,
    "python": ("-c", "import backfold; backfold.Study('study.yaml').run('out')"),
    "flow": (*_RUN, "--prefect"),
}


@cache
def _compile() -> None:
    """As pip does for every installed package. A checkout has no bytecode if Python may not write any."""
    for name in ("pipeline", "flows", "benchmarks"):
        compileall.compile_dir(Path(__file__).parents[1] / name, rx=re.compile("scaffold.examples"), quiet=1)


def time_python(arguments: Iterable[str], folder: Path) -> float:
    """The wall time of a new interpreter."""
    _compile()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment["PREFECT_HOME"] = _PREFECT_HOME.name
    command, began = [sys.executable, *arguments], time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return time.perf_counter() - began


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(names: list[str]) -> None:
    print_row(names)
    print_row(["---"] * len(names))


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    print(f"\n{title}\n")
    print_head(list(rows[0]))
    for row in rows:
        print_row(row.values())


def driver_seconds() -> float:
    """CPU time of this process and of its direct children, one of which holds the scheduler and nannies."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
