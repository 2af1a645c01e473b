"""What the ledger's files must hold to be used. Keys that nothing reads back are not checked."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, RootModel

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class _Record(BaseModel, strict=True, allow_inf_nan=False, defer_build=True):
    pass


class Tried(_Record):
    keys: list[Digest]


class Began(_Record):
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


class _Headline(_Record):
    value: float | None
    low: float | None
    high: float | None


class _Winner(_Record):
    model: str
    params: str


class _Fits(_Record):
    requested: Count
    reused: Count


class _Model(_Record):
    key: str
    sha256: str


class _Finished(_Record):
    status: Literal["finished"]
    verdict: Literal["skill", "no_evidence", "leak_suspected"]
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


class _Stopped(_Record):
    status: Literal["failed", "interrupted"]
    error: str


Ended = RootModel[_Finished | _Stopped]
