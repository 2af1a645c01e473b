"""The `cluster` section."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from backfold.errors import InputError
from backfold.study.base import Section


def _seconds(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    from dask.utils import parse_timedelta

    try:
        return parse_timedelta(given)
    except (KeyError, ValueError, IndexError, TypeError):
        raise ValueError(
            f"{given!r} is no duration. Give seconds, or such as 90s, 10minutes or 2h."
        ) from None


Seconds = Annotated[
    float,
    Field(gt=0, le=2e6, allow_inf_nan=False),
    BeforeValidator(_seconds, json_schema_input_type=float | str),
]


class Tls(Section):
    """PEM files for mutual TLS, relative to the study file."""

    ca_file: str
    cert: str
    key: str | None = None
    """Not needed if `cert` holds the key too."""


class Adapt(Section):
    """The number of workers follows the work, within these limits."""

    minimum: int = Field(0, ge=0)
    maximum: int = Field(ge=1)

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.minimum > self.maximum:
            raise ValueError("`minimum` must not be above `maximum`.")
        return self


class Cluster(Section):
    """Where the fits run."""

    workers: int | None = Field(None, ge=0)
    """Single-threaded worker processes on this machine. Default: one per core. 0 fits in this process.
    With `class`, the number of workers to launch."""
    address: str | None = None
    """The address of a running Dask scheduler."""
    tls: Tls | None = None
    launcher: str | None = Field(None, alias="class")
    """The import path of a Dask cluster class, which the run launches and closes."""
    params: dict[str, Any] = Field(default_factory=dict)
    """The arguments of `class`."""
    adapt: Adapt | None = None
    idle_timeout: Seconds = 600
    """A launched cluster shuts itself down after so long without work."""
    worker_timeout: Seconds = 1800
    """A run gives up after so long without a worker."""
    fit_timeout: Seconds | None = None
    """A fit that takes longer is stopped, and fails."""
    staging: str | None = None
    """A path or fsspec URL that remote workers read large data from. Default: the store, if it is a URL."""

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.address and self.launcher:
            raise ValueError("give `address` or `class`, not both.")
        if self.address and self.workers is not None:
            raise ValueError("`workers` has no effect beside `address`. Keep one of them.")
        if self.adapt and self.workers is not None:
            raise ValueError("give `workers` or `adapt`, not both.")
        if self.launcher and self.workers == 0:
            raise ValueError("`workers: 0` fits in this process, so `class` has no effect. Remove one.")
        for key in sorted(self.changed() - self._keys_with_effect()):
            raise ValueError(f"`{key}` has no effect without {_NEEDS[key]}.")
        if self.tls and "://" in str(self.address) and not str(self.address).startswith(("tls:", "wss:")):
            raise ValueError("`tls` needs an address that begins with tls://.")
        return self

    def _keys_with_effect(self) -> set[str]:
        if self.workers == 0:
            return {"workers"}
        keys = {"workers", "worker_timeout", "fit_timeout"}
        if self.launcher:
            return keys | {"launcher", "params", "adapt", "idle_timeout", "staging"}
        return keys | {"address", "tls", "staging"} if self.address else keys

    @property
    def is_local(self) -> bool:
        """Whether the run starts worker processes on this machine."""
        return not (self.address or self.launcher or self.workers == 0)

    def moved(self, workers: int | None, address: str | None) -> "Cluster":
        """On these local workers or this scheduler, if any, with the settings that still apply there."""
        if workers is None and address is None:
            return self
        target = {"workers": workers, "address": address}
        kept = self.changed() & Cluster.checked(target)._keys_with_effect()
        return Cluster.checked({key: getattr(self, key) for key in kept} | target)


class Unspecified(Cluster):
    """No choice was made, so worker processes start only if the fits turn out to be worth it."""


class OfClient(Cluster):
    """The cluster of the caller's own Dask client, whose connection and security are used."""

    _client: Any = PrivateAttr()

    @classmethod
    def of(cls, client: Any, section: Cluster) -> Self:
        """With those settings of `section` that still apply."""
        from distributed import Client

        if not isinstance(client, Client):
            raise InputError(
                f"`client` must be a distributed.Client, not {type(client).__name__}. Give a cluster as "
                "`client=cluster.get_client()`, and an address as `scheduler=`."
            )
        if client.asynchronous:
            raise InputError("`client` is asynchronous. Give one that was made without `asynchronous=True`.")
        if client.status != "running":
            raise InputError(f"`client` is {client.status}. Give a running one.")
        kept = {key: getattr(section, key) for key in ("worker_timeout", "fit_timeout", "staging")}
        made = cls.checked({"address": client.scheduler.address, **kept})
        made._client = client
        return made

    @property
    def client(self) -> Any:
        return self._client


_NEEDS = {
    "tls": "`address`",
    "staging": "`address` or `class`",
    **dict.fromkeys(("params", "adapt", "idle_timeout"), "`class`"),
    **dict.fromkeys(("fit_timeout", "worker_timeout"), "worker processes"),
}
