"""Arguments that several commands take."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from backfold.study.spec import StudySpec

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")]
Workers = Annotated[
    int | None, typer.Option(min=0, help="Single-threaded worker processes; 0 fits in this one.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A running Dask scheduler.")]
Trust = Annotated[bool, typer.Option("--trust", help="Allow the code in the run's model to execute.")]
Prefect = Annotated[
    bool, typer.Option("--prefect", help="Run as a Prefect flow, on the embedded server if need be.")
]


def study_to_fit(file: Path, workers: int | None, scheduler: str | None) -> "StudySpec":
    """Reads the study, and begins the workers' imports so that they run beside ours."""
    from backfold.cluster.host import warm_up
    from backfold.errors import InputError
    from backfold.study.cluster import Cluster
    from backfold.study.loading import check_study, read_study, with_cluster

    file, given = read_study(file)
    # Validating the whole study loads pandas, so it comes second. It reports any fault in this section too.
    with suppress(InputError):
        if Cluster.checked(given.get("cluster", {})).moved(workers, scheduler).is_local:
            warm_up()
    return with_cluster(check_study(file, given), workers, scheduler)
