"""`backfold serve`: a scheduled deployment whose runs are started by this process."""

from datetime import timedelta
from pathlib import Path
from typing import Any, cast

from backfold.errors import InputError
from backfold.run.previewing import planned
from backfold.study.loading import load_study, with_cluster
from backfold.study.spans import Span
from backfold_flows.connecting import api_is_configured, check_api, refuse_credentials, stop_telemetry

_SECONDS = {"steps": 1, "seconds": 1, "days": 86_400}


def serve_study(
    file: Path,
    out: Path | None,
    cron: str | None,
    interval: str | None,
    timezone: str,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Whatever can be refused is refused now, while someone is watching. Each run reads the study afresh."""
    study, file = with_cluster(load_study(file), workers, scheduler), file.expanduser().absolute()
    refuse_credentials(scheduler)
    stop_telemetry()
    schedule = _schedule(cron, interval, timezone)
    out = out.expanduser().absolute() if out else file.parent / "runs"
    planned(study, out=out / "next")
    if not api_is_configured():
        raise InputError(
            "A schedule needs a Prefect server. Start one with `prefect server start`, "
            "and set PREFECT_API_URL=http://127.0.0.1:4200/api."
        )
    check_api()

    from prefect.deployments.runner import RunnerDeployment
    from prefect.types.entrypoint import EntrypointType

    from backfold_flows.events import slug
    from backfold_flows.flow import backtest
    from backfold_flows.polling import serve_until_stopped

    deployment = backtest.to_deployment(
        name=slug(study.name),
        schedule=schedule,
        parameters={"study": str(file), "out": str(out), "workers": workers, "scheduler": scheduler},
        # This also removes the limit that an earlier release set, whose slot may be stuck.
        concurrency_limit=None,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    serve_until_stopped(cast(RunnerDeployment, deployment), out)


def _schedule(cron: str | None, interval: str | None, timezone: str) -> Any:
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.schedules import Cron, Interval

    try:
        CronSchedule(cron="* * * * *", timezone=timezone)
    except ValueError:
        raise InputError(f"--timezone takes a zone such as America/New_York, not {timezone!r}.") from None
    try:
        if cron is not None:
            return Cron(cron, timezone=timezone)
        span = Span.parse(interval)
        if span:
            return Interval(timedelta(seconds=span.amount * _SECONDS[span.unit]), timezone=timezone)
    except (ValueError, KeyError, OverflowError):
        pass
    if cron is not None:
        raise InputError(f"--cron takes five fields, such as '0 6 * * 1-5', not {cron!r}.")
    raise InputError(f"--interval takes seconds, or a duration such as 90min or 1D, not {interval!r}.")
