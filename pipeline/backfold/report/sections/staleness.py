"""The staleness check: the score against the model's age, and how often to retrain."""

import numpy as np
import pandas as pd

from backfold.checks.staleness import StalenessFacts
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart, Spec
from backfold.report.sections import Card
from backfold.report.shown_metric import ShownMetric
from backfold.stats.ageing import TOLERANCE
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Score, Summary

# Each with its length in days.
_UNITS = {"year": 365.25, "month": 365.25 / 12, "day": 1, "hour": 1 / 24, "minute": 1 / 1440}


@sections.CARDS.add(25)
def retraining_card(summary: Summary) -> Card | None:
    if not (found := summary.check("staleness", StalenessFacts)):
        return None
    if found.found is None:
        return Card("Retraining", "Cannot tell", "Too little data to compare ages")
    longest, places = _length(found, found.ages), say.places_for(found.loss)
    if found.retrain_every is None:
        most = say.number(max(0, found.loss.high or 0), places)
        return Card("Retraining", "No ageing shown", f"Waiting {longest} could still cost up to {most}")
    cost = (
        f"Waiting {longest} costs {say.number(found.loss.value, places)} ({say.p_text(found.loss.p_value)})"
    )
    every = f"Every {_length(found, found.retrain_every)}" + " or sooner" * (found.retrain_every == 1)
    return Card("Retraining", every, cost, "neutral" if found.retrain_every == found.ages else "warn")


@sections.chart("staleness", "Time", 15, needs="the staleness check")
def staleness_chart(run: SavedRun) -> Chart | None:
    if not (found := run.facts.check("staleness", StalenessFacts)):
        return None
    table, (unit, window) = run.tables["staleness"], _unit(found, found.ages)
    if not np.isfinite(table["value"]).any():
        return None
    ages, metric = table["age"].to_numpy(), ShownMetric(run.facts.metric)
    costs = table.filter(like="mean_loss").set_axis(["value", "low", "high"], axis=1)
    table, cost = metric.table(table), f"{'Rise' if metric.is_error else 'Loss'} of {metric.label}"
    reach = {"range": [0, (found.ages + 0.3) * window]}
    panels = [
        kit.panel(
            [_points("Score", (ages + 0.5) * window, table, kit.BLUE)],
            kit.axis(f"{say.capital(unit)}s since the model was trained", **reach),
            kit.axis(metric.axis_title),
            280,
        ),
        kit.panel(
            [_points("Cost of waiting", (ages + 1) * window, costs, kit.AMBER)],
            kit.axis(f"{say.capital(unit)}s between retrainings", **reach),
            kit.axis(cost, **kit.ZERO_LINE),
            280,
        ),
    ]
    reading = (
        "The first chart scores older and older models on the same rows. The second shows what waiting "
        f"costs, against retraining every {_length(found, 1)}. Bars are 95% intervals. "
    )
    scores = kit.data(table, value=metric.title, **kit.INTERVAL)
    scores.insert(0, f"Age in {unit}s", (ages + 0.5) * window)
    waits = kit.data(costs, value=cost, low="Its 95% low", high="Its 95% high")
    waits.insert(0, f"Wait in {unit}s", (ages + 1) * window)
    return Chart("When to retrain", reading + _advice(found, costs), panels, scores.join(waits))


@sections.METHOD.add(85)
def staleness_method(run: SavedRun) -> str | None:
    if not (found := run.facts.check("staleness", StalenessFacts)):
        return None
    return (
        f"To compare ages, the selected candidate was refitted every {_length(found, 1)}, each time on the "
        f"latest {found.training_rows:,} rows whose labels had ended."
    )


def _advice(found: StalenessFacts, costs: pd.DataFrame) -> str:
    longest, every = _length(found, found.ages), found.retrain_every
    weak = " Even a new model did no better than a constant on these rows." * ((found.lead or 0) <= 0)
    if found.found is None:
        return "There is too little data to tell whether the model ages."
    if every is None:
        most = say.number(max(0, found.loss.high or 0), say.places_for(found.loss))
        return (
            f"No loss with age can be shown. Waiting {longest} could still cost up to {most}, and longer "
            f"waits were not tested.{weak}"
        )
    if every == 1:
        return (
            f"The model ages: waiting {longest} costs {say.with_interval(found.loss)}. Retrain it every "
            f"{_length(found, 1)} or sooner; shorter waits were not tested.{weak}"
        )
    cost = say.with_interval(Score(**costs.iloc[every - 1].to_dict()))
    return (
        f"The model ages. Retrain it every {_length(found, every)}, which costs {cost}. That is the longest "
        f"wait tested that loses at most {TOLERANCE:.0%} of a new model's lead over a constant.{weak}"
    )


def _points(name: str, x: np.ndarray, table: pd.DataFrame, colour: str) -> Spec:
    texts = [
        say.with_interval(Score(value=row.value, low=row.low, high=row.high)) for row in table.itertuples()
    ]
    trace = kit.dots(name, kit.numbers(x), table["value"], colour, error_y=kit.error_bars(table, colour))
    return trace | {"mode": "lines+markers", "line": {"color": colour}} | kit.hover("%{hovertext}", texts)


def _unit(found: StalenessFacts, windows: int) -> tuple[str, float]:
    """The largest unit of which so many windows make three, and a window's length in it."""
    days = found.window_days or 0
    fitting = ((name, days / length) for name, length in _UNITS.items() if windows * days >= 3 * length)
    return next(fitting, ("time step", found.window_steps))


def _length(found: StalenessFacts, windows: int) -> str:
    unit, window = _unit(found, windows)
    return say.counted(round(windows * window), unit)
