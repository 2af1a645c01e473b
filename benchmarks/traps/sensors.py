"""Mistakes with sensors and machines."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import butter, filtfilt, lfilter
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from .case import Study, study, trap
from .tables import EXPANDING, KFOLD, boiler, clock, panel


@trap("github.com/sktime/sktime/issues/69", r"filled_reading|look.?ahead|later rows")
def gaps_interpolated(rng: Generator, mistake: bool) -> Study:
    """Missing readings are interpolated towards the next one. The twin carries the last one forward."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        filled = rows["temperature"].interpolate() if mistake else rows["temperature"].ffill()
        return rows.assign(filled_reading=filled.fillna(60))

    table = boiler(rng, 2000)
    table["temperature"] = table["temperature"].mask(rng.random(len(table)) < 0.25)
    table["y"] = table["temperature"].shift(-1)
    return study(
        table,
        Ridge(),
        ["filled_reading", "fuel"],
        prepare=prepare,
        split=EXPANDING,
        metrics="neg_mean_absolute_error",
    )


@trap(
    "Kaufman and others (2012), Leakage in data mining, on the no-time-machine rule",
    r"life_used|look.?ahead|later rows",
)
def age_scaled_by_lifetime(rng: Generator, mistake: bool) -> Study:
    """A machine's age is scaled by the age at which it failed. The twin scales by the rated life."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        life = rows.groupby("machine")["age"].transform("max") if mistake else 100
        return rows.assign(life_used=rows["age"] / life)

    def machine() -> pd.DataFrame:
        life, start = int(rng.integers(15, 100)), int(rng.integers(600))
        age = np.arange(1, life + 1)
        vibration = 2.5 * np.exp((age - life) / 4) + rng.normal(size=life)
        return clock(start + life).iloc[start:].assign(age=age, vibration=vibration, y=(life - age < 2) * 1)

    table = panel("machine", [machine() for _ in range(90)])
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.05))
    return study(table, model, ["life_used", "vibration"], entity="machine", prepare=prepare, horizon=2)


@trap(
    "Kim and others (2022), Towards a rigorous evaluation of time-series anomaly detection",
    r"look.?ahead|later rows|future|(reads|uses|depends on) .{0,20}(label|target)",
)
def point_adjustment(rng: Generator, mistake: bool) -> Study:
    """One alarm inside a labelled fault is spread over the whole fault, by reading the labels."""

    def detector(rows: pd.DataFrame, threshold: float) -> np.ndarray:
        alarm = rows["vibration"] > threshold
        if mistake:
            stretch = rows["y"].diff().ne(0).cumsum()
            alarm |= alarm.groupby(stretch).transform("any") & (rows["y"] == 1)
        return alarm.to_numpy(dtype=int)

    fault = np.repeat(rng.random(800) < 0.2, 3).astype(int)
    table = clock(len(fault), "10min").assign(vibration=3 * fault + rng.normal(size=len(fault)), y=fault)
    models = {"detector": {"function": detector, "grid": {"threshold": [2.0, 2.5]}}}
    return study(table, models, ["vibration"], horizon=0, metrics="f1")


@trap(
    "Bifet and others (2013), Pitfalls in benchmarking data stream classification",
    r"last (value|class|label)|persistence|no.change",
)
def occupied_now_occupied_next(rng: Generator, mistake: bool) -> Study:
    """A room's next state is forecast from its present one. The twin's door sensor foretells changes."""
    change = rng.random(3000) < 0.1
    state = np.cumsum(np.r_[0, change]) % 2
    door = rng.random(3000) < np.where(change, 0.7, 0.01)
    table = clock(3000, "15min").assign(occupied=state[:-1], door=door.astype(int), y=state[1:])
    features = ["occupied"] if mistake else ["occupied", "door"]
    return study(table, DecisionTreeClassifier(max_depth=2), features, metrics="accuracy", split=EXPANDING)


class LowPass(TransformerMixin, BaseEstimator):
    """Adds a low-pass copy of the first column."""

    def __init__(self, zero_phase: bool = False) -> None:
        self.zero_phase = zero_phase

    def fit(self, X: pd.DataFrame, y: pd.Series | None = None) -> Self:
        self.mean_ = np.asarray(X)[:, 0].mean()
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        reading, (b, a) = np.asarray(X)[:, 0] - self.mean_, butter(2, 0.2)
        smooth = filtfilt(b, a, reading, padlen=0) if self.zero_phase else lfilter(b, a, reading)
        return np.column_stack([X, smooth])


@trap(
    "github.com/gonzalopezgil/xlstm-ts/issues/2, where the two-sided filter is a wavelet",
    r"look.?ahead|later rows|future",
)
def zero_phase_filter_in_a_step(rng: Generator, mistake: bool) -> Study:
    """A pipeline step denoises forwards and backwards."""
    model = make_pipeline(LowPass(mistake), Ridge())
    return study(boiler(rng), model, ["temperature", "fuel"], split={"scheme": "holdout", "train": "60%"})


@trap(
    "Ambroise and McLachlan (2002), Selection bias in gene extraction",
    r"channel_score|look.?ahead|later rows",
)
def channels_selected_on_all_rows(rng: Generator, mistake: bool) -> Study:
    """The channels that best match the target are picked on all rows. The twin's are fixed beforehand."""
    channels = pd.DataFrame(rng.normal(size=(500, 300))).add_prefix("channel_")

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        readings = rows[list(channels)]
        chosen = readings.corrwith(rows["y"]).nlargest(20).index if mistake else readings.columns[:20]
        return rows[["time", "humidity", "y"]].assign(channel_score=readings[chosen].mean(axis=1))

    humidity = rng.normal(size=500)
    table = clock(500).assign(humidity=humidity, y=0.6 * humidity + rng.normal(size=500)).join(channels)
    return study(table, Ridge(), ["channel_score", "humidity"], prepare=prepare, horizon=0, split=KFOLD)


@trap("Dwork and others (2015), The reusable holdout", r"candidates|trials|earlier runs?|ledger")
def features_tried_one_run_at_a_time(rng: Generator, mistake: bool) -> list[Study]:
    """Each of 60 useless probes gets a run, and the best is run last. Among the twin's, one is real."""
    probes = pd.DataFrame(rng.normal(size=(500, 60))).add_prefix("probe_")
    table = (
        clock(500).assign(y=rng.normal(size=500) + (0 if mistake else 0.6) * probes["probe_7"]).join(probes)
    )
    train, test = table.iloc[:249], table.iloc[250:]
    order = sorted(
        probes, key=lambda name: Ridge().fit(train[[name]], train["y"]).score(test[[name]], test["y"])
    )
    split = {"scheme": "holdout", "train": "50%"}
    return [study(table, Ridge(), [probe], split=split) for probe in order]
