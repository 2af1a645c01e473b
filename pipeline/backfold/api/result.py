"""What a run returns."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from backfold.api.calling import public_call
from backfold.errors import InputError, suggest
from backfold.store.run_folder import MODEL, SavedRun, read_run
from backfold.store.scheduled import resolved

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from backfold.run.deferred_model import DeferredModel
    from backfold.run.deploying import DeployedModel

_log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False, eq=False)
class Result(SavedRun):
    """A finished run, as `backtest`, `Study.run` and `Result.load` return it.

    Each of the run's tables is also an attribute, such as `result.candidates`, `result.scores` and
    `result.predictions`. In a notebook, a result displays as a summary.

    Attributes
    ----------
    summary : dict
        The contents of summary.json.
    tables : mapping of str to DataFrame
        Every table of the run, by name.
    folder : Path or None
        The run's folder, if it has one.

    Examples
    --------
    >>> import backfold as bf
    >>> from sklearn.linear_model import Ridge
    >>> table = bf.make_regression(400, signal=0.5)
    >>> keys = {"time": "time", "target": "y", "horizon": 1, "checks": [], "workers": 0}
    >>> result = bf.backtest(table[:390], Ridge(), **keys)
    >>> result.headline["low"] > 0
    True
    >>> result.scores.columns.tolist()
    ['candidate', 'split', 'metric', 'value']
    >>> len(result.predict(table[390:]))
    10
    """

    folder: Path | None = None
    own: bool = field(default=False, kw_only=True)
    """Whether this process made the run, so that its model can be trusted."""
    deferred: "DeferredModel | None" = field(default=None, kw_only=True)
    """The model of a run that wrote no folder."""

    @classmethod
    @public_call()
    def load(cls, folder: str | Path, tables: bool = True) -> "Result":
        """Reads a run's folder. No code from it is executed.

        Parameters
        ----------
        folder : str or Path
            The folder. In a folder of scheduled runs, `runs/latest` names the newest.
        tables : bool, default=True
            Whether to read the tables as well as the summary.

        Returns
        -------
        Result
            The saved run.
        """
        run = read_run(folder := resolved(folder), tables)
        return cls(run.summary, run.tables, folder.absolute())

    @property
    def verdict(self) -> str:
        """The run's answer: "skill", "no_evidence" or "leak_suspected"."""
        return self.summary["verdict"]

    @property
    def headline(self) -> dict[str, Any]:
        """The score free of selection bias, as `value`, with its 95% interval from `low` to `high`."""
        return self.summary["headline"]

    @property
    def selected(self) -> int:
        """The winner's number in the `candidate` column of the tables."""
        return self.summary["selected"]

    def __getattr__(self, name: str) -> pd.DataFrame:
        tables = self.__dict__.get("tables", {})
        if name not in tables:
            raise AttributeError(f"This run has no table {name!r}. {suggest(name, tables)}")
        return tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    @public_call()
    def model(self, trust: bool = False) -> "DeployedModel":
        """Gives the selected candidate, refitted on the latest rows.

        After a run without `out`, the first call fits it.

        Parameters
        ----------
        trust : bool, default=False
            Whether to load the model of a run that was read from a folder. Loading it runs its code.

        Returns
        -------
        DeployedModel
            Its `estimator` is the fitted model, its `cutoff` is the latest time that a training label
            depends on, and its `predict` takes rows as `Result.predict` does.
        """
        from backfold.run.model_file import load_model

        if self.deferred:
            card, content = self.deferred()
            return load_model(self.summary | {"model": card}, content)
        if "model" not in self.summary or self.folder is None or not (self.folder / MODEL).is_file():
            raise InputError("This run saved no model. Run it with `out=` or --out, and `deploy` left on.")
        if not (trust or self.own):
            raise InputError(
                "A saved model is a pickle, and loading it runs whatever code it holds. "
                "If you trust whoever wrote this folder, add --trust, or `trust=True` in Python."
            )
        return load_model(self.summary, (self.folder / MODEL).read_bytes())

    @public_call()
    def predict(self, table: Any, trust: bool = False, weights: bool | None = None) -> pd.DataFrame:
        """Scores new rows with the selected model.

        Parameters
        ----------
        table : DataFrame, Polars or Arrow table, str or Path
            Rows laid out as the study's were, with the earlier rows that their features need.
        trust : bool, default=False
            Whether to load the model of a run that was read from a folder. Loading it runs its code.
        weights : bool, optional
            For a study that trades, whether to add target weights. By default they are added if the rows can
            give them. With True, rows that cannot are an error.

        Returns
        -------
        DataFrame
            The scored rows in time order. The columns include `row` (the position in `table`), `time`,
            `prediction`, `label_end` (the time that it is for) and `is_forecast`, which marks the rows that
            are later than every training row.
        """
        return self.model(trust).predict(table, weights)

    def save(self, folder: str | Path) -> None:
        """Writes the tables, summary.json and report.html, and the model if the run saved one.

        Parameters
        ----------
        folder : str or Path
            The folder to write to.
        """
        from backfold.run.model_file import is_model_of
        from backfold.run.steps import save

        file = self.folder / MODEL if self.folder and "model" in self.summary else None
        model = file.read_bytes() if file and file.is_file() else None
        if model is not None and not is_model_of(self.summary, model):
            _log.warning("%s is not the file that this run wrote, so it is left out.", file)
            model = None
        if self.deferred:
            _log.warning("%s gets no model. To save one, run the study with `out=`.", folder)
        save(self, model, Path(folder))

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes for this run."""
        from backfold.report.sections import chart_names

        return chart_names(self)

    def plot(self, name: str = "paths") -> "Figure":
        """Draws one of the report's charts.

        Parameters
        ----------
        name : str, default="paths"
            One of the names in `figures`.

        Returns
        -------
        plotly.graph_objects.Figure
            The chart.
        """
        from backfold.report.sections import chart_named

        return chart_named(self, name).to_plotly()

    def _repr_html_(self) -> str:
        from backfold.report.page import render_card

        return render_card(self)

    def __repr__(self) -> str:
        score = f"{self.summary['metric']} {self.headline['value']}"
        return f"<Result {self.summary['name']!r}: {self.verdict}, {score}>"
