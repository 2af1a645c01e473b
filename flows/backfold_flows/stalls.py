"""An automation for each deployment, which fires when a run that was due has not finished in time.

The server evaluates it, so it needs no living `serve` or worker. deploy/automation.yaml passes it on.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events.schemas.automations import Automation, AutomationCore

_FINISHED = ["prefect.flow-run.Completed", "prefect.flow-run.Failed"]
_LEAST, _MOST = timedelta(minutes=1), timedelta(hours=6)
_RECENT_RUNS, _SLOWER = 50, 3


def deadline(due: Sequence[datetime], durations: Sequence[timedelta]) -> datetime:
    """When the first of the coming runs should have finished."""
    gaps = [later - earlier for earlier, later in pairwise(due)]
    return due[0] + max(_LEAST, min([_MOST, *gaps]), *(_SLOWER * one for one in durations))


def expect_next_run(
    client: SyncPrefectClient, deployment: UUID, renew: bool = True, began: datetime | None = None
) -> bool:
    """Sets the automation's window from the runs that the server has scheduled, if it has any yet.

    Without `renew`, a window for the same schedule stands, so that restarts do not put off the alert.
    `began` is the start of a run that is just ending.
    """
    found, now = client.read_deployment(deployment), datetime.now(UTC)
    schedules = [one.schedule for one in found.schedules if one.active]
    if not schedules:
        stop_expecting(client, deployment)
        return True
    rules = [one.model_dump_json(exclude={"anchor_date"}) for one in schedules]
    description = f"Kept by backfold for the deployment {deployment}, with the schedule {', '.join(rules)}."
    existing = _automations(client, deployment, found.name)
    if not renew and [one.description for one in existing] == [description]:
        return True

    own = {"deployment_id": {"any_": [deployment]}}
    coming = client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(
            own | {"state": {"type": {"any_": ["SCHEDULED"]}}, "expected_start_time": {"after_": now}}
        ),
        sort=FlowRunSort.EXPECTED_START_TIME_ASC,
        limit=_RECENT_RUNS,
    )
    if not (due := [run.expected_start_time for run in coming if run.expected_start_time]):
        return False
    recent = client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(own | {"state": {"type": {"any_": ["COMPLETED"]}}}),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
        limit=_RECENT_RUNS,
    )
    # The server's run time of a run that was reported late includes the wait.
    durations = [run.total_run_time for run in recent if not (run.state and run.state.message)]
    trigger = {
        "type": "event",
        "posture": "Proactive",
        "after": _FINISHED,
        "expect": _FINISHED,
        "match_related": {"prefect.resource.id": f"prefect.deployment.{deployment}"},
        "within": deadline(due, [*durations, now - (began or now)]) - now,
    }
    automation = AutomationCore.model_validate(
        {
            "name": _name(found.name),
            "description": description,
            "trigger": trigger,
            "actions": [{"type": "do-nothing"}],
        }
    )
    if existing:
        automation.enabled = existing[0].enabled
        client.update_automation(existing[0].id, automation)
    else:
        client.create_automation(automation)
    for spare in existing[1:]:
        client.delete_automation(spare.id)
    return True


def stop_expecting(client: SyncPrefectClient, deployment: UUID) -> None:
    for automation in _automations(client, deployment, client.read_deployment(deployment).name):
        client.delete_automation(automation.id)


def _automations(client: SyncPrefectClient, deployment: UUID, name: str) -> list[Automation]:
    """Deploying prefect.yaml adds one, whose name a user may not have kept in step."""
    related = client.read_resource_related_automations(f"prefect.deployment.{deployment}")
    declared = [one for one in related if one.name.startswith(_name(""))]
    return list({one.id: one for one in (*client.read_automations_by_name(_name(name)), *declared)}.values())


def _name(deployment_name: str) -> str:
    return f"backfold.study.stalled {deployment_name}"
