"""`backfold run` as a flow run."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from backfold.store.run_folder import SavedRun, locked, read_run, table_file
from backfold_flows.connecting import check_api, embedded_server, quiet_console


def run_as_flow(file: Path, out: Path, embedded: bool, **options: Any) -> SavedRun:
    """Returns as much of the saved run as the terminal shows."""
    if not embedded:
        check_api()
    with embedded_server() if embedded else nullcontext():
        from backfold_flows.flow import backtest

        quiet_console()
        backtest(str(file.absolute()), str(out.absolute()), own_folder=False, progress=True, **options)
    with locked(out):
        failures = pd.read_parquet(out / table_file("failures"))
        return SavedRun(read_run(out, tables=False).summary, {"failures": failures})
