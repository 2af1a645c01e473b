"""Calls a user's metric on made-up forecasts before any fit, to find its faults and its kind."""

import numpy as np

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.metrics.outcomes import COLUMN, Outcomes
from backfold.metrics.user_function import Arguments, UserFunction

_SAMPLE_ROWS = 1000


class SampleCalls:
    """The function's values on some of the table's rows, for a perfect, a random and a constant forecast."""

    perfect: Arguments
    random: Arguments
    constant: Arguments

    def __init__(self, own: UserFunction, table: Table) -> None:
        self.own, self.weight, random = own, None, np.random.default_rng(0)
        if own.response_method == "net_returns":
            noise = random.normal(0, 0.01, 250)
            self.perfect, self.random, self.constant = (
                ((one,), {}) for one in (noise + 0.004, noise - 0.004, 0 * noise)
            )
        else:
            index = _sample_rows(table, random)
            target, self.weight = table.target[index], table.scoring_weights(index)
            columns = {COLUMN + name: table.metric_columns[name][index] for name in own.columns}
            true, keywords = own.given(Outcomes(target, self.weight, index, index, index, columns=columns))
            forecasts = _forecasts(target, table.classes, random)
            self.perfect, self.random, self.constant = (
                ((true, own.response(one)), keywords) for one in forecasts
            )
        self.value = own.call(*self.random)
        if not np.isfinite([self.value, self._or_nan(self.perfect)]).any():
            missing = " Its columns may have missing values: fill them in `prepare`." * bool(own.columns)
            raise InputError(
                f"The metric {own.name} returned {self.value} in a sample call, and must give a number."
                + missing
            )

    def _or_nan(self, arguments: Arguments) -> float:
        try:
            return self.own.call(*arguments)
        except InputError as error:
            if not isinstance(error.__cause__, ValueError | ArithmeticError):
                raise
            return np.nan

    def greater_is_better(self) -> bool | None:
        perfect = self._or_nan(self.perfect)
        undecided = np.isnan(perfect - self.value) or np.isclose(perfect, self.value, rtol=1e-9, atol=0)
        return None if undecided else perfect > self.value

    def is_total(self) -> bool:
        """Whether it doubles when every row is given twice."""
        ratios = []
        for arrays, keywords in (self.random, self.perfect, self.constant):
            twice = {name: _twice(column) for name, column in keywords.items()}
            once, doubled = (
                self._or_nan((arrays, keywords)),
                self._or_nan((tuple(map(_twice, arrays)), twice)),
            )
            if np.isfinite(once + doubled) and abs(once) > 1e-9 * np.nan_to_num(abs(self.value)):
                ratios.append(doubled / once)
        if ratios and np.allclose(ratios, 2, rtol=1e-4):
            return True
        if ratios and np.allclose(ratios, 1, rtol=0.1):
            return False
        raise InputError(
            f"Sample calls could not tell whether the metric {self.own.name} is a total or an average. That "
            "matters where periods of different lengths are compared. Write {function: ..., total: true} to "
            "have it divided by the number of rows, or `total: false` to take it as it is."
        )

    def check_ranks_only(self) -> None:
        """A forecast keeps the order of a model's decision function, and not its values."""
        if self.own.response_method != "decision_function":
            return
        (true, said), keywords = self.random
        if said.ndim == 1 and not np.isclose(self._or_nan(((true, said**3), keywords)), self.value):
            raise InputError(
                f"The metric {self.own.name} reads the values of decision_function, of which only the order "
                "is kept. Use response_method predict_proba."
            )

    def check_baseline(self) -> None:
        value, name = self._or_nan(self.constant), self.own.name
        if self.own.response_method == "net_returns":
            if np.isfinite(value) and value:
                raise InputError(
                    f"The metric {name} comes first, so it is held against 0 for not trading, yet it gives "
                    f"{value:g} for returns of 0. Subtract that, or put another metric first."
                )
        elif not np.isfinite(value):
            raise InputError(
                f"The metric {name} comes first, so it is held against a constant forecast, for which it "
                "gives no number. Return there what chance would score, such as 0 for a correlation, or put "
                "another metric first."
            )


def _twice(array: np.ndarray) -> np.ndarray:
    return np.concatenate([array, array])


def _sample_rows(table: Table, random: np.random.Generator) -> np.ndarray:
    """In time order, with every class however rare."""
    labelled = table.timeline.labelled
    rows = np.arange(len(table)) if labelled is None else np.flatnonzero(labelled)
    rows = rows if table.weight is None else rows[table.weight[rows] > 0]
    groups = (
        [rows]
        if table.classes is None
        else [rows[table.target[rows] == one] for one in range(len(table.classes))]
    )
    most = max(2, _SAMPLE_ROWS // len(groups))
    return np.sort(np.concatenate([random.choice(own, min(most, len(own)), replace=False) for own in groups]))


def _forecasts(
    target: np.ndarray, classes: np.ndarray | None, random: np.random.Generator
) -> list[np.ndarray]:
    """Perfect, random and constant. They stay off the target's extremes, where a logarithm would fail."""
    if classes is None:
        level = np.full(len(target), target.mean())
        perfect = 0.999 * target + 0.001 * level
        return [perfect[None], random.permutation(perfect)[None], level[None]]
    chances = np.eye(len(classes))[target] + random.uniform(0.001, 0.002, (len(target), len(classes))) / len(
        classes
    )
    chances /= chances.sum(axis=1, keepdims=True)
    level = np.arange(1.0, len(classes) + 1) + 100
    each = (chances, random.permutation(chances), np.tile(level / level.sum(), (len(target), 1)))
    return [np.vstack([one.argmax(axis=1), one[:, -1], one.T]) for one in each]
