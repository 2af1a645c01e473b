"""The command line. Commands import what they need when they run, so that --help is instant."""

import gc
import sys

import typer

from backfold.cli import diff, init, inspect, run, store, track
from backfold.errors import BackfoldError, InputError

app = typer.Typer(
    help="Leak-free backtests of models on time-ordered data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    init.init,
    inspect.plan,
    run.run,
    run.demo,
    inspect.compare,
    diff.diff,
    inspect.report,
    inspect.predict,
    track.track,
    run.serve,
    store.history,
    store.prune,
    init.schema,
):
    app.command()(command)


def main() -> None:
    """Exit status: 0 done, 2 bad study or data, 1 anything else."""
    # At the default threshold, collecting during the imports takes a tenth of a second and frees nothing.
    gc.set_threshold(50_000)
    try:
        app()
    except BackfoldError as error:
        from backfold.study.secrets import hide_in_text

        print(f"Error: {hide_in_text(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        # Python would otherwise collect every object of every library before it exits.
        gc.freeze()
