"""Clone-and-fit: the reference that every other way is held to."""

from collections.abc import Hashable, Sequence

import numpy as np

from backfold.data.table import Table
from backfold.fitting.forecasting import forecast_with
from backfold.fitting.recipe import Recipe
from backfold.fitting.training import fit_model
from backfold.fitting.workbench import Workbench


class Plain:
    name = "plain"
    reason = "no faster way is known for this kind of model"
    exact = True

    def family(self, recipe: Recipe, table: Table) -> Hashable:
        return id(recipe)

    def forecasts(self, recipes: Sequence[Recipe], bench: Workbench) -> list[np.ndarray]:
        (recipe,) = recipes
        material = bench.material(recipe.stages, recipe.named)
        with recipe.unfitted() as model:
            fit_model(model, material.sample)
        return [forecast_with(model, material.test, bench.table.classes)]


PLAIN = Plain()
