"""`track`."""

from pathlib import Path
from typing import Annotated

import typer

from backfold.cli.options import RunFolder, Trust

_EXIT_STATUS = {"below_range": 3, "too_few": 4}


def track(
    folder: RunFolder,
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="The study's table, with later rows and their outcomes.")
    ],
    trust: Trust = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write track.json and the rows behind it here.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of words.")] = False,
) -> None:
    """Say whether a model's live results are within the range that its backtest foretold.

    Exit status: 0 within or above the range, 3 below it, 4 too few rows to tell.
    """
    from backfold.api import tracking
    from backfold.store.run_folder import as_json

    found = tracking.track(folder, data, trust, out)
    print(as_json(found.summary).decode().rstrip() if json else found)
    raise typer.Exit(_EXIT_STATUS.get(found.status, 0))
