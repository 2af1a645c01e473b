"""Finds a Prefect API, or starts the embedded one. Prefect is slow to import, so that waits."""

import logging
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backfold.errors import BackfoldError
from backfold.study.secrets import hide_in_text

_START_SECONDS, _STOP_SECONDS = 180, 10
_HINT = re.compile(rb"prefect_(api_url|profile)|tool\.prefect", re.IGNORECASE)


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


def check_api() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise BackfoldError(
                hide_in_text(f"Cannot reach the Prefect API at {client.api_url} ({type(error).__name__}). ")
                + "Start it with `prefect server start`, or unset PREFECT_API_URL."
            )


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
    # In a session of its own, so that it outlives Ctrl-C for long enough to record it.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "backfold_flows.embedded"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as server:
        assert server.stdin
        assert server.stdout
        try:
            with _connected(f"http://127.0.0.1:{server.stdout.readline().decode().strip()}/api"):
                yield
        finally:
            server.stdin.close()
            try:
                server.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                server.kill()


@contextmanager
def _connected(url: str) -> Iterator[None]:
    import httpx
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import temporary_settings

    import backfold_flows.flow  # noqa: F401 - while the server starts

    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}"
    try:
        httpx.get(f"{url}/health", timeout=_START_SECONDS).raise_for_status()
    except httpx.HTTPError as error:
        raise BackfoldError(
            f"Prefect's embedded server did not start ({type(error).__name__}). "
            "Set PREFECT_HOME to an empty folder, or run without --prefect."
        ) from None
    with temporary_settings({"api.url": url}):
        try:
            yield
        finally:
            APILogWorker.drain_all()
            EventsWorker.drain_all()
