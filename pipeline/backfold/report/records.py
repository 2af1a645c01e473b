"""The returns that the tear sheet shows: the headline's first, and then the best candidate's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from backfold.report import wording as say
from backfold.store.lazy_tables import LazyTable, as_they_are, rows_of
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Summary
from backfold.trading.performance import median_path, performance, sharpe_ratio


@dataclass(frozen=True, eq=False)
class Record:
    """Figures come from the table of returns, so the runs of earlier releases get them too."""

    summary: Summary
    table: pd.DataFrame | LazyTable
    selection_biased: bool

    @property
    def per_year(self) -> float | None:
        assert self.summary.trading
        return self.summary.trading.periods_per_year

    @cached_property
    def sharpe(self) -> pd.Series:
        """Of each path."""
        nets = (net.to_numpy() for net in self.nets())
        return pd.Series([sharpe_ratio(net) * (self.per_year or 1) ** 0.5 for net in nets])

    def nets(self) -> Iterator[pd.Series]:
        """Each path's net returns in turn, since a long series' paths are too large to hold together."""
        return (rows_of(self.table, path, ["net"])["net"] for path in range(self.summary.paths))

    @cached_property
    def path(self) -> int:
        return median_path(self.sharpe)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Of the median path."""
        return rows_of(self.table, self.path)

    @cached_property
    def figures(self) -> dict[str, float]:
        return performance(self.rows, self.per_year or 1)

    @property
    def benchmark(self) -> np.ndarray:
        return np.nan_to_num(self.rows["benchmark" if "benchmark" in self.rows else "market"].to_numpy())

    @property
    def benchmark_name(self) -> str:
        if "benchmark" not in self.rows:
            return "Market"
        return "Benchmark" if self.summary.study["trading"].get("benchmark") else "Buy and hold"

    @property
    def benchmark_meaning(self) -> str:
        column = say.clipped(self.summary.study["trading"].get("benchmark"), 40)
        return {
            "Market": "The market is equal weights, rebalanced at every step, with no costs.",
            "Benchmark": f"The benchmark is the column “{column}”, with no costs.",
            "Buy and hold": "Buy and hold buys equal amounts at the start and keeps them, with no costs.",
        }[self.benchmark_name]

    @property
    def name(self) -> str:
        return "Best candidate (selection-biased)" if self.selection_biased else "Strategy"

    @property
    def meaning(self) -> str:
        if self.selection_biased:
            return "the selected candidate. These rows helped to select it, so expect less"
        if self.summary.headline.method == "single":
            return "the model's out-of-sample predictions"
        return "the predictions behind the honest score, whose candidates were chosen without their rows"

    @property
    def path_name(self) -> str:
        return "the median path" if self.summary.paths > 1 else "the backtest"

    def titled(self, title: str) -> str:
        return f"{title}: the best candidate, selection-biased" if self.selection_biased else title


def records(run: SavedRun) -> list[Record]:
    """None without trading. The best candidate is left out where its returns are the headline's."""
    facts, tables = run.facts, as_they_are(run.tables)
    if not facts.trading:
        return []
    winner = tables.get("winner_returns", tables["returns"])
    if (headline := tables.get("headline_returns")) is None:
        return [Record(facts, winner, facts.headline.method != "single")]
    honest, best = Record(facts, headline, False), Record(facts, winner, True)
    same = all(map(partial(np.array_equal, equal_nan=True), honest.nets(), best.nets()))
    return [honest] if same else [honest, best]
