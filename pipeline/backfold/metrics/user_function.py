"""Calls a user's metric as scikit-learn would, on forecasts that are already made."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from backfold.data.table import Index
from backfold.errors import InputError
from backfold.metrics.jackknife import influence_by_calls
from backfold.metrics.metric import CLASSIFICATION, REGRESSION, Metric
from backfold.metrics.outcomes import COLUMN, DECISION_SCORE, PROBABILITIES, VALUE, Outcomes
from backfold.metrics.sharpe import NET_SHARPE
from backfold.study.failures import failure_text
from backfold.study.metrics import ResponseMethod

Arguments = tuple[tuple[np.ndarray, ...], dict[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class UserFunction:
    """A formula. All its fields are part of the store's key."""

    name: str
    function: Callable[..., Any]
    response_method: ResponseMethod = "predict"
    columns: tuple[str, ...] = ()
    params: dict[str, Any] = field(default_factory=dict)
    classes: np.ndarray | None = None
    positive: int = 1
    """The position of the class whose probability stands for two."""
    greater_is_better: bool = True
    total: bool = False
    """Whether it is divided by the rows' weight, so that sets of any size compare."""

    def metric(self) -> Metric:
        metric = partial(Metric, self.name, self, REGRESSION + CLASSIFICATION)
        own: dict[str, Any] = {"greater_is_better": self.greater_is_better, "opaque": True}
        if self.response_method == "net_returns":
            traded = ("baseline", "needs_trading", "uses_signal", "overlap", "hedged")
            return metric(**own, **{key: getattr(NET_SHARPE, key) for key in traded})
        return metric(
            **own,
            is_loss=not self.greater_is_better,
            needs_probabilities=CLASSIFICATION if self.response_method == "predict_proba" else (),
            searches_constant=True,
            needs_correlation=bool(self.columns),
        )

    def score(self, outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
        if self.response_method == "net_returns":
            return self._on_returns(outcomes.net_returns(forecasts)[1], slice(None))
        return self._on_rows(self.given(outcomes), map(self.response, forecasts), slice(None))

    def influence(
        self, outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.response_method == "net_returns":
            step, net = outcomes.net_returns(forecasts)
            edges = np.r_[0, np.searchsorted(step, outcomes.step[starts[1:]]), len(step)]
            score_on, sizes = partial(self._on_returns, net), np.diff(edges).astype(float)
        else:
            score_on = partial(self._on_rows, self.given(outcomes), list(map(self.response, forecasts)))
            edges, sizes = np.r_[starts, len(outcomes)], outcomes.sums(None, starts)
        score = score_on(slice(None))
        return score, influence_by_calls(score_on, score, edges, sizes, outcomes.shares(starts))

    def given(self, outcomes: Outcomes) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """`y_true`, and the keyword arguments that have a value for each row."""
        keywords = {name: outcomes.columns[COLUMN + name] for name in self.columns}
        if outcomes.weight is not None:
            keywords["sample_weight"] = outcomes.weight
        if (classes := self.classes) is None:
            return outcomes.target, keywords
        return outcomes.keep("labels", lambda: classes[outcomes.target]), keywords

    def response(self, forecast: np.ndarray) -> np.ndarray:
        """`y_pred`."""
        if self.classes is None:
            return forecast[VALUE]
        if self.response_method == "predict":
            return self.classes[forecast[VALUE].astype(np.intp)]
        if len(self.classes) > 2:
            return forecast[PROBABILITIES].T
        if self.response_method == "predict_proba":
            return forecast[PROBABILITIES][self.positive]
        return forecast[DECISION_SCORE] if self.positive else 1 - forecast[DECISION_SCORE]

    def _on_rows(
        self, given: tuple[np.ndarray, dict[str, np.ndarray]], responses: Iterable[np.ndarray], rows: Index
    ) -> np.ndarray:
        true, keywords = given[0][rows], {name: column[rows] for name, column in given[1].items()}
        size = keywords["sample_weight"].sum() if "sample_weight" in keywords else len(true)
        return self._scores((((true, response[rows]), keywords) for response in responses), size)

    def _on_returns(self, net: np.ndarray, steps: Index) -> np.ndarray:
        return self._scores((((own,), {}) for own in net[:, steps]), net[:0, steps].shape[1])

    def _scores(self, calls: Iterable[Arguments], size: float) -> np.ndarray:
        scores = []
        # Constant forecasts and short windows would draw warnings that say nothing about the model.
        with warnings.catch_warnings(action="ignore"):
            for arguments in calls:
                try:
                    scores.append(self.call(*arguments) if size else np.nan)
                except InputError as error:
                    if not isinstance(error.__cause__, ValueError | ArithmeticError):
                        raise
                    scores.append(np.nan)
        return np.where(np.isfinite(scores), scores, np.nan) / (size if self.total and size else 1)

    def call(self, arrays: tuple[np.ndarray, ...], keywords: dict[str, np.ndarray]) -> float:
        """The function's own number. It gets copies only if it tries to write into its input."""
        try:
            try:
                value = self._with(_read_only, arrays, keywords)
            except ValueError as error:
                if "read-only" not in str(error):
                    raise
                value = self._with(np.array, arrays, keywords)
        except (Exception, SystemExit) as error:
            raise InputError(f"The metric {self.name} {failure_text(self.function, error)}") from error
        if (
            np.ndim(value) == 0
            if isinstance(value, np.ndarray)
            else isinstance(value, int | float | np.number)
        ):
            return float(value)
        shape = f" of shape {value.shape}" if hasattr(value, "shape") else ""
        raise InputError(
            f"The metric {self.name} must return one number, not this {type(value).__name__}{shape}. "
            "Return the mean or the sum over the rows, or NaN where it is undefined."
        )

    def _with(
        self,
        guard: Callable[..., np.ndarray],
        arrays: tuple[np.ndarray, ...],
        keywords: dict[str, np.ndarray],
    ) -> Any:
        guarded = {name: guard(column) for name, column in keywords.items()}
        return self.function(*map(guard, arrays), **guarded, **self.params)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.setflags(write=False)
    return view
