"""Tests of whether the search alone could explain the result."""

import numpy as np

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.sections import Table
from backfold.store.run_folder import SavedRun
from backfold.store.summary import SharpeInputs, TradingFacts


@sections.table("overfitting", "Selection", 50)
def overfitting_table(run: SavedRun) -> Table | None:
    trading = run.facts.trading
    rows = _sharpe_tests(trading, trading.inputs) if trading and trading.inputs else []
    reading = "Nothing here decides the verdict."
    if rows:
        reading += (
            " The deflated ratio is that of Bailey and López de Prado (2014). These tests take the returns as"
            " independent and unhedged, so they can be kinder than the verdict."
        )
    if found := run.facts.overfitting:
        meaning = "How often one half's winner is below the median on the other half; noise gives about 50%"
        periods = f"{found.periods:,} walk-forward periods in {found.blocks} blocks"
        inputs = f"{found.candidates:,} candidates, {periods}"
        rows.append(["Probability of overfitting", say.chance(found.probability), meaning, inputs])
        reading += " Candidates that are much alike raise the probability of overfitting without harm."
    columns = ["Test", "Result", "Meaning", "Inputs"]
    return Table("Could the search explain it?", reading, columns, rows, [1]) if rows else None


def _sharpe_tests(trading: TradingFacts, given: SharpeInputs) -> list[list[str]]:
    per_year, trials = trading.periods_per_year, say.counted(given.trials, "candidate")
    sharpe, skew, kurtosis = (say.number(one, 2) for one in (given.annual_sharpe, given.skew, given.kurtosis))
    pace = f"at {per_year:,g} a year" if per_year else "not annualised"
    return [
        [
            "Probabilistic Sharpe ratio",
            say.chance(trading.probabilistic_sharpe),
            "Confidence that the true ratio is above 0",
            f"The selected candidate's path {given.path}, on all its test rows (not the honest score): "
            f"Sharpe ratio {sharpe} from {given.observations:,} returns, {pace}; "
            f"skew {skew}, kurtosis {kurtosis}",
        ],
        [
            "Deflated Sharpe ratio",
            say.chance(trading.deflated_sharpe),
            "Confidence that it beats the luckiest of all trials; look for 95%",
            f"The same, with {trials} ever tried, "
            f"and a variance of Sharpe ratios of {say.number(given.annual_variance)}",
        ],
        [
            "Minimum track record",
            _length(trading.minimum_track_record_years, per_year),
            "Needed to show a ratio above 0 with 95% confidence",
            "As for the probabilistic ratio",
        ],
        [
            "Minimum backtest length",
            _length(trading.minimum_backtest_years, per_year),
            "With less, the luckiest trial is expected to match this ratio",
            f"The Sharpe ratio, and {trials}",
        ],
    ]


def _length(years: float | None, per_year: float | None) -> str:
    if years is None:
        return say.MISSING
    if per_year and years >= 1:
        return f"{years:,.1f} years" if years < 1000 else "over 1,000 years"
    return say.counted(int(np.ceil(years * (per_year or 1))), "step")
