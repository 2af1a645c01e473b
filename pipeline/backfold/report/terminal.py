"""The summary in a terminal."""

from rich.console import Console

from backfold.store.runs import Run


def print_summary(run: Run, console: Console) -> None:
    console.out(run.summary["verdict"], run.summary["headline"], *run.summary["reasons"], sep="\n")
