"""Clone-and-fit: the reference that every fast path is held to, and falls back to."""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np

from backfold.data.table import Table
from backfold.fitting.fast_paths.interface import Declined, FastPath
from backfold.fitting.fast_paths.precomputed import PRECOMPUTED
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.predicting import floored, forecast_with
from backfold.fitting.training import clone_and_fit
from backfold.metrics.outcomes import DECISION_SCORE
from backfold.store.notes import Note, Notes, warning_notes
from backfold.study.failures import one_line

_NOT_FINITE = "the predictions hold NaN or infinity"
_ONE_CLASS = Note(
    "fit warning", "UserWarning: A training set holds one class, so every candidate predicts it there."
)

Attempt = tuple[np.ndarray | str, Notes]
"""A forecast or the cause of the failure, with the fit's notes."""


class CloneAndFit:
    name = "plain"
    reason = "no fast path is known for this kind of model"
    exact = True

    def family(self, spec: PipelineSpec, table: Table) -> Hashable:
        return id(spec)

    def forecasts(self, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[np.ndarray]:
        (spec,) = specs
        # Transformers may refuse rows of one class too, and the prediction does not depend on them.
        data = fold_data.transformed({} if fold_data.one_class else spec.transformers, spec.named)
        with spec.validated():
            model = clone_and_fit(spec.model, data.sample, cloner=spec.clone)
        return [forecast_with(model, data.test, fold_data.table.classes, fold_data.test_timeline)]


CLONE_AND_FIT = CloneAndFit()


def fit_and_predict(fast_path: FastPath, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[Attempt]:
    """Fits some members of a family by its fast path, and by clone-and-fit where that gives no answer."""
    if fast_path.name == PRECOMPUTED.name:
        return [(forecast, []) for forecast in PRECOMPUTED.forecasts(specs, fold_data)]
    return [
        (made if isinstance(made, str) else floored(made, fold_data.table.floor), notes)
        for made, notes in _attempts(fast_path, specs, fold_data)
    ]


def _attempts(fast_path: FastPath, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[Attempt]:
    if fold_data.one_class:
        return [fold_data.keep("one class", lambda: _attempt(specs[0], fold_data, _ONE_CLASS))] * len(specs)
    if fast_path.name == CLONE_AND_FIT.name:
        return [_attempt(spec, fold_data) for spec in specs]
    with warnings.catch_warnings(record=True) as caught:
        try:
            made = fast_path.forecasts(specs, fold_data)
        except Declined as declined:
            made = [str(declined)] * len(specs)
        except (Exception, SystemExit) as error:
            # Whatever went wrong, clone-and-fit has the answer or the message that counts.
            made = [f"it raised {one_line(error)}"] * len(specs)
    made = [one if isinstance(one, str) or _is_finite(one) else _NOT_FINITE for one in made]
    notes = warning_notes("fit warning", caught)
    if sum(isinstance(one, str) for one in made) > 1:
        # The members have the same transformers, which are then fitted once for them all.
        fold_data.forks |= set(specs[0].keys[-1:])
    return [
        _attempt(spec, fold_data, Note("fallback", one)) if isinstance(one, str) else (one, notes)
        for spec, one in zip(specs, made, strict=True)
    ]


def _attempt(spec: PipelineSpec, fold_data: FoldData, *notes: Note) -> Attempt:
    made: np.ndarray | str
    with warnings.catch_warnings(record=True) as caught:
        try:
            (made,) = CLONE_AND_FIT.forecasts([spec], fold_data)
            if not _is_finite(made):
                raise ValueError(_NOT_FINITE)
        except (Exception, SystemExit) as error:
            made = one_line(error)
    return made, [*notes, *warning_notes("fit warning", caught)]


def _is_finite(forecast: np.ndarray) -> bool:
    values = forecast[: DECISION_SCORE + 1].ravel()
    # A product is the quickest pass, but it may overflow where no value does.
    return bool(np.isfinite(np.vdot(values, values)) or np.isfinite(values).all())
