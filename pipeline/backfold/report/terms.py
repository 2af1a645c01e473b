"""The field's terms, each explained under the first figure of a section that uses it."""

import re

from backfold.report.charts.kit import Chart
from backfold.report.sections import Table

_TERMS = {
    "Candidate": ("candidate", "one model with one choice of settings"),
    "Selection-biased": (
        "selection-biased",
        "too good, since the same rows chose the candidate and scored it",
    ),
    "Honest score": ("honest score", "the score at the top of the page, from rows that chose nothing"),
    "Baseline": ("baseline", "a simple rule that a model has to beat"),
    "Lead": (r"lead\b", "how much better the model scored than the baseline; below 0, it scored worse"),
    "95% interval": ("95% interval", "the range of true values that the data leave plausible"),
    "p": (r"p [=<]", "how often luck alone would do as well; under 0.05 counts as evidence"),
    "Split": (r"splits?\b", "one division of the rows into some to train on and others to test on"),
    "Path": (r"paths?\b", "one whole backtest, pieced together from the splits"),
    "Median path": ("median path", "the path whose result is in the middle"),
    "Walk-forward": ("walk-forward", "trained on the past only, as in real use"),
    "Step": (r"steps?\b", "one time in the data, such as a day of daily data"),
    "Label": (r"labels?\b", "the outcome that a row is to predict"),
    "Feature": ("feature", "a column that the model predicts from"),
    "Entity": (
        "entit(y|ies)",
        "one of the things that have a series of their own, such as a stock or a shop",
    ),
    "Purged": ("purge", "kept out of training, because its label overlaps the test rows in time"),
    "Embargoed": ("embargo", "kept out of training, to leave a further gap beside the test rows"),
    "Leak": ("leak", "information that the model had in the test, and would not have in real use"),
    "Fit": (r"fits\b", "training one candidate on one split"),
    "Precision": ("precision", "the share of alerts that are right"),
    "Recall": ("recall", "the share of real cases that are caught"),
    "Threshold": ("threshold", "how sure the model must be to raise an alert"),
    "Sharpe ratio": ("sharpe", "the mean return divided by its volatility"),
    "Volatility": ("volatility", "the standard deviation of returns"),
    "Sortino ratio": ("sortino", "like the Sharpe ratio, but only losses count as risk"),
    "Calmar ratio": ("calmar", "the return divided by the deepest drawdown"),
    "Drawdown": ("drawdown", "the loss since the account's last peak"),
    "Hedged": ("(un)?hedged", "with the part that only follows the market taken out"),
    "Beta": ("beta", "how far the strategy moves when the market moves by 1"),
    "Turnover": ("turnover", "the amount bought and sold, relative to the account"),
    "Exposure": ("exposure", "the share of the account that is invested"),
    "Long and short": (r"short side|long (plus|minus)", "bets on a rise, and on a fall"),
    "bp": (r"bp\b|basis point", "a basis point, which is 0.01%"),
    "Break-even cost": ("break-even", "the cost of a trade at which the profit is gone"),
    "Signal": (r"signals\b", "the forecast by which the entities are ranked"),
    "Rank correlation": ("rank (auto)?correlation", "how well two orders agree, from -1 to 1"),
    "Skew and kurtosis": ("kurtosis", "how lopsided the returns are, and how heavy their tails"),
}


def new_terms(figure: Chart | Table, explained: set[str]) -> dict[str, str]:
    """Those that the figure uses and that are not yet in `explained`, to which they are added."""
    words = [figure.title, figure.reading]
    if isinstance(figure, Table):
        words += [*figure.columns, *(row[0] for row in figure.rows[:30] if isinstance(row[0], str))]
    else:
        words += [trace.get("name", "") for panel in figure.panels for trace in panel["data"]]
        words += [] if figure.data is None else list(figure.data)
    text = " ".join(words).lower()
    found = {
        term: meaning
        for term, (pattern, meaning) in _TERMS.items()
        if term not in explained and re.search(rf"\b(?:{pattern})", text)
    }
    explained.update(found)
    return found
