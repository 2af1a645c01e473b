"""Times whole commands against their peers' whole processes, and checks that the scores agree.

A ratio is the fastest peer's time over backfold's, so above 1 is faster. Each side runs once.
"""

import argparse
import json
import pickle
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backfold.checks.nested import Nested
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.splits.folds import Folds
from backfold.study.spec import StudySpec
from benchmarks.peers import SCORES, SPLITS
from benchmarks.timing import INTERFACES, print_head, print_row, time_python
from benchmarks.workloads import BY_R2, WORKLOADS, Workload

# These scale once for all folds and start warm, so they solve a slightly different problem.
_PATH_PEERS, _PATH_AGREEMENT = ("LogisticRegressionCV", "ElasticNetCV"), 1e-2


@dataclass(frozen=True)
class Timing:
    seconds: float
    scores: np.ndarray | None
    """(candidates, splits), with NaN where nothing was fitted. None if they are by another metric."""

    @property
    def fits(self) -> int:
        return int(np.isfinite(self.scores).sum())


def write_splits(study: dict[str, Any], folder: Path) -> None:
    planned = make_plan(load_inputs(StudySpec.checked(study | {"folder": folder})))

    def positions(rows: Any) -> np.ndarray | slice:
        index = planned.table.row[rows.index(planned.table.timeline)]
        # Thousands of rolling windows would otherwise take the peer long to read and to send.
        return slice(int(index[0]), int(index[-1]) + 1) if study["split"]["scheme"] == "rolling" else index

    def pairs(folds: Folds) -> list[tuple[Any, Any]]:
        return [(positions(one.train), positions(folds.test_rows(at))) for at, one in enumerate(folds.folds)]

    inner = Nested(planned).inner if "nested" in planned.study.checks else []
    (folder / SPLITS).write_bytes(pickle.dumps((pairs(planned.folds), list(map(pairs, inner)))))


def time_backfold(interface: str, study: dict[str, Any], folder: Path) -> Timing:
    """With an empty store."""
    for name in (".backfold", "out"):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "study.yaml").write_text(json.dumps(study))
    seconds = time_python(INTERFACES[interface], folder)
    if (nested := folder / "out/nested.parquet").exists():
        return Timing(seconds, pd.read_parquet(nested)["score"].to_numpy()[None])
    summary, table = _summary(folder), pd.read_parquet(folder / "out/scores.parquet")
    table = table[table["metric"] == summary["metric"]]
    scores = np.full((summary["candidates"], summary["splits"]), np.nan)
    scores[table["candidate"], table["split"]] = table["value"]
    return Timing(seconds, scores)


def time_peer(peer: str, study: dict[str, Any], folder: Path) -> Timing:
    if peer == BY_R2:
        plain = {key: value for key, value in study.items() if key not in ("metrics", "trading")}
        return Timing(time_backfold("cli", plain, folder).seconds, None)
    write_splits(study, folder)
    seconds = time_python(("-m", "benchmarks.peers", peer, str(folder)), Path(__file__).parents[1])
    return Timing(seconds, np.load(folder / SCORES))


def _summary(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "out/summary.json").read_text())


def difference(ours: Timing, peer: Timing, raced: bool) -> float:
    """The greatest in any score. Only a race may lack cells."""
    return (np.nanmax if raced else np.max)(np.abs(ours.scores - peer.scores))


def race_note(ours: Timing, peer: Timing, summary: dict[str, Any]) -> str:
    loss = np.nanmax(peer.scores.mean(axis=1)) - ours.scores[summary["selected"]].mean()
    half_width = (summary["headline"]["high"] - summary["headline"]["low"]) / 2
    return (
        f"{ours.fits:,} fits against {peer.fits:,}; the winner trails the peer's best by "
        f"{round(loss, 9):.2g}, where the headline's interval is ±{half_width:.2g}"
    )


def measure(workload: Workload, interfaces: list[str], folder: Path) -> bool:
    """Prints its row, and returns whether the scores agree."""
    workload.frame().to_parquet(folder / "data.parquet")
    study = workload.study()
    ours = [time_backfold(interface, study, folder) for interface in interfaces]
    summary, raced = _summary(folder), study.get("search") == "race"
    peers = {peer: time_peer(peer, study, folder) for peer in workload.peers}
    fastest, *slower = sorted(peers, key=lambda peer: peers[peer].seconds)
    differences = {
        name: np.max([difference(one, peer, raced) for one in ours])
        for name, peer in peers.items()
        if peer.scores is not None
    }
    agrees = all(
        found <= (_PATH_AGREEMENT if name in _PATH_PEERS else workload.agreement)
        for name, found in differences.items()
    )

    def ratio(peer: str, one: Timing) -> str:
        return f"{peers[peer].seconds / one.seconds:.3g}x"

    notes = [f"{ratio(peer, ours[0])} {peer} ({peers[peer].seconds:.1f} s)" for peer in slower]
    notes += [race_note(ours[0], peers[fastest], summary)] if raced else []
    print_row(
        [
            workload.title,
            f"{workload.rows:,} x {workload.features}",
            f"{fastest}, {peers[fastest].seconds:.1f} s",
            *(f"{ratio(fastest, one)} ({one.seconds:.1f} s)" for one in ours),
            ", ".join(f"{found:.0e}" for found in differences.values()) + " (too great)" * (not agrees),
            "; ".join(notes),
        ]
    )
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--interfaces", nargs="+", choices=list(INTERFACES), default=["cli"])
    parser.add_argument("--share", type=float, default=1, help="of the rows, such as 0.1 for a small size")
    asked, differing = parser.parse_args(), []
    print_head(["study", "rows x features", "fastest peer", *asked.interfaces, "scores differ by", "notes"])
    for name in asked.workloads:
        with tempfile.TemporaryDirectory() as folder:
            if not measure(WORKLOADS[name].shrunk(asked.share), asked.interfaces, Path(folder)):
                differing.append(name)
    if differing:
        raise SystemExit(f"Scores differ from a peer's in: {', '.join(differing)}.")


if __name__ == "__main__":
    main()
