"""What a deployment's run does before and after its work. Above all, it keeps the runs from overlapping.

Prefect's own concurrency limit would do that too, but a restart of its server leaves the slot taken for good.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

from filelock import FileLock, Timeout
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import Abort
from prefect.states import Cancelled

from backfold.errors import InputError
from backfold_flows.connecting import if_possible
from backfold_flows.outbox import FOLDER
from backfold_flows.stalls import expect_next_run
from backfold_flows.unreported import mark_alive, report_ended

_OVERLAP = "Another run of this deployment was under way."


@contextmanager
def only_run(out: Path, run: FlowRun) -> Iterator[None]:
    """Cancels the run if another of the same deployment is under way."""
    if (deployment := run.deployment_id) is None:
        if (out / FOLDER).exists():
            if_possible(report_ended, out, None)
        yield
        return
    with ExitStack() as stack:
        try:
            (out / FOLDER).mkdir(parents=True, exist_ok=True)
            mark_alive(out, run.id)
            stack.enter_context(FileLock(out / FOLDER / f"deployment-{deployment}.lock", 0, mode=0o666))
        except Timeout:
            if_possible(lambda client: client.set_flow_run_state(run.id, Cancelled(message=_OVERLAP)))
            # Unlike a returned state, this ends the process without a traceback.
            raise Abort(_OVERLAP) from None
        except OSError as error:
            raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None
        if_possible(report_ended, out, deployment)
        if_possible(_cancel_due, deployment)
        if_possible(expect_next_run, deployment, renew=False)
        try:
            yield
        except Exception:
            _after(deployment, run)
            raise
        _after(deployment, run)


def _after(deployment: UUID, run: FlowRun) -> None:
    """Not after a run that was cancelled or interrupted, which is no sign that the schedule works."""
    if_possible(_cancel_due, deployment)
    if_possible(expect_next_run, deployment, began=run.start_time)


def _cancel_due(client: SyncPrefectClient, deployment: UUID) -> None:
    """One run stands for all that were missed before it, and for those that fall due during it."""
    wanted = {
        "deployment_id": {"any_": [deployment]},
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "next_scheduled_start_time": {"before_": datetime.now(UTC)},
    }
    seen: set[UUID] = set()
    due = FlowRunFilter.model_validate(wanted)
    while page := {run.id for run in client.read_flow_runs(flow_run_filter=due)} - seen:
        for run in page:
            client.set_flow_run_state(run, Cancelled(message=_OVERLAP))
        seen |= page
