"""`diff`, and what it returns."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from backfold.api.calling import public_call
from backfold.api.result import Result
from backfold.errors import InputError
from backfold.run.diffing import diff_runs
from backfold.stats.diff.reading import ComparedRun
from backfold.store.diff_summary import DiffSummary
from backfold.store.run_folder import DIFF_FILES, as_json, check_writable, read_run, write_files
from backfold.store.scheduled import resolved

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Diff:
    """How run B's score differs from run A's on the rows that they share, as `diff` returns it.

    Attributes
    ----------
    periods : DataFrame
        For each period, the scores `a` and `b`, and the difference's `value`, `low` and `high`.

    Examples
    --------
    >>> import backfold as bf
    >>> from sklearn.linear_model import Ridge
    >>> table = bf.make_regression(400, signal=0.5)
    >>> keys = {"time": "time", "target": "y", "horizon": 1, "checks": [], "workers": 0}
    >>> a = bf.backtest(table, Ridge(alpha=1e5), **keys)
    >>> b = bf.backtest(table, Ridge(alpha=1), **keys)
    >>> bf.diff(a, b).difference["low"] > 0
    True
    """

    facts: DiffSummary
    periods: pd.DataFrame

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of diff.json."""
        return self.facts.as_dict()

    @property
    def verdict(self) -> str:
        """The answer: "a_better", "b_better", "no_evidence", "identical" or "leak_suspected"."""
        return self.facts.verdict

    @property
    def difference(self) -> dict[str, Any]:
        """B's score less A's, as `value`, with its interval from `low` to `high` and its `p_value`."""
        return self.facts.difference.as_dict()

    def save(self, folder: str | Path) -> None:
        """Writes diff.html, diff.json and diff.parquet.

        Parameters
        ----------
        folder : str or Path
            The folder to write to.
        """
        from backfold.report.diff import render_diff

        contents = render_diff(self.facts, self.periods).encode(), self.periods, as_json(self.summary)
        write_files(Path(folder), dict(zip(DIFF_FILES, contents, strict=True)))

    def plot(self) -> "Figure":
        """Draws the difference in each period.

        Returns
        -------
        plotly.graph_objects.Figure
            The chart.
        """
        from backfold.report.diff import diff_chart

        return diff_chart(self.facts, self.periods).to_plotly()

    def _repr_html_(self) -> str:
        from backfold.report.diff import render_diff_card

        return render_diff_card(self.facts)

    def __repr__(self) -> str:
        return f"<Diff: {self.verdict}, B less A in {self.facts.metric} {self.facts.difference.value}>"


@public_call()
def diff(
    a: Result | str | Path, b: Result | str | Path, metric: str | None = None, out: str | Path | None = None
) -> Diff:
    """Tests whether one run is better than another, on the rows that they share. It fits nothing.

    Parameters
    ----------
    a, b : Result, str or Path
        The two runs, or their folders. No code from a folder is executed.
    metric : str, optional
        The name of a built-in metric. The default is the one that selected A, if B allows it.
    out : str or Path, optional
        A folder for diff.html, diff.json and diff.parquet.

    Returns
    -------
    Diff
        The paired difference of the two headlines, B less A.

    Examples
    --------
    >>> import backfold as bf
    >>> from sklearn.linear_model import Ridge
    >>> table = bf.make_regression(400, signal=0.5)
    >>> keys = {"time": "time", "target": "y", "horizon": 1, "checks": [], "workers": 0}
    >>> a = bf.backtest(table, Ridge(alpha=1e5), **keys)
    >>> b = bf.backtest(table, Ridge(alpha=1), **keys)
    >>> bf.diff(a, b).verdict
    'b_better'
    """
    if not isinstance(metric, str | None):
        raise InputError("`metric` must be the name of a built-in metric, such as r2 or roc_auc.")
    if out is not None:
        check_writable(Path(out), DIFF_FILES)
    found = Diff(*diff_runs(_compared("A", a), _compared("B", b), metric))
    if out is not None:
        found.save(out)
    return found


def _compared(label: str, given: Result | str | Path) -> ComparedRun:
    if isinstance(given, Result):
        return ComparedRun(label, given, given.folder)
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"Run {label} must be a Result or a run's folder, not a {type(given).__name__}.")
    return ComparedRun(label, read_run(folder := resolved(Path(given)), tables=False), folder)
