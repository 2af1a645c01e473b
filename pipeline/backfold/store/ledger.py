"""The ledger: every run that was begun, with the candidates that it tried and how it ended.

A run writes one small JSON file when it begins and one when it ends, so that runs never share a file.
A list of candidates is named by its content, so a year of nightly runs stores and reads it once.
"""

import json
import logging
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel

from backfold.store.digest import digest
from backfold.store.records import Began, Ended, Tried
from backfold.store.storage_path import StoragePath

FORMAT = 1
_RECORDS: dict[str, type[BaseModel]] = {"began": Began, "ended": Ended, "tried": Tried}
_log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, store: StoragePath) -> None:
        self._folder = store / f"ledger/v{FORMAT}"

    def write(self, run: str, moment: Literal["began", "ended"], record: Mapping[str, Any]) -> None:
        self._folder.write(f"runs/{run}.{moment}.json", _encode(record))

    def write_candidates(self, candidates: Mapping[str, tuple[str, str]]) -> str:
        """Takes each candidate's model and parameters by its key, and returns the list's name."""
        models, params = zip(*candidates.values(), strict=True)
        content = _encode({"keys": list(candidates), "models": models, "params": params})
        name = digest(content).hex()
        # Written again by every run that uses it, which mends a damaged copy.
        self._folder.write(f"candidates/{name}.tried.json", content)
        return name

    def candidate_keys(self, lists: Iterable[str]) -> set[str]:
        found = self._read([f"candidates/{name}.tried.json" for name in set(lists)])
        return {key for record in found.values() for key in record["keys"]}

    def runs(self) -> list[dict[str, Any]]:
        """Oldest first, each with its `run` name. One with no readable ending has only its beginning."""
        files = (self._folder / "runs").sizes()
        names = [f"runs/{name}" for name in files if name.endswith((".began.json", ".ended.json"))]
        runs: dict[str, dict[str, Any]] = {}
        for name, record in self._read(names).items():
            run, moment, _ = name.removeprefix("runs/").rsplit(".", 2)
            if moment == "began":
                runs[run] = record | {"run": run, "status": "unfinished"}
            elif run in runs:
                runs[run] = record | runs[run] | {"status": record["status"]}
        return list(runs.values())

    def _read(self, names: list[str]) -> dict[str, dict[str, Any]]:
        found = {}
        for name, content in zip(names, self._folder.read_many(names), strict=True):
            try:
                record = json.loads(content)
                _RECORDS[name.split(".")[-2]].model_validate(record)
                found[name] = record
            except (ValueError, TypeError):
                _log.warning("The ledger's file %s cannot be read, so it is passed over.", name)
        return found


def _encode(record: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT, **record}).encode()
