"""Launches a study's Dask cluster class in a host, with safer defaults than its own."""

from pathlib import Path
from typing import Any

import dask

from backfold.cluster.host import exits
from backfold.cluster.runners.local_cluster import LOOPBACK
from backfold.errors import BackfoldError, InputError
from backfold.study.cluster import Cluster
from backfold.usercode.modules import import_object

# By the module of the class or of a base: what must be given, because the default lets anyone run code.
_REQUIRED = {
    "dask_cloudprovider.aws": ("security_groups", "creates a security group that is open to the internet"),
    "distributed.deploy.ssh": ("scheduler_options", "listens on every interface, without TLS"),
}
_launched: list[Any] = []


def dask_config() -> dict[str, Any]:
    """The caller's settings, for a host. Its choice of executor is no setting of a cluster."""
    return {key: value for key, value in dask.config.config.items() if key not in ("scheduler", "pool")}


def safe_params(maker: Any, section: Cluster, folder: Path) -> dict[str, Any]:
    modules = [base.__module__ for base in getattr(maker, "__mro__", [maker])]
    params = dict(section.params)

    def is_from(prefix: str) -> bool:
        return any(module.startswith(prefix) for module in modules)

    for prefix, (key, danger) in _REQUIRED.items():
        if is_from(prefix) and not params.get(key):
            raise InputError(
                f"By default {section.launcher} {danger}, and whoever reaches a scheduler can run code "
                f"on it. Give `{key}` in `cluster.params`, to admit only your own network."
            )
    if is_from("distributed.deploy.local"):
        in_threads = params.get("processes") is False and not params.get("security")
        return LOOPBACK | ({"protocol": "tcp://"} if in_threads else {}) | params
    if is_from("dask_jobqueue"):
        params = {"security": True, "shared_temp_directory": str(folder)} | params
        params["security"] = params["security"] or None
    if is_from("dask_jobqueue") or is_from("dask_cloudprovider.generic"):
        # The dashboard speaks plain HTTP even where the scheduler has TLS.
        private = {"dashboard_address": LOOPBACK["dashboard_address"]}
        params["scheduler_options"] = private | (params.get("scheduler_options") or {})
    return params


def launch(config: Any, section: Cluster, folder: Path, maker: Any) -> tuple[str, Any]:
    """The scheduler's address, and the security that a client needs. `maker` is the class, or None."""
    dask.config.update(dask.config.config, config)
    dask.config.set({"distributed.scheduler.idle-timeout": f"{section.idle_timeout}s"})
    maker = maker or import_object(str(section.launcher), folder)
    params = safe_params(maker, section, folder)
    try:
        cluster = maker(**params)
    except Exception as error:
        cause = error.__cause__ or error
        kind = InputError if isinstance(cause, TypeError | ValueError) else BackfoldError
        raise kind(f"Cannot launch {section.launcher} ({cause}). Check `cluster.params`.") from error
    if not hasattr(cluster, "scheduler_address"):
        raise InputError(f"{section.launcher} is no Dask cluster class, such as dask_jobqueue.SLURMCluster.")
    exits.callback(cluster.close)
    _launched.append(cluster)
    return cluster.scheduler_address, getattr(cluster, "security", None)


def stop_waiting() -> None:
    """Closing would otherwise spend half a minute on each call to a scheduler that is gone."""
    dask.config.set({"distributed.comm.timeouts.connect": "1s"})


def scale(section: Cluster) -> None:
    (cluster,) = _launched
    if section.adapt:
        # Only a few batches a slot are in flight, so the scheduler must take each as a reason for a worker.
        eager = {"target_duration": "10ms", "wait_count": 10} if hasattr(cluster, "worker_spec") else {}
        cluster.adapt(minimum=section.adapt.minimum, maximum=section.adapt.maximum, **eager)
    elif section.workers:
        cluster.scale(section.workers)
