"""Chooses a fast path for each candidate, and gathers the candidates that are fitted together."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from backfold.data.table import Table
from backfold.fitting.fast_paths.clone_and_fit import CLONE_AND_FIT
from backfold.fitting.fast_paths.elastic import ElasticNetPath
from backfold.fitting.fast_paths.interface import Declined, FastPath
from backfold.fitting.fast_paths.logistic import LogisticPath
from backfold.fitting.fast_paths.precomputed import PRECOMPUTED, Precomputed
from backfold.fitting.fast_paths.ridge import RidgePath
from backfold.fitting.fast_paths.sizes import SizesPath
from backfold.fitting.fast_paths.trees import TreesPath
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.store.fingerprint import Fingerprints

FAST_PATHS: tuple[FastPath, ...] = (RidgePath(), ElasticNetPath(), LogisticPath(), SizesPath(), TreesPath())


@dataclass(frozen=True, eq=False)
class Family:
    """Candidates with the same transformers that one call fits."""

    fast_path: FastPath
    specs: dict[int, PipelineSpec]
    """By candidate."""
    reason: str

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


def plan_families(estimators: Sequence[Any], table: Table, sharing: bool) -> tuple[Family, ...]:
    """The families, in the order in which to fit them: those with equal transformers side by side."""
    made = {
        number: PipelineSpec({}, one, False)
        for number, one in enumerate(estimators)
        if isinstance(one, Precomputed)
    }
    fitted = {number: one for number, one in enumerate(estimators) if number not in made}
    families = _fitted_families(fitted, table, sharing)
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
    for number, spec, (fast_path, key, reason) in zip(estimators, specs, choices, strict=True):
        if isinstance(fast_path, SizesPath) and sizes[fast_path, key] == 1:
            fast_path, reason = CLONE_AND_FIT, "no other candidate differs from it in size alone"
        if fast_path is CLONE_AND_FIT and spec.transformers and uses[spec.keys[0]] > 1:
            reason += "; the steps that candidates have in common are fitted once"
        found.setdefault((fast_path, key), Family(fast_path, {}, reason)).specs[number] = spec
    first_met = {key: position for position, key in enumerate(uses)}
    return tuple(sorted(found.values(), key=lambda family: [first_met[key] for key in family.keys]))


def forks(families: Sequence[Family]) -> frozenset[bytes]:
    """The keys of the transformers whose output goes on to more than one step."""
    chains = [family.keys for family in families]
    uses = Counter(key for keys in chains for key in keys)
    return frozenset(
        key
        for keys in chains
        for depth, key in enumerate(keys, 1)
        if uses[key] > (uses[keys[depth]] if depth < len(keys) else 1)
    )


def _choose(spec: PipelineSpec, table: Table) -> tuple[FastPath, Hashable, str]:
    reason = CLONE_AND_FIT.reason
    for fast_path in FAST_PATHS:
        try:
            if (key := fast_path.family(spec, table)) is not None:
                return fast_path, key, fast_path.reason
        except Declined as declined:
            reason = str(declined)
    return CLONE_AND_FIT, CLONE_AND_FIT.family(spec, table), reason
