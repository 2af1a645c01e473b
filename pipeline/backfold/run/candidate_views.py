"""Builds one table for candidates that differ in their features, and gives each its view of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from backfold.data.build import feature_names
from backfold.data.preparing.prepare import Prepared
from backfold.data.table import Table
from backfold.errors import InputError
from backfold.study.candidates import Candidate
from backfold.study.scheme import Scheme
from backfold.study.spans import Span
from backfold.study.spec import StudySpec
from backfold.study.training_axes import FEATURES, HALF_LIFE, WINDOW, View, with_windows

Listed = tuple[str, ...] | None
"""Features as a study lists them. None stands for every column with no other role."""


def scheme_for(study: StudySpec, candidates: Sequence[Candidate]) -> Scheme:
    """The scheme that the folds are cut by."""
    windows = (one.settings.get(WINDOW, study.split.train) for one in candidates if not one.unfitted)
    return with_windows(study.split, windows)


class FeatureSets:
    """Those of a study's fitted candidates."""

    def __init__(self, study: StudySpec, fitted: Sequence[Candidate]) -> None:
        self._study, self._varied = study, any(FEATURES in one.settings for one in fitted)
        self._models = {self._listed(one): one.model for one in fitted}
        self._columns: dict[Listed, tuple[str, ...]] = {}

    def for_reading(self) -> StudySpec:
        """The study with every listed feature, so that the file's other columns need not be read."""
        if not self._varied:
            return self._study
        listed = tuple(dict.fromkeys(name for names in self._models for name in names or ()))
        return self._with(features=None if None in self._models else listed)

    def for_building(self, rows: Prepared) -> StudySpec:
        """Finds each set's columns, and gives the study with their union."""
        if not self._varied:
            return self._study
        for listed, model in self._models.items():
            try:
                self._columns[listed] = tuple(feature_names(self._with(features=listed, cleared=()), rows))
            except InputError as error:
                raise InputError(f"models.{model}: {error}") from None
        return self._with(
            features=tuple(dict.fromkeys(name for names in self._columns.values() for name in names))
        )

    def columns(self, candidate: Candidate) -> tuple[str, ...] | None:
        return self._columns.get(self._listed(candidate))

    def _listed(self, candidate: Candidate) -> Listed:
        return candidate.settings.get(FEATURES, self._study.data.features)

    def _with(self, **keys: Any) -> StudySpec:
        return self._study.model_copy(update={"data": self._study.data.model_copy(update=keys)})


def with_views(
    study: StudySpec, candidates: Sequence[Candidate], sets: FeatureSets, table: Table
) -> tuple[Candidate, ...]:
    shorter, every = scheme_for(study, candidates).shorter, tuple(table.features.names)

    def view(candidate: Candidate) -> View:
        columns, window = sets.columns(candidate), candidate.settings.get(WINDOW, study.split.train)
        half_life = candidate.settings.get(HALF_LIFE, table.half_life)
        return View(
            None if columns == every else columns,
            None if half_life == table.half_life else half_life or Span(0),
            window if window in shorter else None,
        )

    return tuple(one if one.unfitted else replace(one, view=view(one)) for one in candidates)
