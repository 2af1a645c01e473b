"""The `cluster` section."""

from typing import Self

from pydantic import Field, model_validator

from backfold.study.base import Section


class Cluster(Section):
    """Where the fits run."""

    workers: int | None = Field(None, ge=0)
    """Single-threaded worker processes on this machine. Default: one per core. 0 fits in this process."""
    address: str | None = None
    """The address of a running Dask scheduler."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.address and self.workers is not None:
            raise ValueError("`workers` has no effect beside `address`. Keep one of them.")
        return self
