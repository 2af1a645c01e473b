"""Every use of another library's undocumented API. `tests/test_private_apis.py` fails when one moves."""

from collections.abc import Callable
from typing import Any


def reduce_class_by_value(kind: type) -> tuple[Any, ...]:
    """Without cloudpickle's tracking id, with which loading would overwrite the class that is in use."""
    from cloudpickle.cloudpickle import _dynamic_class_reduce

    make, arguments, *rest = _dynamic_class_reduce(kind)
    return make, (*arguments[:-2], None, arguments[-1]), *rest


def override_reduction_in_pools(reducer: Callable[[Any, Any], Any]) -> Callable[[], None]:
    """Sets `reducer_override` for the picklers of multiprocessing and joblib. Returns what undoes that."""
    from multiprocessing.reduction import ForkingPickler

    from joblib.pool import CustomizablePickler

    picklers: list[Any] = [ForkingPickler, CustomizablePickler]
    earlier = {pickler: vars(pickler).get("reducer_override") for pickler in picklers}
    for pickler in picklers:
        pickler.reducer_override = reducer

    def restore() -> None:
        for pickler, own in earlier.items():
            del pickler.reducer_override
            if own:
                pickler.reducer_override = own

    return restore


def multiprocessing_folder() -> str:
    """Where this process and its children keep their Unix sockets. Only a normal exit deletes it."""
    from multiprocessing.util import get_temp_dir

    return get_temp_dir()


def start_fork_server() -> None:
    """Begins its imports now, and not when the first process is asked for."""
    from multiprocessing.forkserver import ensure_running

    ensure_running()


def stop_http_server(server: Any) -> None:
    """Closes the HTTP port of a Dask scheduler or worker. For its own event loop."""
    server.http_server.stop()


def dask_defaults() -> dict[str, Any]:
    """The settings that Dask has when nothing configures it."""
    import copy

    import dask

    return copy.deepcopy(dask.config.merge(*dask.config.defaults))


def is_valid(model: Any) -> bool:
    """Whether it has the checks of parameters that scikit-learn's `fit` begins with, and passes them."""
    try:
        model._validate_params()
    except (AttributeError, ValueError):
        return False
    return True


def tuple_parameters(estimator: Any) -> list[str]:
    """The parameters that take nothing but a tuple."""
    constraints = getattr(estimator, "_parameter_constraints", {})
    return [name for name, allowed in constraints.items() if allowed == [tuple]]


def output_config(estimator: Any) -> Any:
    """What `set_output` has set, or None."""
    return getattr(estimator, "_sklearn_output_config", None)


def metadata_requests(estimator: Any) -> Any:
    """What `set_fit_request` and its like have set, or None."""
    return getattr(estimator, "_metadata_request", None)


def set_catboost_params(booster: Any, params: dict[str, Any]) -> None:
    """Also after the fit, when `set_params` refuses."""
    booster.__setstate__(dict(params))


def scorer_parts(scorer: Any) -> tuple[Any, int, dict[str, Any], Any] | None:
    """What `make_scorer` was given: the function, the sign, the keywords and the response method."""
    if not hasattr(scorer, "_score_func"):
        return None
    return scorer._score_func, scorer._sign, scorer._kwargs, scorer._response_method


def client_has_left(worker: Any, client: str) -> bool:
    """The scheduler logs a client's coming and going. A worker has no public way to read that log."""
    from distributed.utils import sync

    events = sync(worker.loop, worker.scheduler.events, topic=client, callback_timeout=60)
    actions = [one["action"] for _, one in events if one.get("action") in ("add-client", "remove-client")]
    return actions[-1:] == ["remove-client"]
