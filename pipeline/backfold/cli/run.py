"""`run`, `demo` and `serve`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from backfold.cli.options import Out, Prefect, Scheduler, StudyFile, Workers, study_to_fit
from backfold.errors import InputError

if TYPE_CHECKING:
    from backfold.store.run_folder import SavedRun


def run(
    study: StudyFile,
    out: Out,
    workers: Workers = None,
    scheduler: Scheduler = None,
    prefect: Prefect = False,
    open_sealed: Annotated[
        bool, typer.Option("--open-sealed", help="Test the winner on the sealed period.")
    ] = False,
    refit: Annotated[
        bool, typer.Option("--refit", help="Discard the stored fits, and make them again.")
    ] = False,
) -> None:
    """Run a study, and write its results and report."""
    spec = study_to_fit(study, workers, scheduler)

    from backfold_flows.connecting import api_is_configured

    if (configured := api_is_configured()) or prefect:
        from backfold_flows.launching import run_as_flow

        options = {"workers": workers, "scheduler": scheduler, "open_sealed": open_sealed, "refit": refit}
        run_as_flow(study, out, not configured, partial(_show, out), **options)
    else:
        from backfold.cluster.progress import visible_progress
        from backfold.cluster.signals import unwinding_on_sigterm
        from backfold.run.state import Run
        from backfold.run.steps import complete

        with unwinding_on_sigterm():
            saved = complete(
                Run(spec, out, open_sealed=open_sealed, refit=refit, progress=visible_progress())
            )
        _show(out, saved)


def _show(out: Path, saved: "SavedRun") -> None:
    from rich.console import Console

    from backfold.report.terminal import print_summary
    from backfold.store.run_folder import REPORT

    print_summary(saved, Console(), out)
    print(f"Report: {out / REPORT}")


def demo(
    out: Out,
    workers: Workers = None,
    scheduler: Scheduler = None,
    prefect: Prefect = False,
    trading: Annotated[
        bool, typer.Option("--trading", help="Trade index returns, where there is no skill.")
    ] = False,
) -> None:
    """Write an example study with real prices, and run it."""
    from backfold.scaffold.demos import write_demo

    run(write_demo(out, "trading" if trading else "volatility"), out, workers, scheduler, prefect)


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
