"""What the fast paths for linear models share: a training set seen through its moments, and predictions."""

from collections.abc import Hashable, Iterator
from functools import cached_property

import numpy as np

from backfold.data.table import Table
from backfold.fitting.fast_paths.imputing import UNDERSTOOD
from backfold.fitting.fast_paths.interface import Declined, check_params
from backfold.fitting.fast_paths.moments import Moments
from backfold.fitting.fast_paths.preprocessing import MOST_FEATURES, Columns, Steps
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec

# Within so many standard deviations of 0, columns can be multiplied uncentred at a cost of two digits.
_NEAR_ZERO = 100
# The share of a column's spread that scikit-learn may lose to rounding before only it can give its answer.
_MOST_ROUNDING = 1e-5


def linear_family(spec: PipelineSpec, table: Table) -> Hashable:
    """Equal for linear models that solve the same problem but for its penalty."""
    width = table.features.width
    steps = Steps.of(spec, width)
    if steps.imputer:
        check_params(steps.imputer, UNDERSTOOD)
    if steps.scaler:
        check_params(steps.scaler, ("copy", "with_mean", "with_std"))
    if not steps.earlier and table.features.others is not None:
        raise Declined("some features are text")
    if not steps.earlier and width > MOST_FEATURES:
        raise Declined(f"there are over {MOST_FEATURES:,} features")
    return spec.keys, bool(spec.model.fit_intercept)


class Design:
    """A family's regression problem. Its columns are (values - centre) / scale.

    With an intercept, the centre is the weighted mean; without one, it is whatever the scaler subtracts.
    """

    def __init__(self, spec: PipelineSpec, fold_data: FoldData, weight: np.ndarray | None = None) -> None:
        """`weight` takes the place of the training rows' own."""
        self._fold_data, self._weight = fold_data, weight
        columns = self.columns = Columns(spec, fold_data)
        moments, width = columns.moments(weight), columns.width
        self.total_weight, self.intercept = moments.weight, bool(spec.model.fit_intercept)
        self.single = columns.dtype == np.float32
        self.centre, self.scale = columns.centre, columns.scale
        self.far = self._remoteness(moments) > _NEAR_ZERO
        scatter, self.level = moments.scatter, np.zeros(len(moments.offset) - width)
        self.column_means = (moments.mean[:width] - self.centre) / self.scale
        """As the model gets the columns: after the scaler, if there is one."""
        if self.intercept:
            self.centre, self.level = moments.mean[:width], moments.mean[width:]
        else:
            if self.centre[scatter.diagonal()[:width] == 0].any():
                raise Declined("what is left of a centred constant is rounding, and acts as an intercept")
            apart = moments.anchor - np.r_[self.centre, self.level] + moments.offset
            scatter = scatter + moments.weight * np.outer(apart, apart)
        self.gram = scatter[:width, :width] / np.outer(self.scale, self.scale)
        self.cross = scatter[:width, width:] / self.scale[:, None]
        """(features, targets): the columns' products with the targets, less `level`."""
        self.target_squares = scatter.diagonal()[width:]

    @property
    def weight(self) -> np.ndarray | None:
        return self._fold_data.weight if self._weight is None else self._weight

    def _remoteness(self, moments: Moments) -> float:
        """The greatest distance of a column from 0, in standard deviations."""
        spread = np.sqrt(moments.scatter.diagonal() / moments.weight)
        distance = np.abs(moments.mean) / np.where(spread > 0, spread, 1)
        if self._fold_data.table.classes is not None:
            distance = distance[: len(self.scale)]
        if distance.max() * np.finfo(self.columns.dtype).eps > _MOST_ROUNDING:
            raise Declined("a column varies too little for its size")
        return distance[: len(self.scale)].max()

    @cached_property
    def seen(self) -> np.ndarray:
        """The positions of the classes that the training rows hold."""
        return np.flatnonzero(np.bincount(self.columns.target))

    @property
    def _subtracted(self) -> np.ndarray | None:
        return self.centre if self.far else None

    def _for_values(self, coefficients: np.ndarray, intercepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same models on the features as they lie in the table, so that no scaled copy is needed."""
        raw = coefficients / self.scale
        return raw, (intercepts if self.far else intercepts - raw @ self.centre)[:, None]

    def margins(
        self, coefficients: np.ndarray, intercepts: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For each slab of training rows: where it lies, its values, and (models, rows) of margins."""
        raw, shifts = self._for_values(coefficients, intercepts)
        for span, values in self.columns.train.slabs(self._subtracted):
            margins = raw @ values.T
            margins += shifts
            yield span, values, margins

    def rescaled(self, products: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Turns products with the values from `margins` into products with the columns.

        `sums` has the sum of each thing that they were multiplied by.
        """
        return (products if self.far else products - np.outer(sums, self.centre)) / self.scale

    def predict(self, coefficients: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """(models, test rows), from coefficients (models, features)."""
        raw, shifts = self._for_values(coefficients, intercepts)
        predicted = np.empty((len(coefficients), len(self.columns.test.index)))
        for span, values in self.columns.test.slabs(self._subtracted):
            np.matmul(raw, values.T, out=predicted[:, span])
            predicted[:, span] += shifts
        if not np.isfinite(predicted[0]).all():
            raise Declined("test values are missing")
        return predicted
