"""Picks the runner that a study's `cluster` section asks for."""

from backfold.cluster.forkserver import warm_up
from backfold.cluster.runners.base import InProcess, Runner
from backfold.fitting.batch import Context
from backfold.study.cluster import Unspecified
from backfold.study.spec import StudySpec


def make_runner(study: StudySpec, context: Context) -> Runner:
    """A runner that has started no worker yet."""
    if study.cluster.workers == 0:
        return InProcess(context)
    if isinstance(study.cluster, Unspecified):
        from joblib import cpu_count

        from backfold.cluster.runners.auto import AutoRunner

        return AutoRunner(context, cpu_count(), lambda: _local(study, context))
    if study.cluster.is_local:
        return _local(study, context)
    from backfold.cluster.runners.remote import RemoteRunner

    return RemoteRunner(study, context)


def _local(study: StudySpec, context: Context) -> Runner:
    warm_up()
    from backfold.cluster.runners.local import LocalRunner

    return LocalRunner(study, context)
