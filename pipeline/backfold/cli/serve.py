"""`serve`."""

from pathlib import Path
from typing import Annotated

import typer

from backfold.cli.options import Scheduler, StudyFile, Workers
from backfold.errors import InputError


def serve(
    study: StudyFile,
    cron: Annotated[
        str | None, typer.Option(metavar="FIELDS", help="When to run, such as '0 6 * * 1-5'.")
    ] = None,
    interval: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Time between runs: seconds, or such as 90min or 1D."),
    ] = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The schedule's time zone.")] = "UTC",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Each run gets a folder in it. Default: runs, beside the study."),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a study on a schedule, as a Prefect deployment, until stopped."""
    if (cron is None) == (interval is None):
        raise InputError("Say when to run, with one of --cron and --interval.")

    from backfold_flows.serving import serve_study

    serve_study(study, out, cron, interval, timezone, workers, scheduler)
