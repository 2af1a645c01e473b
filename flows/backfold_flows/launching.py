"""`backfold run` as a flow run."""

import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from backfold.errors import InputError
from backfold.store.run_folder import SavedRun, locked, read_run, table_file
from backfold_flows.connecting import check_api, embedded_server, quiet_console, refuse_credentials


def run_as_flow(
    file: Path, out: Path, embedded: bool, show: Callable[[SavedRun], None], **options: Any
) -> None:
    """`show` is given as much of the saved run as the terminal shows."""

    def before_exit(error: BaseException | None) -> int:
        if error is None:
            show(_saved(out))
            return 0
        if not isinstance(error, Exception):
            return 128 + getattr(error, "signal", signal.SIGINT)
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1

    refuse_credentials(options.get("scheduler"))
    if not embedded:
        check_api()
    with embedded_server() if embedded else nullcontext():
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        from backfold_flows.flow import backtest
        from backfold_flows.outage import ServerWatch

        quiet_console()
        with ServerWatch(before_exit):
            try:
                backtest(
                    str(file.absolute()), str(out.absolute()), own_folder=False, progress=True, **options
                )
            finally:
                APILogWorker.drain_all()
                EventsWorker.drain_all()
    show(_saved(out))


def _saved(out: Path) -> SavedRun:
    with locked(out):
        failures = pd.read_parquet(out / table_file("failures"))
        return SavedRun(read_run(out, tables=False).summary, {"failures": failures})
