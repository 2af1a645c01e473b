"""The arguments of a study's cluster class, with safer defaults than its own."""

import math
from pathlib import Path
from typing import Any

import dask

from backfold.cluster.credentials import LOOPBACK, private_params
from backfold.errors import InputError
from backfold.study.cluster import Cluster
from backfold.study.yaml_parsing import parse_yaml

# By the module of the class or of a base: what must be given, because the default lets anyone run code.
_REQUIRED = {
    "dask_cloudprovider.aws": ("security_groups", "creates a security group that is open to the internet"),
    "distributed.deploy.ssh": ("scheduler_options", "listens on every interface, without TLS"),
}
# The dashboard speaks plain HTTP even where the scheduler has TLS.
_PRIVATE_DASHBOARD = {"dashboard_address": LOOPBACK["dashboard_address"]}


def is_from(maker: Any, package: str) -> bool:
    return any(base.__module__.startswith(package) for base in getattr(maker, "__mro__", [maker]))


def safe_params(maker: Any, section: Cluster, folder: Path, scratch: Path) -> dict[str, Any]:
    """`folder` is the study's. `scratch` is private, and is deleted after the cluster has closed."""
    params = dict(section.params)
    for package, (key, danger) in _REQUIRED.items():
        if is_from(maker, package) and not params.get(key):
            raise InputError(
                f"By default {section.launcher} {danger}, and whoever reaches a scheduler can run code "
                f"on it. Give `{key}` in `cluster.params`, to admit only your own network."
            )
    if is_from(maker, "distributed.deploy.local"):
        return _for_this_machine(params, scratch)
    if is_from(maker, "dask_jobqueue"):
        return _for_job_queue(maker, params, folder)
    if is_from(maker, "dask_cloudprovider.generic"):
        return params | {"scheduler_options": _PRIVATE_DASHBOARD | (params.get("scheduler_options") or {})}
    if is_from(maker, "dask_kubernetes"):
        return _for_kubernetes(params, math.ceil(section.idle_timeout))
    return params


def _for_this_machine(params: dict[str, Any], scratch: Path) -> dict[str, Any]:
    if params.keys() & {"security", "protocol"}:
        # The driver cannot reach the in-process scheduler that threads would get.
        in_threads = params.get("processes") is False and not params.get("security")
        return LOOPBACK | ({"protocol": "tcp://"} if in_threads else {}) | params
    private = private_params(scratch)
    if params.get("dashboard_address"):
        del private["preload"], private["scheduler_kwargs"]
    return private | params


def _for_job_queue(maker: Any, params: dict[str, Any], folder: Path) -> dict[str, Any]:
    """dask-jobqueue reads a setting only if it is not given the argument."""
    job = params.get("job_cls") or getattr(maker, "job_cls", None)
    queue = f"jobqueue.{params.get('config_name') or getattr(job, 'config_name', None)}"
    shared = dask.config.get(f"{queue}.shared-temp-directory", None) or str(folder)
    configured = dask.config.get(f"{queue}.scheduler-options", None) or {}
    given = params.get("scheduler_options") or {}
    if given.keys() & (place := {"host", "interface"}):
        # A scheduler refuses both at once.
        configured = {key: value for key, value in configured.items() if key not in place}
    return (
        {"shared_temp_directory": shared}
        | params
        | {"security": params.get("security", True) or None}
        | {"scheduler_options": _PRIVATE_DASHBOARD | configured | given}
    )


def _for_kubernetes(params: dict[str, Any], idle_seconds: int) -> dict[str, Any]:
    """Only the operator can end an idle cluster. `KubeCluster` ignores `idle_timeout` beside a whole spec."""
    params = {"idle_timeout": idle_seconds} | params
    spec = params.get("custom_cluster_spec") or dask.config.get("kubernetes.custom-cluster-spec", None)
    if not spec:
        return params
    if isinstance(spec, str):
        spec = parse_yaml(Path(spec).read_bytes(), Path(spec).name)
    limit = {"idleTimeout": spec["spec"].get("idleTimeout") or params["idle_timeout"]}
    return params | {"custom_cluster_spec": spec | {"spec": spec["spec"] | limit}}
