"""A folder of scheduled runs: their names, the latest, and the removal of old ones."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from backfold.errors import InputError, suggest
from backfold.store.run_folder import SUMMARY, read_run, remove_run

_RUN_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d{6}Z-\w{8}")
_LATEST = re.compile(r"latest(-skill)?(?:@(.+))?")


class ScheduledRun(NamedTuple):
    folder: Path
    summary: dict[str, Any]

    @property
    def has_skill(self) -> bool:
        return self.summary["verdict"] == "skill" and "model" in self.summary


def new_run_folder(runs: Path, unique: str) -> Path:
    return runs / f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}-{unique[-8:]}"


def scheduled_runs(runs: Path, name: str | None = None) -> Iterator[ScheduledRun]:
    """The whole runs of one study or of all, newest first."""
    begun = {}
    for folder in runs.glob("*Z-*"):
        with suppress(OSError):
            if _RUN_NAME.fullmatch(folder.name) and not folder.is_symlink():
                begun[folder] = folder.name.partition("Z")[0], (folder / SUMMARY).stat().st_mtime_ns
    for folder in sorted(begun, key=begun.__getitem__, reverse=True):
        with suppress(InputError, KeyError):
            if name in (None, (summary := read_run(folder, tables=False).summary)["name"]):
                yield ScheduledRun(folder, summary)


def resolved(folder: str | Path) -> Path:
    """The run that `latest` or `latest-skill` stands for, unless a folder has that name."""
    folder = Path(folder)
    if not (match := _LATEST.fullmatch(folder.name)) or folder.exists():
        return folder
    runs, name = list(scheduled_runs(folder.parent)), match[2]
    names = sorted({run.summary["name"] for run in runs})
    if not names:
        raise InputError(f"{folder.parent} holds no finished scheduled run, so there is no latest one.")
    if name is None and names[1:]:
        raise InputError(
            f"{folder.parent} holds runs of the studies {', '.join(names)}. "
            f"Name one, as in {folder}@{names[0]}."
        )
    if name is not None and name not in names:
        raise InputError(f"{folder.parent} holds no run of the study {name!r}. {suggest(name, names)}")
    for run in runs:
        if name in (None, run.summary["name"]) and (run.has_skill or not match[1]):
            return run.folder
    raise InputError(f"No run in {folder.parent} has both the verdict skill and a saved model.")


def prune_runs(runs: list[ScheduledRun], keep: int, needed: Collection[Path]) -> None:
    """`runs` are one study's, newest first. The latest one with skill always stays."""
    in_use = next((run.folder for run in runs if run.has_skill), None)
    for run in runs[keep:]:
        if run.folder != in_use and run.folder not in needed:
            remove_run(run.folder)
