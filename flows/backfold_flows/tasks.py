"""Makes a Prefect task of a run's step."""

import traceback
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from backfold.cluster.exhaustion import explain_environment
from backfold.errors import BackfoldError, ClusterLost, InputError
from backfold.store.storage_path import StoreError
from backfold.study.secrets import hide_in_text

RETRY_SECONDS = [2.0, 10.0]
_TRANSIENT = (ClusterLost, ConnectionError, TimeoutError)
T = TypeVar("T")


class TransientError(BackfoldError):
    """Another try may succeed."""


class Done:
    """A task's result. Prefect draws the graph's edges from the objects that tasks pass on."""


def without_secrets(function: Callable[..., T]) -> Callable[..., T]:
    """Prefect logs an error with its causes, whose text may quote a URL with credentials."""

    @wraps(function)
    def guarded(*args: Any, **keywords: Any) -> T:
        try:
            return function(*args, **keywords)
        except BackfoldError as error:
            # Not its own class, whose constructor may need more than a message.
            kind = InputError if isinstance(error, InputError) else BackfoldError
            cause = error.__context__ if isinstance(error, StoreError) else error
            message, transient = str(error), isinstance(cause, (*_TRANSIENT, TransientError))
        except Exception as error:
            get_run_logger().error(hide_in_text(traceback.format_exc()))
            explained = explain_environment(error)
            kind, message = BackfoldError, explained or f"{type(error).__name__}: {error}"
            transient = isinstance(error, _TRANSIENT)
        raise (TransientError if transient else kind)(hide_in_text(message))

    return guarded


def as_task(name: str, work: Callable[[], None], run_name: str | None = None) -> Task[..., Done]:
    """It takes the results of the tasks before it. The store is the only cache."""

    def step(after: list[Any]) -> Done:
        work()
        return Done()

    return task(
        name=name,
        task_run_name=run_name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=lambda task, task_run, state: isinstance(state.data, TransientError),
    )(without_secrets(step))
