"""The ledger: every run that was begun, with the candidates that it tried and how it ended.

A run writes one small JSON file when it begins and one when it ends, so that runs never share a file.
A list of candidates is named by its content, so a year of nightly runs stores and reads it once.
"""

import json
import logging
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from backfold.store.digest import digest
from backfold.store.place import Place

FORMAT = 1
_NEEDED = {
    "began": {"began", "name", "study", "marks", "tried", "candidates", "sealed", "flow", "sections"},
    "ended": {"status"},
    "tried": {"keys"},
}
_log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, store: Place) -> None:
        self._place = store / f"ledger/v{FORMAT}"

    def write(self, run: str, moment: Literal["began", "ended"], facts: Mapping[str, Any]) -> None:
        self._place.write(f"runs/{run}.{moment}.json", _encode(facts))

    def write_candidates(self, candidates: Mapping[str, tuple[str, str]]) -> str:
        """Takes each candidate's model and parameters by its key, and returns the list's name."""
        models, params = zip(*candidates.values(), strict=True)
        content = _encode({"keys": list(candidates), "models": models, "params": params})
        name = digest(content).hex()
        # Written again by every run that uses it, which mends a damaged copy.
        self._place.write(f"candidates/{name}.tried.json", content)
        return name

    def candidate_keys(self, lists: Iterable[str]) -> set[str]:
        found = self._read([f"candidates/{name}.tried.json" for name in set(lists)])
        return {key for facts in found.values() for key in facts["keys"]}

    def runs(self) -> list[dict[str, Any]]:
        """Oldest first, each with its `run` name. One that was abandoned has only what it began with."""
        names = [
            name for name in (self._place / "runs").sizes() if name.endswith((".began.json", ".ended.json"))
        ]
        runs: dict[str, dict[str, Any]] = {}
        for name, facts in self._read([f"runs/{name}" for name in names]).items():
            run, moment, _ = name.removeprefix("runs/").rsplit(".", 2)
            if moment == "began" or run in runs:
                runs[run] = {"run": run, "status": "unfinished"} | runs.get(run, {}) | facts
        return list(runs.values())

    def _read(self, names: list[str]) -> dict[str, dict[str, Any]]:
        found = {}
        for name, content in zip(names, self._place.read_many(names), strict=True):
            try:
                facts = json.loads(content)
            except (ValueError, TypeError):
                facts = None
            if isinstance(facts, dict) and _NEEDED[name.split(".")[-2]] <= facts.keys():
                found[name] = facts
            else:
                _log.warning("The ledger's file %s cannot be read, so it is not counted.", name)
        return found


def _encode(facts: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT, **facts}).encode()
