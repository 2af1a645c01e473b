"""The command line. Commands import what they need when they run, so that --help is instant."""

import gc
import sys
import warnings
from contextlib import suppress
from typing import NoReturn

import typer

from backfold.cli import diff, init, inspect, run, store, track
from backfold.cluster.exhaustion import explain_environment
from backfold.cluster.memory_limits import check_memory_limits
from backfold.cluster.streams import guard_streams, write_errors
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
    guard_streams()
    # Without shared memory, a run either needs no worker or says so itself.
    warnings.filterwarnings("ignore", ".*joblib will operate in serial mode")
    try:
        check_memory_limits()
        app()
    except SystemExit as ending:
        sys.stdout.flush()
        # A reader such as `head` has had all that it wants.
        if not ending.code and not isinstance(lost := write_errors.get(1), BrokenPipeError | None):
            _fail(f"The command finished, but its output could not be written: {lost.strerror}.")
        raise
    except BackfoldError as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except Exception as error:
        if cause := explain_environment(error):
            _fail(cause)
        raise
    finally:
        # Python would otherwise collect every object of every library before it exits.
        gc.freeze()


def _fail(message: str, status: int = 1) -> NoReturn:
    # If memory is too short for this import, no study has been read, and so no secret.
    with suppress(ImportError, MemoryError):
        from backfold.study.secrets import hide_in_text

        message = hide_in_text(message)
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
