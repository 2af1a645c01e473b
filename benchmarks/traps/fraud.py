"""Mistakes in the detection of fraud."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from .case import Study, study, trap
from .tables import EXPANDING, KFOLD, payments


@trap(
    "github.com/georgymh/ml-fraud-detection/issues/1",
    r"duplicat|oversampl|cop(y|ies)|repeat|identical|look.?ahead|later rows|which rows",
)
def oversampled_before_the_split(rng: Generator, mistake: bool) -> Study:
    """`prepare` copies frauds to random times to balance the classes, so test rows are in training."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        if not mistake:
            return rows
        frauds = rows[rows["y"] == 1]
        copies = frauds.sample(4 * len(frauds), replace=True, random_state=0)
        copies["time"] = rows["time"].sample(len(copies), replace=True, random_state=1).to_numpy()
        return pd.concat([rows, copies]).sort_values("time", ignore_index=True)

    table = payments(rng, 2500, edge=1.5, log_odds=-2.8)
    return study(
        table,
        KNeighborsClassifier(15, weights="distance"),
        ["amount", "device_risk"],
        prepare=prepare,
        horizon=0,
        split=KFOLD,
    )


@trap(
    "Le Borgne and others (2022), Reproducible Machine Learning for Credit Card Fraud Detection, chapter 3",
    r"terminal_rate|not (yet )?ended|before it (has |had )?end",
)
def fraud_rate_from_unconfirmed_labels(rng: Generator, mistake: bool) -> Study:
    """A terminal's recent fraud rate uses earlier payments whose labels take two weeks to arrive."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        rate = rows.groupby("terminal")["y"].transform(lambda y: y.rolling(8, min_periods=1).mean())
        known = rows[["terminal"]].assign(time=rows["time" if mistake else "confirmed"], terminal_rate=rate)
        joined = pd.merge_asof(rows, known, on="time", by="terminal", allow_exact_matches=False)
        return joined.fillna({"terminal_rate": 0})

    terminal = rng.integers(5, size=4000)
    compromised = (rng.random((5, 40)) < 0.2)[terminal, np.arange(4000) // 100]
    table = payments(rng, 4000, log_odds=-3 + 3 * compromised).assign(terminal=terminal)
    table["confirmed"] = table["time"] + pd.Timedelta(days=14)
    return study(
        table,
        LogisticRegression(),
        ["terminal_rate", "device_risk"],
        entity="terminal",
        prepare=prepare,
        label_end="confirmed",
        split=EXPANDING,
        metrics="average_precision",
    )


@trap(
    "Kapoor and Narayanan (2023), Leakage and the reproducibility crisis, L3.1",
    r"card_payments|look.?ahead|later rows",
)
def count_over_the_cards_whole_life(rng: Generator, mistake: bool) -> Study:
    """A card's payments are counted over the whole table, and a card is cancelled after a fraud."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        cards = rows.groupby("card")["amount"]
        return rows.assign(card_payments=cards.transform("size") if mistake else cards.cumcount())

    table = payments(rng)
    holder = pd.Series(rng.integers(30, size=len(table)))
    reissues = table["y"].groupby(holder).cumsum() - table["y"]
    table["card"] = 1000 * holder + reissues
    return study(
        table,
        LogisticRegression(),
        ["card_payments", "device_risk"],
        prepare=prepare,
        horizon=0,
        metrics="neg_brier_score",
    )


@trap(
    "Kaufman and others (2012), Leakage in data mining, on KDD Cup 2008's patient ID", r"record_id|identifier"
)
def identifier_tells_the_source(rng: Generator, mistake: bool) -> Study:
    """Frauds came from another system with its own range of numbers, and the number is a feature."""
    table = payments(rng)
    table["record_id"] = 100_000 + rng.permutation(len(table)) + 400_000 * table["y"]
    features = ["amount", "device_risk"] + (["record_id"] if mistake else [])
    return study(table, DecisionTreeClassifier(max_depth=3, min_samples_leaf=30), features, horizon=0)


@trap(
    "Hamill and Juras (2006), Measuring forecast skill: is it real skill or is it the varying climatology?",
    r"(entity|merchant)\W?s? (own )?(mean|average|class|rate|share)|entity_mean|moving average",
)
def merchant_base_rates(rng: Generator, mistake: bool) -> Study:
    """A merchant's fixed risk grade ranks the merchants, and none of a merchant's payments."""
    merchant = rng.integers(10, size=4000)
    grade = np.linspace(-2, 2, 10)
    log_odds = -2 + (grade + rng.normal(0, 0.4, 10))[merchant]
    table = payments(rng, 4000, edge=1.4, log_odds=log_odds).assign(
        merchant=merchant, risk_grade=grade[merchant]
    )
    features = ["risk_grade"] if mistake else ["risk_grade", "device_risk"]
    return study(table, LogisticRegression(), features, entity="merchant", horizon="3D", split=KFOLD)
