"""Launches the Dask cluster class that a study names, with safer defaults than the class's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import dask

from backfold.cluster.runners.local import LOOPBACK
from backfold.errors import BackfoldError, InputError
from backfold.study.spec import StudySpec
from backfold.study.usercode import import_object

# By the module of the class or of a base: what must be given, because the default lets anyone run code.
_REQUIRED = {
    "dask_cloudprovider.aws": ("security_groups", "creates a security group that is open to the internet"),
    "distributed.deploy.ssh": ("scheduler_options", "listens on every interface, without TLS"),
}


def safe_params(maker: Any, study: StudySpec) -> dict[str, Any]:
    modules = [base.__module__ for base in getattr(maker, "__mro__", [maker])]
    params = dict(study.cluster.params)

    def is_from(prefix: str) -> bool:
        return any(module.startswith(prefix) for module in modules)

    for prefix, (key, danger) in _REQUIRED.items():
        if is_from(prefix) and not params.get(key):
            raise InputError(
                f"By default {study.cluster.launcher} {danger}, and whoever reaches a scheduler can run code "
                f"on it. Give `{key}` in `cluster.params`, to admit only your own network."
            )
    if is_from("distributed.deploy.local"):
        in_threads = params.get("processes") is False and not params.get("security")
        return LOOPBACK | ({"protocol": "tcp://"} if in_threads else {}) | params
    if is_from("dask_jobqueue"):
        params = {"security": True, "shared_temp_directory": str(study.folder)} | params
        params["security"] = params["security"] or None
    if is_from("dask_jobqueue") or is_from("dask_cloudprovider.generic"):
        # The dashboard speaks plain HTTP even where the scheduler has TLS.
        private = {"dashboard_address": LOOPBACK["dashboard_address"]}
        params["scheduler_options"] = private | (params.get("scheduler_options") or {})
    return params


@contextmanager
def launched(study: StudySpec) -> Iterator[Any]:
    section = study.cluster
    # Importing dask-jobqueue makes Ctrl-C exit with status 0, and fails outside the main thread.
    with mock.patch("signal.signal"):
        maker = import_object(str(section.launcher), study.folder)
    params = safe_params(maker, study)
    try:
        with dask.config.set({"distributed.scheduler.idle-timeout": f"{section.idle_timeout}s"}):
            cluster = maker(**params)
    except Exception as error:
        cause = error.__cause__ or error
        kind = InputError if isinstance(cause, TypeError | ValueError) else BackfoldError
        raise kind(f"Cannot launch {section.launcher} ({cause}). Check `cluster.params`.") from error
    if not hasattr(cluster, "scheduler_address"):
        raise InputError(f"{section.launcher} is no Dask cluster class, such as dask_jobqueue.SLURMCluster.")
    try:
        yield cluster
    finally:
        cluster.close()


def staff(cluster: Any, study: StudySpec) -> None:
    section = study.cluster
    if section.adapt:
        # Only a few batches a slot are in flight, so the scheduler must take each as a reason for a worker.
        haste = {"target_duration": "10ms", "wait_count": 10} if hasattr(cluster, "worker_spec") else {}
        cluster.adapt(minimum=section.adapt.minimum, maximum=section.adapt.maximum, **haste)
    elif section.workers:
        cluster.scale(section.workers)
