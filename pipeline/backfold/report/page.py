"""report.html."""

from backfold.store.runs import Run


def render_page(run: Run) -> str:
    return "<!doctype html>"
