"""The ledger: every run that was begun, with the candidates that it tried and how it ended.

A run writes one small JSON file when it begins and one when it ends, so that runs never share a file.
A list of candidates is named by its content, so a year of nightly runs stores and reads it once.
"""

import json
import logging
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, Json, RootModel, model_validator

from backfold.store.digest import digest
from backfold.store.storage_path import StoragePath
from backfold.store.summary import Verdict

FORMAT = 1
_log = logging.getLogger(__name__)

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Effective = Annotated[float, Field(ge=1)]


class _Record(BaseModel, strict=True, allow_inf_nan=False, defer_build=True):
    """What a file must hold to be used. Keys that nothing reads back are not checked."""


class _Tried(_Record):
    keys: list[Digest]
    models: list[str]
    params: list[str]
    trials: list[Digest] = []
    """Earlier releases wrote none."""

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if len({len(getattr(self, name)) for name in self.model_fields_set}) > 1:
            raise ValueError("its lists differ in length")
        return self


class _Sharpes(_Record):
    sharpes: list[float | None]


class _Began(_Record):
    began: str
    name: str
    study: Digest
    unnamed: Digest | None = None
    identifiers: list[Digest] = Field(alias="marks", min_length=1)
    tried: Digest
    candidates: Count
    sealed: bool | Count
    flow: bool
    sections: dict[str, str]
    setup: Digest = ""
    sampled_rows: Digest = ""
    sample: list[Count] = []
    feature_values: str = ""

    @model_validator(mode="after")
    def _has_all_of_a_setup_or_none(self) -> Self:
        if 0 < len({"setup", "sampled_rows", "sample", "feature_values"} & self.model_fields_set) < 4:
            raise ValueError("a part of its setup is missing")
        return self


class _Headline(_Record):
    value: float | None
    low: float | None
    high: float | None


class _Winner(_Record):
    model: str
    params: Json[dict[str, Any]]


class _Fits(_Record):
    requested: Count
    reused: Count


class _Model(_Record):
    key: str
    sha256: str


class _Finished(_Record):
    status: Literal["finished"]
    verdict: Verdict
    metric: str
    headline: _Headline
    winner: _Winner
    fits: _Fits
    alarm: bool
    stale: bool
    leaks: dict[str, str]
    rows: Count
    dropped: Count | None
    revised: Count | None
    last_tick: float
    columns: Digest
    row_hashes: Digest = Field(alias="prints")
    changes: list[str]
    folder: str | None
    model: _Model | None
    effective: Effective = 1


class _Stopped(_Record):
    status: Literal["failed", "interrupted"]
    error: str
    effective: Effective = 1


_Ended = RootModel[_Finished | _Stopped]
_RECORDS: dict[str, type[BaseModel]] = {
    "began": _Began,
    "ended": _Ended,
    "tried": _Tried,
    "sharpes": _Sharpes,
}


class Ledger:
    def __init__(self, store: StoragePath) -> None:
        self._folder = store / f"ledger/v{FORMAT}"

    def write(
        self, run: str, moment: Literal["began", "sharpes", "ended"], record: Mapping[str, Any]
    ) -> None:
        self._folder.write(f"runs/{run}.{moment}.json", _encode(record))

    def write_candidates(self, candidates: Mapping[str, list[str]]) -> str:
        """Returns the list's name."""
        content = _encode(candidates)
        name = digest(content).hex()
        # Written again by every run that uses it, which mends a damaged copy.
        self._folder.write(f"candidates/{name}.tried.json", content)
        return name

    def candidate_lists(self, names: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Those that can be read, by name."""
        files = {f"candidates/{name}.tried.json": name for name in names}
        return {files[file]: record for file, record in self._read(list(files)).items()}

    def sharpes(self, run: str) -> list[float | None]:
        """Each candidate's Sharpe ratio, for a run that traded."""
        found = self._read([f"runs/{run}.sharpes.json"])
        return [ratio for record in found.values() for ratio in record["sharpes"]]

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
                record = json.loads(content or b"")
                _RECORDS[name.split(".")[-2]].model_validate(record)
                found[name] = record
            except (ValueError, RecursionError):
                _log.warning("The ledger's file %s cannot be read, so it is passed over.", name)
        return found


def _encode(record: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT, **record}).encode()
