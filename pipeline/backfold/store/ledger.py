"""The ledger: every run that was begun, with the candidates that it tried and how it ended.

A run writes one small JSON file when it begins and one when it ends, so that runs never share a file.
"""

import json
import logging
from typing import Any

from backfold.store.place import Place

FORMAT = 1
_log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, store: Place) -> None:
        self._place = store / f"ledger/v{FORMAT}"

    def write(self, run: str, moment: str, facts: dict[str, Any]) -> None:
        """`moment` is `began` or `ended`."""
        self._place.write(f"{run}.{moment}.json", json.dumps({"format": FORMAT, **facts}).encode())

    def runs(self) -> list[dict[str, Any]]:
        """Oldest first, each with its `run` name. One that was abandoned has only what it began with."""
        runs: dict[str, dict[str, Any]] = {}
        for name in self._place.sizes():
            run, _, kind = name.partition(".")
            if kind == "began.json" or (kind == "ended.json" and run in runs):
                try:
                    runs[run] = {"run": run, **runs.get(run, {}), **json.loads(self._place.read(name))}
                except (OSError, ValueError, TypeError):
                    _log.warning("The ledger's entry %s is damaged, so it is not counted.", name)
        return list(runs.values())
