"""`track`, and what it returns."""

import os
from pathlib import Path
from typing import Any

from backfold.api.calling import public_call
from backfold.api.result import Result
from backfold.errors import InputError
from backfold.io.reading import new_table
from backfold.report.track import track_lines
from backfold.run.tracking.forecasts import NewRows
from backfold.run.tracking.judging import Tracked, judge
from backfold.run.tracking.live import Live
from backfold.stats.diff.reading import ComparedRun
from backfold.stats.tracking.reference import Reference
from backfold.store.run_folder import TRACK_FILES, check_writable, write_files
from backfold.study.reading import ReadOptions


class Tracking(Tracked):
    """How a saved model has done since its cut-off, as `track` returns it. Printing it says so in words.

    Attributes
    ----------
    predictions : DataFrame
        The scored rows, with the baseline's forecasts.
    returns : DataFrame or None
        For a study that trades, the simulated returns at each time step.

    Examples
    --------
    >>> import backfold as bf
    >>> from sklearn.linear_model import Ridge
    >>> table = bf.make_regression(400, signal=0.5)
    >>> keys = {"time": "time", "target": "y", "horizon": 1, "checks": [], "workers": 0}
    >>> tracking = bf.track(bf.backtest(table[:390], Ridge(), **keys), table)
    >>> tracking.status
    'too_few'
    """

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of track.json."""
        return self.facts.as_dict()

    @property
    def status(self) -> str:
        """The answer: "within_range", "below_range", "above_range" or "too_few"."""
        return self.facts.status

    def save(self, folder: str | Path) -> None:
        """Writes track.json, track.parquet and track_returns.parquet.

        Parameters
        ----------
        folder : str or Path
            The folder to write to.
        """
        write_files(Path(folder), self.files())

    def __repr__(self) -> str:
        return "\n".join(track_lines(self.facts))


@public_call()
def track(
    run: Result | str | Path, data: Any, trust: bool = False, out: str | Path | None = None
) -> Tracking:
    """Says whether a model's results after its cut-off are within the range that its backtest foretold.

    Parameters
    ----------
    run : Result, str or Path
        The run, or its folder.
    data : DataFrame, Polars or Arrow table, str or Path
        A table laid out as the study's was, with the later rows and their outcomes.
    trust : bool, default=False
        Whether to load the model of a run that was read from a folder. Loading it runs its code.
    out : str or Path, optional
        A folder for track.json, track.parquet and track_returns.parquet.

    Returns
    -------
    Tracking
        The status, and the live scores beside the backtest's.

    Examples
    --------
    >>> import backfold as bf
    >>> from sklearn.linear_model import Ridge
    >>> table = bf.make_regression(400, signal=0.5)
    >>> keys = {"time": "time", "target": "y", "horizon": 1, "checks": [], "workers": 0}
    >>> result = bf.backtest(table[:300], Ridge(), **keys)
    >>> bf.track(result, table).status
    'within_range'
    """
    if not isinstance(run, Result | str | os.PathLike):
        raise InputError(f"`run` must be a Result or a run's folder, not a {type(run).__name__}.")
    if out is not None:
        check_writable(Path(out), TRACK_FILES)
    result = run if isinstance(run, Result) else Result.load(run, tables=False)
    model = result.model(trust)
    backtest = ComparedRun(result.facts.name, result, result.folder)
    reference = Reference(backtest, model.trading is not None, model.baselines or ())
    read = ReadOptions.checked(model.data.get("read", {}))
    new = NewRows(reference, model, new_table(data, read))
    found = judge(Live(new, new.forecasts(reference.measures), reference, model.trading))
    tracking = Tracking(found.facts, found.predictions, found.returns)
    if out is not None:
        tracking.save(out)
    return tracking
