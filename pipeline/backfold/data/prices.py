"""The prices that trading reads: one for each entity and time step that has one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from backfold.data.arrays import stable_order
from backfold.data.timeline import Timeline
from backfold.errors import InputError


@dataclass(frozen=True, eq=False)
class Prices:
    """By entity, and then by time. They come from all rows, labelled or not."""

    entity: np.ndarray
    step: np.ndarray
    price: np.ndarray
    steps: int
    """How many time steps the table has."""
    rates: dict[str, np.ndarray] = field(default_factory=dict)
    """The costs that are columns, by their keys."""
    member: np.ndarray | None = None
    """With `universe`: whether the row is in it."""
    benchmark: np.ndarray | None = None
    """For each time step, its latest price."""

    @classmethod
    def of(
        cls, rows: Timeline, columns: Mapping[str, pd.Series], member: np.ndarray | None = None
    ) -> "Prices":
        """`columns` are numbers in the rows' order, by their keys in `trading`."""
        entity = rows.entity_codes
        name, price = columns["price"].name, columns["price"].to_numpy()
        _check_positive(columns["price"], rows)
        twice = np.r_[False, (rows.step[1:] == rows.step[:-1]) & (entity[1:] == entity[:-1])]
        fix = "Trading needs one row per time and entity: set `data.entity`, or drop the duplicates."
        _refuse(f"The price {name!r} is given twice", twice, rows, fix)
        order = stable_order(entity)
        order = order[~np.isnan(price[order])]
        rates = {key: _rates(columns[key], rows, entity)[order] for key in columns if key.endswith("_bps")}
        return cls(
            entity[order],
            rows.step[order].astype(np.int32),
            price[order],
            len(rows.steps),
            rates,
            None if member is None else member[order],
            _benchmark(columns["benchmark"], rows) if "benchmark" in columns else None,
        )

    def __len__(self) -> int:
        return len(self.price)

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.entity * np.int64(self.steps + 1) + self.step

    def after(self, step: np.ndarray, entity: np.ndarray) -> np.ndarray:
        """Where each entity's first price after `step` is, or would be."""
        return np.searchsorted(self._keys, entity * np.int64(self.steps + 1) + step, "right")

    def at(self, step: np.ndarray, entity: np.ndarray | None) -> np.ndarray:
        """NaN where there is no price."""
        entity = np.zeros(len(step), np.int32) if entity is None else entity
        if not len(self):
            return np.full(len(step), np.nan)
        found = self.after(step, entity) - 1
        return np.where(
            (self.entity[found] == entity) & (self.step[found] == step), self.price[found], np.nan
        )

    def before(self, steps: int) -> "Prices":
        kept = self.step < steps
        return replace(
            self,
            entity=self.entity[kept],
            step=self.step[kept],
            price=self.price[kept],
            steps=steps,
            rates={key: rate[kept] for key, rate in self.rates.items()},
            member=None if self.member is None else self.member[kept],
            benchmark=None if self.benchmark is None else self.benchmark[:steps],
        )


def _refuse(fault: str, found: np.ndarray, rows: Timeline, fix: str) -> None:
    if found.any():
        raise InputError(f"{fault} at {rows.describe(rows.time[found][0])}. {fix}")


def _check_positive(column: pd.Series, rows: Timeline) -> None:
    if column.isna().all():
        raise InputError(f"The price {column.name!r} is missing in every row. Name another column.")
    wrong = (np.isinf(column) | (column <= 0)).to_numpy()
    _refuse(
        f"The price {column.name!r} is not a positive number", wrong, rows, "Correct it, or leave it empty."
    )


def _rates(column: pd.Series, rows: Timeline, entity: np.ndarray) -> np.ndarray:
    """Each entity's latest rate. Before its first, the highest that any entity has had."""
    wrong = (np.isinf(column) | (column < 0)).to_numpy()
    _refuse(f"The cost {column.name!r} is negative or infinite", wrong, rows, "Give it in basis points.")
    highest = column.groupby(rows.step).transform("max").cummax().ffill()
    rates = column.groupby(entity).ffill().fillna(highest)
    fix = "Fill it in `prepare`, or drop the rows before its first value."
    _refuse(f"The cost {column.name!r} has no value yet", rates.isna().to_numpy(), rows, fix)
    return rates.to_numpy()


def _benchmark(column: pd.Series, rows: Timeline) -> np.ndarray:
    _check_positive(column, rows)
    by_step = column.groupby(rows.step)
    differs = (by_step.transform("max") > by_step.transform("min") * (1 + 1e-6)).to_numpy()
    fix = "Give one price for each time, such as an index's."
    _refuse(f"The benchmark {column.name!r} differs between entities", differs, rows, fix)
    return by_step.max().ffill().to_numpy()
