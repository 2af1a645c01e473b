"""`diff`."""

from pathlib import Path
from typing import Annotated

import typer


def diff(
    a: Annotated[Path, typer.Argument(metavar="RUN_A", help="A run's folder, such as the current model's.")],
    b: Annotated[Path, typer.Argument(metavar="RUN_B", help="Another, such as the new model's.")],
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="A built-in metric. Default: the one that selected A.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write diff.html, diff.json and diff.parquet here.")
    ] = None,
) -> None:
    """Say whether one run is better than another, on the rows that they share. Fits nothing."""
    from rich.console import Console

    from backfold.api import diffing
    from backfold.report.diff import print_diff

    found = diffing.diff(a, b, metric, out)
    print_diff(found.facts, found.periods, Console())
    if out:
        print(f"Page: {out / 'diff.html'}")
