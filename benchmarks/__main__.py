"""Times the sweep against its peers on the same splits, checks that the scores agree, and prints ratios."""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.timing import (
    INTERFACES,
    Timing,
    print_table,
    time_backfold,
    time_peer,
    write_splits,
    write_study,
)
from benchmarks.workloads import SEARCHES, Workload, workloads

SIZES = ("small", "large")
# The `...CV` estimators scale once for all folds and start warm, so they solve a slightly different problem.
_PATH_AGREEMENT = 1e-2


@dataclass(frozen=True)
class Measured:
    workload: Workload
    fits: int
    peers: dict[str, Timing]
    ours: dict[str, Timing]

    @property
    def label(self) -> dict[str, str]:
        size = f"{self.workload.rows:,} x {self.workload.features}"
        return {"workload": self.workload.title, "rows x features": size, "fits": f"{self.fits:,}"}

    def ratios(self, part: str) -> dict[str, str]:
        seconds, name = min((getattr(timing, part), name) for name, timing in self.peers.items())
        row = self.label | {"fastest peer": f"{name}, {seconds:.2f} s"}
        for interface, timing in self.ours.items():
            row[interface] = f"{seconds / getattr(timing, part):.3g}x ({getattr(timing, part):.2f} s)"
        return row

    def gap(self, peer: str) -> float:
        return np.max(
            [np.abs(timing.scores - self.peers[peer].scores).max() for timing in self.ours.values()]
        )

    def agrees(self, peer: str) -> bool:
        is_path = peer.endswith("CV") and peer not in SEARCHES
        return bool(self.gap(peer) <= (_PATH_AGREEMENT if is_path else self.workload.agreement))


def measure(workload: Workload, interfaces: list[str], without: list[str]) -> Measured:
    def noted(name: str, timing: Timing) -> Timing:
        line = (
            f"{workload.title}, {workload.rows:,} rows, {name}: {timing.sweep:.2f} s of {timing.process:.2f}"
        )
        print(line, file=sys.stderr)
        return timing

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fits = write_splits(write_study(workload, folder))
        ours = {interface: noted(interface, time_backfold(interface, folder)) for interface in interfaces}
        chosen = [peer for peer in workload.peers if peer not in without] or workload.peers
        return Measured(workload, fits, {peer: noted(peer, time_peer(peer, folder)) for peer in chosen}, ours)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for option, choices in (("workloads", workloads("large")), ("sizes", SIZES), ("interfaces", INTERFACES)):
        parser.add_argument(f"--{option}", nargs="+", choices=list(choices), default=list(choices))
    parser.add_argument("--without", nargs="+", choices=SEARCHES, default=[], help="peers to leave out")
    asked = parser.parse_args()
    results = [
        measure(workloads(size)[name], asked.interfaces, asked.without)
        for name in asked.workloads
        for size in asked.sizes
    ]
    large = workloads("large").values()
    sweeps = [
        one.ratios("sweep") | {"target": f"{one.workload.target:.3g}x" if one.workload in large else ""}
        for one in results
    ]
    print_table("The sweep: the fastest peer's time over ours", sweeps)
    print_table("The whole process", [one.ratios("process") for one in results])
    peers = [
        one.label
        | {"peer": peer, "sweep": f"{timing.sweep:.2f} s", "process": f"{timing.process:.2f} s"}
        | {"greatest difference in a score": f"{one.gap(peer):.0e}" + " (too great)" * (not one.agrees(peer))}
        for one in results
        for peer, timing in one.peers.items()
    ]
    print_table("Every peer", peers)
    if not all(one.agrees(peer) for one in results for peer in one.peers):
        raise SystemExit("Some scores differ from a peer's.")


if __name__ == "__main__":
    main()
