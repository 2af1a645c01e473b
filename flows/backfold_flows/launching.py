"""`backfold run` as a flow run."""

from contextlib import nullcontext
from pathlib import Path

from backfold.cluster.progress import Progress
from backfold.run.history.recording import begin_entry, failure_recorded
from backfold.run.loading import load
from backfold.run.steps import Finished, make_ready
from backfold.study.spec import StudySpec
from backfold_flows.connecting import check_api, embedded_server, quiet_console


def run_as_flow(
    file: Path,
    study: StudySpec,
    out: Path,
    open_sealed: bool,
    progress: Progress,
    embedded: bool,
    refit: bool = False,
) -> Finished:
    """Loads and plans first, so that bad input is refused before a server starts or a flow run exists."""
    ready = make_ready(load(study), out, open_sealed)
    if not embedded:
        check_api()
    entry = begin_entry(ready.plan, open_sealed, flow=True)
    with failure_recorded(entry), embedded_server() if embedded else nullcontext():
        from backfold_flows.flow import backtest
        from backfold_flows.tasks import HANDOVER, Handover

        quiet_console()
        token = HANDOVER.set(handover := Handover(ready, entry, progress))
        try:
            backtest(
                str(file.absolute()),
                str(out.absolute()),
                own_folder=False,
                open_sealed=open_sealed,
                refit=refit,
            )
        finally:
            HANDOVER.reset(token)
    assert handover.finished
    return handover.finished
