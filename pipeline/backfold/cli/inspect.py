"""`plan`, `compare`, `report` and `predict`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from backfold.cli.options import RunFolder, Scheduler, StudyFile, Trust, Workers, study_to_fit
from backfold.errors import InputError


def plan(
    study: StudyFile,
    estimate: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Make a few sample fits, to estimate the sweep on N workers."),
    ] = None,
) -> None:
    """Show the folds, the paths, and the fits needed and reusable. Fits nothing."""
    from backfold.cluster.host import warm_up
    from backfold.study.loading import load_study

    spec = load_study(study)
    if estimate:
        warm_up()

    from rich.console import Console

    from backfold.report.plans import print_plan
    from backfold.run.previewing import preview

    found = preview(spec, workers=estimate)
    print_plan(found.summary, found.plan.folds, found.findings, Console())


def compare(
    study: StudyFile,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write compare.html and compare.parquet here.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Score the study's best candidate under every scheme, beside shuffled k-fold."""
    spec = study_to_fit(study, workers, scheduler)

    from rich.console import Console

    from backfold.cluster.progress import visible_progress
    from backfold.report.comparison import print_comparison, render_comparison
    from backfold.run.comparing import compare_schemes
    from backfold.store.run_folder import check_writable, write_files

    if out:
        check_writable(out, ["compare.html", "compare.parquet"])
    table = compare_schemes(spec, progress=visible_progress())
    print_comparison(table, Console())
    if out:
        write_files(out, {"compare.parquet": table, "compare.html": render_comparison(table).encode()})
        print(f"Chart: {out / 'compare.html'}")


def report(folder: RunFolder) -> None:
    """Draw a run's report again from its files. Fits nothing."""
    from rich.console import Console

    from backfold.report.page import render_page
    from backfold.report.terminal import print_summary
    from backfold.store.run_folder import REPORT, SUMMARY, locked, read_run, write_files
    from backfold.store.scheduled import resolved

    folder = resolved(folder)
    with locked(folder, create=os.path.isfile(folder / SUMMARY)):
        run = read_run(folder, predictions=False)
        write_files(folder, {REPORT: render_page(run).encode()})
    print_summary(run, Console(), folder)
    print(f"Report: {folder / REPORT}")


def predict(
    folder: RunFolder,
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="The rows to score, laid out as the study's were.")
    ],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A new .csv or .parquet file.")] = None,
    trust: Trust = False,
    weights: Annotated[
        bool | None,
        typer.Option(help="Insist on target weights, or leave them out. Default: give them if possible."),
    ] = None,
    forecasts: Annotated[
        bool,
        typer.Option("--forecasts", help="Give only the forecasts, and not the rows that were trained on."),
    ] = False,
) -> None:
    """Score new rows with a run's model. Prints CSV unless --out is given."""
    if out and (out.exists() or out.suffix not in (".csv", ".parquet") or not out.parent.is_dir()):
        raise InputError(
            f"--out must be a new .csv or .parquet file in an existing folder, and {out} is not."
        )

    from backfold.api.result import Result
    from backfold.report.predictions import latest_lines, scored_line
    from backfold.report.spreadsheet import as_csv
    from backfold.report.wording import VERDICT_WORDS, is_by_entity
    from backfold.store.run_folder import locked
    from backfold.store.scheduled import resolved

    with locked(folder := resolved(folder)):
        result = Result.load(folder, tables=False)
        model = result.model(trust)
    table = model.predict(data, weights)
    if result.verdict != "skill":
        print(
            f"Note: do not rely on this model, as its backtest {VERDICT_WORDS[result.verdict]}.",
            file=sys.stderr,
        )
    if left_out := table.attrs.pop("lacking_history", 0):
        print(
            f"Note: {left_out:,} early rows lack the history that `prepare` needs, and were left out.",
            file=sys.stderr,
        )
    scored, latest = (
        scored_line(table, is_by_entity(result.summary["study"]["split"]["scheme"])),
        latest_lines(table, model.trading.rules["lag"] if model.trading else 0),
    )
    if forecasts:
        if "is_forecast" not in table or not table["is_forecast"].any():
            raise InputError(scored)
        # An entity that has left the universe has no forecast, but its weight says to sell it.
        table = table[table["time"] >= table["time"][table["is_forecast"]].min()]
        table = table if "weight" in table else table[table["is_forecast"]]
        scored = scored_line(table)
    if out is None:
        print(scored, file=sys.stderr)
        sys.stdout.write(as_csv(table))
        return
    try:
        out.write_bytes(as_csv(table).encode() if out.suffix == ".csv" else table.to_parquet(index=False))
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from None
    print(scored, *latest, f"Predictions: {out}", sep="\n")
