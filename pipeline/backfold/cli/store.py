"""`history` and `prune`."""

import json
from typing import Annotated, Any

import typer

from backfold.cli.options import StudyFile
from backfold.errors import InputError


def history(
    study: StudyFile,
    last: Annotated[int, typer.Option(min=1, metavar="N", help="How many runs to show.")] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print the ledger's records.")] = False,
) -> None:
    """List the runs of a study or on its data, and what changed in each."""
    from backfold.run.history.runs import read_history
    from backfold.study.loading import load_study

    runs, trials = read_history(load_study(study))
    if as_json:
        typer.echo(json.dumps(runs[-last:], indent=2))
        return
    for run in runs[-last:]:
        # Names and messages are the user's text, which must not steer the terminal.
        for line in _lines(run):
            typer.echo("".join(letter if letter.isprintable() else " " for letter in line))
    shown = f" (the last {last:,} shown)" if len(runs) > last else ""
    typer.echo(
        f"Runs: {len(runs):,}{shown}. Distinct candidates tried: {trials:,}. "
        f"Looks at the sealed period: {sum(run['sealed'] for run in runs):,}."
    )


def prune(
    study: StudyFile,
    to: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Such as 500MB, or 0. Default: the study's store_limit."),
    ] = None,
) -> None:
    """Delete stored fits down to a size, the cheapest to make again first. The ledger stays."""
    from pydantic import ByteSize, TypeAdapter, ValidationError

    from backfold.run.history.runs import store_of
    from backfold.store import fits
    from backfold.study.loading import load_study

    spec = load_study(study)
    try:
        limit = spec.store_limit if to is None else TypeAdapter(ByteSize).validate_python(to)
    except ValidationError:
        raise InputError(f"--to takes a size, such as 500MB or 0, not {to!r}.") from None
    try:
        (store := store_of(spec)).remove_abandoned()
        freed, left = (ByteSize(size).human_readable(True) for size in fits.prune(store, limit))
    except OSError as error:
        raise InputError(
            f"Cannot prune the store: {error.strerror or error}. Check that it can be reached and written."
        ) from None
    typer.echo(f"Freed {freed}. The stored fits now take {left}.")


def _lines(run: dict[str, Any]) -> list[str]:
    from backfold.report.shown_metric import ShownMetric
    from backfold.run.history.changes import figure, winner_name

    head = f"{run['began']}  {run['name']}  "
    if run["status"] != "finished":
        unfinished = run["status"] == "unfinished"
        why = "still running, killed, or its record is damaged" if unfinished else run["error"]
        return [f"{head}{run['status']}, with {run['candidates']:,} candidates: {why}"]
    fits, folder = run["fits"], [f"Folder: {run['folder']}"] if run["folder"] else []
    facts = [
        run["verdict"],
        f"{(metric := ShownMetric(run['metric'])).label} {figure(metric.values(run['headline']['value']))}",
        winner_name(run["winner"]),
        f"{fits['requested']:,} fits, {fits['reused']:,} reused",
        *["opened the sealed period"] * run["sealed"],
    ]
    return [head + "  ".join(facts), *(f"    {line}" for line in (*run["changes"], *folder))]
