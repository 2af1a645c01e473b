"""What backfold needs of scikit-learn that has no public interface. Tests fail when any of it moves."""

from typing import Any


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
