"""Chooses a fast path for each candidate, and gathers the candidates that are fitted together."""

from collections import Counter
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from backfold.data.table import Table
from backfold.data.views import viewed
from backfold.fitting.fast_paths.bins import BinsPath
from backfold.fitting.fast_paths.catboost_bins import CatBoostPath
from backfold.fitting.fast_paths.clone_and_fit import CLONE_AND_FIT
from backfold.fitting.fast_paths.elastic import ElasticNetPath
from backfold.fitting.fast_paths.interface import Declined, FastPath
from backfold.fitting.fast_paths.lightgbm_bins import LightGBMPath
from backfold.fitting.fast_paths.logistic import LogisticPath
from backfold.fitting.fast_paths.precomputed import PRECOMPUTED, Precomputed
from backfold.fitting.fast_paths.ridge import RidgePath
from backfold.fitting.fast_paths.sizes import SIZES
from backfold.fitting.fast_paths.trees import TreesPath
from backfold.fitting.fast_paths.xgboost_bins import XGBoostPath
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.store.fingerprint import Fingerprints
from backfold.study.training_axes import WHOLE, View

FAST_PATHS: tuple[FastPath, ...] = (
    *(RidgePath(), ElasticNetPath(), LogisticPath()),
    *(LightGBMPath(), XGBoostPath(), CatBoostPath(), SIZES, TreesPath()),
)


@dataclass(frozen=True, eq=False)
class Family:
    """Candidates with the same view and transformers that one call fits."""

    fast_path: FastPath
    specs: dict[int, PipelineSpec]
    """By candidate."""
    reason: str
    view: View = WHOLE

    @property
    def members(self) -> tuple[int, ...]:
        return tuple(self.specs)

    @property
    def method(self) -> str:
        """Part of a stored fit's key."""
        return CLONE_AND_FIT.name if self.fast_path.exact else self.fast_path.name

    @property
    def keys(self) -> tuple[bytes, ...]:
        return next(iter(self.specs.values())).keys


def plan_families(
    estimators: Sequence[Any],
    table: Table,
    sharing: bool,
    views: Sequence[View],
    omitted: Container[int] = (),
) -> tuple[Family, ...]:
    """The families, in the order in which to fit them: equal views and transformers side by side."""
    made = {
        number: PipelineSpec({}, one, False)
        for number, one in enumerate(estimators)
        if isinstance(one, Precomputed) and number not in omitted
    }
    fitted: dict[View, dict[int, Any]] = {}
    for number, one in enumerate(estimators):
        if number not in made and number not in omitted:
            fitted.setdefault(views[number], {})[number] = one
    # Feature sets with the same rows and weights follow each other, since they share their sums.
    families = tuple(
        replace(family, view=view)
        for view in sorted(fitted, key=lambda view: (str(view.window), str(view.half_life)))
        for family in _fitted_families(fitted[view], viewed(table, view), sharing)
    )
    return (*families, Family(PRECOMPUTED, made, PRECOMPUTED.reason)) if made else families


def _fitted_families(estimators: dict[int, Any], table: Table, sharing: bool) -> tuple[Family, ...]:
    if not sharing:
        return tuple(
            Family(CLONE_AND_FIT, {number: PipelineSpec.whole(estimator, table.features)}, "sharing is off")
            for number, estimator in estimators.items()
        )
    fingerprints = Fingerprints()
    specs = [PipelineSpec.apart(estimator, table.features, fingerprints) for estimator in estimators.values()]
    uses = Counter(key for spec in specs for key in spec.keys)
    found: dict[tuple[FastPath, Hashable], Family] = {}
    choices = [_choose(spec, table) for spec in specs]
    sizes = Counter(choice[:2] for choice in choices)
    for number, spec, (fast_path, key, declined) in zip(estimators, specs, choices, strict=True):
        if fast_path is SIZES and sizes[fast_path, key] == 1:
            fast_path, declined = (
                CLONE_AND_FIT,
                declined or "no other candidate differs from it in size alone",
            )
        reason = declined if fast_path is CLONE_AND_FIT and declined else fast_path.reason
        if fast_path is CLONE_AND_FIT and spec.transformers and uses[spec.keys[0]] > 1:
            reason += "; the steps that candidates have in common are fitted once"
        found.setdefault((fast_path, key), Family(fast_path, {}, reason)).specs[number] = spec
    first_met = {key: position for position, key in enumerate(uses)}
    families = _by_binning(list(found.values()))
    return tuple(sorted(families, key=lambda family: [first_met[key] for key in family.keys]))


def _by_binning(families: list[Family]) -> list[Family]:
    """Moves each booster up to the first one that bins alike."""
    first_met: dict[Hashable, int] = {}
    places: dict[Family, tuple[int, float]] = {}
    for position, family in enumerate(families):
        path, spec = family.fast_path, family.specs[family.members[0]]
        if isinstance(path, BinsPath):
            places[family] = first_met.setdefault(path.key(spec), position), path.rank(spec.model)
        else:
            places[family] = position, 0
    return sorted(families, key=places.__getitem__)


def forks(families: Sequence[Family]) -> frozenset[bytes]:
    """The keys of the transformers whose output goes on to more than one step."""
    chains = [(family.view, family.keys) for family in families]
    uses = Counter((view, key) for view, keys in chains for key in keys)
    return frozenset(
        key
        for view, keys in chains
        for depth, key in enumerate(keys, 1)
        if uses[view, key] > (uses[view, keys[depth]] if depth < len(keys) else 1)
    )


def _choose(spec: PipelineSpec, table: Table) -> tuple[FastPath, Hashable, str]:
    """The fast path, the family's key, and why those before it declined, if any did."""
    causes: dict[str, None] = {}
    for fast_path in FAST_PATHS:
        try:
            if (key := fast_path.family(spec, table)) is not None:
                return fast_path, key, "; ".join(causes)
        except Declined as declined:
            causes[str(declined)] = None
    return CLONE_AND_FIT, CLONE_AND_FIT.family(spec, table), "; ".join(causes)
