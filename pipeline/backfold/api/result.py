"""What a run returns."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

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
    """A finished run. Each table is an attribute: `result.scores`, `result.predictions` and so on."""

    folder: Path | None = None
    own: bool = field(default=False, kw_only=True)
    """Whether this process made the run, so that its model can be trusted."""
    deferred: "DeferredModel | None" = field(default=None, kw_only=True)
    """The model of a run that wrote no folder."""

    @classmethod
    def load(cls, folder: str | Path, tables: bool = True) -> "Result":
        """Reads a run's folder, which may be `runs/latest`. No code from it is executed."""
        run = read_run(folder := resolved(folder), tables)
        return cls(run.summary, run.tables, folder.absolute())

    @property
    def verdict(self) -> str:
        return self.summary["verdict"]

    @property
    def headline(self) -> dict[str, Any]:
        """The score of the whole procedure "pick the best candidate": `value`, `low`, `high`."""
        return self.summary["headline"]

    @property
    def selected(self) -> int:
        return self.summary["selected"]

    def __getattr__(self, name: str) -> pd.DataFrame:
        tables = self.__dict__.get("tables", {})
        if name not in tables:
            raise AttributeError(f"This run has no table {name!r}. {suggest(name, tables)}")
        return tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def model(self, trust: bool = False) -> "DeployedModel":
        """The selected candidate, refitted on the latest rows. A loaded run's needs `trust=True`.

        After a run without `out`, the first call fits it.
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

    def predict(self, table: Any, trust: bool = False, weights: bool | None = None) -> pd.DataFrame:
        """Scores the rows of a DataFrame or file with `model`. A study that trades adds target weights."""
        return self.model(trust).predict(table, weights)

    def save(self, folder: str | Path) -> None:
        """Writes the tables, summary.json and report.html, and the model if there is one."""
        from backfold.run.model_file import is_model_of
        from backfold.run.steps import save

        file = self.folder / MODEL if self.folder and "model" in self.summary else None
        model = file.read_bytes() if file and file.is_file() else None
        if model is not None and not is_model_of(self.summary, model):
            _log.warning("%s is not the file that this run wrote, so it is left out.", file)
            model = None
        save(self, model, Path(folder))

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes for this run."""
        from backfold.report.sections import chart_names

        return chart_names(self)

    def plot(self, name: str = "paths") -> "Figure":
        """One of the report's charts, as a Plotly figure. `figures` lists them."""
        from backfold.report.sections import chart_named

        return chart_named(self, name).to_plotly()

    def _repr_html_(self) -> str:
        from backfold.report.page import render_card

        return render_card(self)

    def __repr__(self) -> str:
        score = f"{self.summary['metric']} {self.headline['value']}"
        return f"<Result {self.summary['name']!r}: {self.verdict}, {score}>"
