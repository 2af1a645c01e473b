"""Finds a Prefect API, or starts the embedded one. Prefect is slow to import, so that waits."""

import logging
import os
import re
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from backfold.errors import BackfoldError, InputError
from backfold.study.secrets import hide_in_text

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

_START_SECONDS, _STOP_SECONDS, _ANSWER_SECONDS = 180, 10, 10
_HINT = re.compile(rb"prefect_(api_url|profile)|tool\.prefect", re.IGNORECASE)
_log = logging.getLogger(__name__)
T = TypeVar("T")


def stop_telemetry() -> None:
    """For this process and those that it starts. It must come before Prefect is imported."""
    os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")


def api_is_configured() -> bool:
    """Prefect's own settings decide, but only if one of the places that it reads them from has a hint."""
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    files = [Path(".env"), Path("pyproject.toml"), home / "profiles.toml"]
    texts = [
        " ".join(os.environ).encode(errors="replace"),
        *(file.read_bytes() for file in files if os.access(file, os.R_OK) and file.is_file()),
    ]
    if not (Path("prefect.toml").exists() or Path(".env").is_fifo() or any(map(_HINT.search, texts))):
        return False
    stop_telemetry()
    from prefect.settings import get_current_settings

    if not (url := get_current_settings().api.url):
        quiet_console()
    return bool(url)


@contextmanager
def impatient_client() -> Iterator["SyncPrefectClient"]:
    """It tries a request twice, where Prefect's own goes on for a minute or more."""
    from prefect import get_client
    from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    with (
        temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 1}),
        get_client(httpx_settings={"timeout": _ANSWER_SECONDS}, sync_client=True) as client,
    ):
        yield client


def api_fault(client: "SyncPrefectClient") -> str | None:
    if error := client.api_healthcheck():
        return hide_in_text(f"Cannot reach the Prefect API at {client.api_url} ({type(error).__name__}).")
    return None


def check_api() -> None:
    with impatient_client() as client:
        if fault := api_fault(client):
            raise BackfoldError(f"{fault} Start it with `prefect server start`, or unset PREFECT_API_URL.")


def refuse_credentials(scheduler: str | None) -> None:
    """Prefect stores a flow run's parameters as they are."""
    if scheduler and hide_in_text(scheduler) != scheduler:
        raise InputError(
            "--scheduler holds credentials, which Prefect would show. Put it in the study's `cluster`."
        )


def if_possible(request: Callable[..., T], *args: Any, **keywords: Any) -> T | None:
    """Calls `request` with a client, for upkeep that is worth no run. A lost server is reported elsewhere."""
    import httpx

    try:
        with impatient_client() as client:
            return request(client, *args, **keywords)
    except httpx.TransportError:
        pass
    except Exception as error:
        _log.warning("Prefect's records could not be kept up: %s", hide_in_text(repr(error)))
    return None


def is_no_connection_error(record: logging.LogRecord) -> bool:
    """A filter. Prefect logs a traceback for each connection that the loss of its server breaks."""
    import httpx

    if not (record.name.startswith("prefect") and record.exc_info):
        return True
    return not (record.name.endswith("Observer") or isinstance(record.exc_info[1], httpx.TransportError))


def quiet_console() -> None:
    """Prefect's log goes to its API alone, and other logs where they would without it.

    A user who has set Prefect's log level wants to see its log.
    """
    from prefect.logging.handlers import PrefectConsoleHandler
    from prefect.settings import get_current_settings

    if "level" not in get_current_settings().logging.model_fields_set:
        root = logging.getLogger()
        root.handlers = [
            handler for handler in root.handlers if not isinstance(handler, PrefectConsoleHandler)
        ]
        for name in ("prefect", "APILogWorker", "EventsWorker"):
            logging.getLogger(name).addHandler(logging.NullHandler())


@contextmanager
def embedded_server() -> Iterator[None]:
    """Prefect's own launcher would import the server twice, one after the other: here and in its process."""
    stop_telemetry()
    # Any account on the machine can reach loopback.
    credentials = f"backfold:{secrets.token_urlsafe()}"
    # In a session of its own, so that it outlives Ctrl-C for long enough to record it.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "backfold_flows.embedded"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PREFECT_SERVER_API_AUTH_STRING": credentials},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    ) as server:
        assert server.stdin
        assert server.stdout
        try:
            with _connected(f"http://127.0.0.1:{server.stdout.readline().decode().strip()}/api", credentials):
                yield
        finally:
            server.stdin.close()
            try:
                server.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                server.kill()


@contextmanager
def _connected(url: str, credentials: str) -> Iterator[None]:
    import httpx
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    import backfold_flows.flow  # noqa: F401 - while the server starts

    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}"
    try:
        httpx.get(f"{url}/health", timeout=_START_SECONDS).raise_for_status()
    except httpx.HTTPError as error:
        raise BackfoldError(
            f"Prefect's embedded server did not start ({type(error).__name__}). "
            "Set PREFECT_HOME to an empty folder, or run without --prefect."
        ) from None
    with temporary_settings({PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: credentials}):
        yield
