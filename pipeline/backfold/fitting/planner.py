"""Chooses a way for each candidate, and gathers the candidates that are fitted together."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from backfold.data.table import Table
from backfold.fitting.recipe import Recipe
from backfold.fitting.ways.elastic import ElasticWay
from backfold.fitting.ways.interface import Declined, Way
from backfold.fitting.ways.logistic import LogisticWay
from backfold.fitting.ways.plain import PLAIN
from backfold.fitting.ways.ridge import RidgeWay
from backfold.fitting.ways.sizes import SizesWay
from backfold.fitting.ways.trees import TreesWay
from backfold.store.fingerprint import Fingerprints

WAYS: tuple[Way, ...] = (RidgeWay(), ElasticWay(), LogisticWay(), SizesWay(), TreesWay())


@dataclass(frozen=True, eq=False)
class Family:
    """Candidates with the same stages that one call fits."""

    way: Way
    recipes: dict[int, Recipe]
    """By candidate."""
    reason: str

    @property
    def members(self) -> tuple[int, ...]:
        return tuple(self.recipes)

    @property
    def method(self) -> str:
        """Part of a stored fit's key."""
        return PLAIN.name if self.way.exact else self.way.name

    @property
    def keys(self) -> tuple[bytes, ...]:
        return next(iter(self.recipes.values())).keys


def plan_families(estimators: Sequence[Any], table: Table, sharing: bool) -> tuple[Family, ...]:
    """The families, in the order in which a training set should meet them: equal stages side by side."""
    if not sharing:
        return tuple(
            Family(PLAIN, {number: Recipe.whole(estimator, table.features)}, "sharing is off")
            for number, estimator in enumerate(estimators)
        )
    fingerprints = Fingerprints()
    recipes = [Recipe.apart(estimator, table.features, fingerprints) for estimator in estimators]
    uses = Counter(key for recipe in recipes for key in recipe.keys)
    found: dict[tuple[Way, Hashable], Family] = {}
    choices = [_choose(recipe, table) for recipe in recipes]
    sizes = Counter(choice[:2] for choice in choices)
    for number, (recipe, (way, key, reason)) in enumerate(zip(recipes, choices, strict=True)):
        if isinstance(way, SizesWay) and sizes[way, key] == 1:
            way, reason = PLAIN, "no other candidate differs from it in size alone"
        if way is PLAIN and recipe.stages and uses[recipe.keys[0]] > 1:
            reason += "; the steps that candidates have in common are fitted once"
        found.setdefault((way, key), Family(way, {}, reason)).recipes[number] = recipe
    first_met = {key: place for place, key in enumerate(uses)}
    return tuple(sorted(found.values(), key=lambda family: [first_met[key] for key in family.keys]))


def forks(families: Sequence[Family]) -> frozenset[bytes]:
    """The keys of the stages whose output goes on to more than one step."""
    chains = [family.keys for family in families]
    uses = Counter(key for keys in chains for key in keys)
    return frozenset(
        key
        for keys in chains
        for depth, key in enumerate(keys, 1)
        if uses[key] > (uses[keys[depth]] if depth < len(keys) else 1)
    )


def _choose(recipe: Recipe, table: Table) -> tuple[Way, Hashable, str]:
    reason = PLAIN.reason
    for way in WAYS:
        try:
            if (key := way.family(recipe, table)) is not None:
                return way, key, way.reason
        except Declined as declined:
            reason = str(declined)
    return PLAIN, PLAIN.family(recipe, table), reason
