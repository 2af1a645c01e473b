"""Refuses workers whose software differs from the driver's: their fits would be stored under its keys."""

import importlib.metadata
import sys
from collections.abc import Iterable, Mapping

from backfold.errors import InputError
from backfold.store.fingerprint import own_source

_ALWAYS = (
    *("backfold", "dask", "distributed", "cloudpickle"),
    *("numpy", "scipy", "pandas", "pyarrow", "scikit-learn"),
)
SOURCE = "backfold's source"

Versions = Mapping[str, str | None]


def needed_by(packages: Iterable[str]) -> Versions:
    """This process's versions of all that fitting needs, and of the libraries behind these import names."""
    owners = importlib.metadata.packages_distributions()
    return installed([*_ALWAYS, *sorted({name for one in packages for name in owners.get(one, ())})])


def installed(names: Iterable[str]) -> Versions:
    found: dict[str, str | None] = {"python": ".".join(map(str, sys.version_info))}
    for name in names:
        try:
            found[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            found.setdefault(name, None)
    return found | {SOURCE: own_source().hex()[:12]}


def require_same(here: Versions, there: Versions, who: str) -> None:
    """Compares what both know of."""
    pairs = {
        name: (_significant(name, here[name]), _significant(name, there[name]))
        for name in here
        if name in there
    }
    faults = [
        f"{name} is {theirs or 'missing'} there and {ours} here"
        for name, (ours, theirs) in pairs.items()
        if ours and ours != theirs
    ]
    if faults:
        raise InputError(
            f"{who} does not have this machine's software: {'; '.join(faults)}. "
            "Install the same versions on both, for example by using one image."
        )


def _significant(name: str, version: str | None) -> str | None:
    return ".".join(version.split(".")[:2]) if version and name == "python" else version
