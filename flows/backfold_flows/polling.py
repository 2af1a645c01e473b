"""The loop of `backfold serve`. Prefect's own gives up on an absent server, and ends the run under way."""

import asyncio
import logging
import signal
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import cast
from uuid import UUID

from prefect.deployments.runner import RunnerDeployment
from prefect.events.worker import EventsWorker
from prefect.runner import Runner

from backfold.study.secrets import hide_in_text
from backfold_flows.connecting import api_fault, if_possible, impatient_client, is_no_connection_error
from backfold_flows.safe_path import start_runs_with_safe_path
from backfold_flows.stalls import expect_next_run, stop_expecting
from backfold_flows.unreported import report_ended

_log = logging.getLogger(__name__)


def serve_until_stopped(deployment: RunnerDeployment, out: Path) -> None:
    # A run that is fetched before it is due would be cancelled for one that ends in time.
    runner = Runner(limit=1, prefetch_seconds=0, pause_on_shutdown=False)
    identifier = cast(UUID, runner.add_deployment(deployment))
    start_runs_with_safe_path()
    _exit_on_sigterm()
    for handler in logging.getLogger().handlers:
        handler.addFilter(is_no_connection_error)
    print(f"Serving the deployment backfold/{deployment.name}. Ctrl-C stops it.", flush=True)
    try:
        _poll(runner, identifier, out)
    except KeyboardInterrupt:
        # Not on SIGTERM, which a reboot sends too: if `serve` does not come back, someone should hear.
        if_possible(stop_expecting, identifier)
    finally:
        if_possible(lambda client: client.pause_deployment(identifier))


def _exit_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def _run_next(runner: Runner) -> None:
    """Returns when the run has ended. Until then the runner handles SIGTERM, by cancelling the run."""
    try:
        asyncio.run(runner.start(run_once=True))
    finally:
        _exit_on_sigterm()


def _poll(runner: Runner, deployment: UUID, out: Path) -> None:
    watched = failing = False
    while not runner.stopping:
        try:
            with impatient_client() as client:
                due = client.get_scheduled_flow_runs_for_deployments([deployment], datetime.now(UTC))
            if failing:
                _log.warning("The schedule goes on.")
            failing = False
            if_possible(report_ended, out, deployment)
            # A connection that stayed open would send its last events again to a restarted server.
            EventsWorker.drain_all()
            watched = watched or bool(if_possible(expect_next_run, deployment, renew=False))
            if due:
                _run_next(runner)
        except Exception as error:
            if not failing:
                cause = if_possible(api_fault) or hide_in_text(f"Prefect failed: {error!r}.")
                _log.warning("%s Trying again every %g s.", cause, runner.query_seconds)
            failing = True
        if not runner.stopping:
            time.sleep(runner.query_seconds)
