"""The model to deploy: the selected candidate, refitted on all labelled rows."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from backfold.analysis.paths import prediction_columns
from backfold.cluster.dispatch import call_each
from backfold.data.prepare import prepare_rows
from backfold.data.reading import as_frame, check_values, find_column, read_table
from backfold.data.table import Features
from backfold.errors import BackfoldError, InputError
from backfold.fitting.batch import Context, quiet_single_thread
from backfold.fitting.forecasting import forecast_with
from backfold.fitting.inputs import needs_names
from backfold.fitting.sample import Sample
from backfold.fitting.training import fit_model
from backfold.stages.engine import Engine
from backfold.stages.model_file import dump_model, earlier_file
from backfold.stages.recording import Entry
from backfold.store.digest import digest
from backfold.store.fingerprint import Fingerprints
from backfold.store.runs import FORMAT
from backfold.study.secrets import hide_in_text
from backfold.study.spec import Data
from backfold.study.usercode import import_function


@dataclass(frozen=True, eq=False)
class DeployedModel:
    """A fitted estimator, with all that turns raw rows into its features."""

    estimator: Any
    data: dict[str, Any]
    """The study's `time`, `entity` and `read`."""
    prepare: Callable[..., Any] | None
    dtypes: dict[str, Any]
    named: bool
    classes: np.ndarray | None
    cutoff: Any
    """The latest time that any training label depends on."""

    def predict(self, table: Any) -> pd.DataFrame:
        """Scores every row of a table or file, labelled or not, in time order."""
        data = Data.checked({**self.data, "target": "", "horizon": 0})
        frame = read_table(str(table), data.read) if isinstance(table, str | Path) else as_frame(table)
        rows = prepare_rows(frame, data, self.prepare)
        given = pd.DataFrame(
            {name: rows.frame[find_column(rows.frame, name, "model's features")] for name in self.dtypes}
        )
        check_values(given, data.read)
        for name, dtype in self.dtypes.items():
            if (
                given[name].notna().any()
                and (str(dtype) == "category") == pd.api.types.is_numeric_dtype(given[name])
                and not isinstance(given[name].dtype, pd.CategoricalDtype)
            ):
                kind = "text" if str(dtype) == "category" else "numbers"
                raise InputError(
                    f"The model learned {name!r} as {kind}, and here it is {given[name].dtype}. Convert it."
                )
        kinds = {name: "str" if str(dtype) == "category" else float for name, dtype in self.dtypes.items()}
        features = Features.of(given.astype(kinds), rows.order).like(self.dtypes)
        try:
            inputs = features.frame(slice(None)) if self.named else features.numbers
            forecast = forecast_with(self.estimator, inputs, self.classes)
        except Exception as error:
            raise InputError(
                f"The model cannot score these rows: {str(error).strip().splitlines()[0]}"
            ) from error
        try:
            seen = (rows.times <= self.cutoff).to_numpy()
        except TypeError:
            raise InputError(
                f"The times are {rows.times.dtype}, unlike the model's, such as {self.cutoff}."
            ) from None
        entity = {"entity": rows.column(rows.entity_column)} if rows.entity_column else {}
        columns = prediction_columns(forecast, self.classes)
        return pd.DataFrame({"row": rows.row, "time": rows.times, **entity, **columns, "after_cutoff": ~seen})


def deploy(engine: Engine, entry: Entry, candidate: int) -> tuple[dict[str, Any], bytes]:
    """The summary's `model`, and the model's file. An earlier run's file is copied if it is the same."""
    plan = engine.plan
    study, table, timeline = plan.study, plan.table, plan.table.timeline
    prepare = import_function(study.data.prepare, study.folder) if study.data.prepare else None
    read = study.data.read.model_dump(exclude_defaults=True, exclude={"storage_options"})
    data = {"time": study.data.time, "entity": study.data.entity, "read": read}
    key = digest(
        plan.keys.whole_fit, plan.candidate_keys[candidate], Fingerprints().of((prepare, data))
    ).hex()
    if (content := earlier_file(entry, key)) is None:
        fitted = call_each(engine.runner(), _fit_on_all_rows, [candidate])[0]
        if isinstance(fitted, str):
            raise BackfoldError(fitted)
        named = needs_names(plan.candidates[candidate].estimator, table.features)
        cutoff = timeline.clock.times([timeline.end.max()])[0]
        model = DeployedModel(fitted, data, prepare, table.features.dtypes, named, table.classes, cutoff)
        content = dump_model(model)
    card = {
        "format": FORMAT,
        "key": key,
        "sha256": hashlib.sha256(content).hexdigest(),
        "features": {name: str(dtype) for name, dtype in table.features.dtypes.items()},
        "rows": len(table),
        "label_cutoff": timeline.describe(timeline.end.max()),
    }
    return card, content


def _fit_on_all_rows(context: Context, candidate: int) -> Any:
    """The fitted estimator, or the cause of the failure."""
    table, estimator = context.table, context.estimators[candidate]
    sample = Sample.of(table, np.arange(len(table)), context.scheme, needs_names(estimator, table.features))
    try:
        with quiet_single_thread(context):
            return fit_model(clone(estimator), sample)
    except Exception as error:
        return hide_in_text(f"{type(error).__name__}: {error}")
