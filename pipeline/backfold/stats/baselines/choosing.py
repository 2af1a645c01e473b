"""The baselines that a study is held against, beside the constant."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from backfold.errors import InputError
from backfold.stats.baselines.naive import NaiveForecasts
from backfold.stats.baselines.seasons import usual_seasons
from backfold.stats.paths import Paths
from backfold.study.baselines import Baseline
from backfold.study.spec import StudySpec
from backfold.study.trading import Quantiles, Trading

WINDOW = 28
"""The labels in a moving average: four whole weeks of daily ones."""
_LEAST_SEASONAL_SHARE = 0.5


@dataclass(frozen=True)
class PlannedBaseline:
    baseline: Baseline
    """With its window or season filled in."""
    counts: Literal["always", "if_strong", "never"]
    """`never` where the user would not have past labels at hand."""
    candidate: int | None = None
    """For one of the study's models, its best candidate."""

    @property
    def key(self) -> str:
        """Its name in files."""
        own = self.baseline
        if self.candidate is not None:
            return f"candidate_{self.candidate}"
        setting = own.season or (own.window if own.window != WINDOW else None)
        return f"{own.name}_{str(setting).replace(' ', '')}" if setting else own.name


CONSTANT = PlannedBaseline(Baseline("constant"), "always")


def built_in_baselines(study: StudySpec, naive: NaiveForecasts) -> list[PlannedBaseline]:
    """Those that the study names, and those of `auto`. Refuses a season that the times do not have."""
    named = [
        PlannedBaseline(_filled(one, naive), "always")
        for one in study.baselines
        if one.is_built_in and one.name not in ("auto", "constant")
    ]
    automatic = _automatic(naive, study.split.by_entity) if Baseline("auto") in study.baselines else ()
    return list({one.baseline: one for one in (*automatic, *named)}.values())


def constant_positions(paths: Paths) -> list[PlannedBaseline]:
    """The one that the rules can hold; of two, on the side that the model's signals take more often."""
    kinds = {_constant_side(trader.rules) for trader in paths.used_traders} - {None}
    name = next(iter(kinds), None)
    if len(kinds) > 1 or name == "by exposure":
        exposure = paths.outcomes(0).trade(paths.forecast(0)).by_step()["net_exposure"]
        name = "always_long" if exposure.sum() >= 0 else "always_short"
    elif name == "by signals":
        lean = sum(np.sign(outcomes.signal(forecast)).sum() for outcomes, forecast in paths)
        name = "always_long" if lean >= 0 else "always_short"
    return [PlannedBaseline(Baseline(name), "if_strong")] if name else []


def _constant_side(rules: Trading) -> str | None:
    """The constant position that the rules can hold, or what decides it."""
    if rules.side:
        return "every_bet"
    if isinstance(rule := rules.position, Quantiles):
        return "always_short" if not rule.top else None if rule.bottom else "always_long"
    if rule == "long_only":
        return "always_long"
    # A function may hold one side whatever the signals say.
    return "by exposure" if callable(rule) else None if rules.ranks else "by signals"


def _automatic(naive: NaiveForecasts, by_entity: bool) -> Iterator[PlannedBaseline]:
    timeline = naive.table.timeline.without_unlabelled()
    if len(timeline.entities) > 1 and not by_entity:
        yield PlannedBaseline(Baseline("entity_mean"), "if_strong")
    seasonal = (
        Baseline("seasonal", season=season)
        for season in usual_seasons(timeline)
        if naive.seasonal_share(season) >= _LEAST_SEASONAL_SHARE
    )
    for baseline in (Baseline("last_value"), Baseline("moving_average", WINDOW), *seasonal):
        yield PlannedBaseline(baseline, "never" if naive.past.delay is None else "if_strong")


def _filled(baseline: Baseline, naive: NaiveForecasts) -> Baseline:
    if baseline.name == "moving_average":
        return replace(baseline, window=baseline.window or WINDOW)
    if baseline.name != "seasonal":
        return baseline
    if not (season := baseline.season or next(iter(usual_seasons(naive.table.timeline)), None)):
        raise InputError("baselines: these times have no usual season. Give one, such as {seasonal: 7}.")
    if not naive.seasonal_share(season):
        raise InputError(
            f"baselines: no two rows lie a whole number of seasons of {season} apart. "
            "Give a season that the times follow, or give it in time steps."
        )
    return replace(baseline, season=season)
