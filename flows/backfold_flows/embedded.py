"""The process of Prefect's embedded server. It prints its port, and stops when its input closes."""

import asyncio
import os
import signal
import socket
import sys
import threading
from typing import Any


def main() -> None:
    # Requests wait in the socket's queue until the server is up, so no one has to poll.
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    threading.Thread(target=_stop_with_parent, daemon=True).start()

    import uvicorn
    from prefect import settings

    # A run waits until its alerts are stored.
    promptly = {settings.PREFECT_API_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL: 0.5}
    with settings.temporary_settings(_database_settings() | promptly):
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=True, final=True)
        uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on")).run([listener])


def _database_settings() -> dict[Any, Any]:
    """Migrating the database of another version of Prefect would lock that version out of it."""
    import prefect
    from prefect import settings

    try:
        revisions = asyncio.run(_revisions(settings.PREFECT_API_DATABASE_CONNECTION_URL.value()))
        if not revisions:
            return {}
        if revisions == _newest_revisions():
            return {settings.PREFECT_API_DATABASE_MIGRATE_ON_START: False}
    except Exception:
        pass  # One that cannot be read is left alone too.
    own = settings.PREFECT_HOME.value() / f"backfold-{prefect.__version__}.db"
    return {
        settings.PREFECT_API_DATABASE_CONNECTION_URL: f"sqlite+aiosqlite:///{own}",
        settings.PREFECT_API_DATABASE_MIGRATE_ON_START: True,
        settings.PREFECT_API_BLOCKS_REGISTER_ON_START: False,
    }


async def _revisions(url: str) -> set[str]:
    from alembic.migration import MigrationContext
    from sqlalchemy import NullPool
    from sqlalchemy.ext.asyncio import create_async_engine

    async with create_async_engine(url, poolclass=NullPool).connect() as connection:
        return set(await connection.run_sync(lambda one: MigrationContext.configure(one).get_current_heads()))


def _newest_revisions() -> set[str]:
    from alembic.script import ScriptDirectory
    from prefect.server.database import orm_models
    from prefect.settings import PREFECT_API_DATABASE_CONNECTION_URL

    # Not through Prefect's database interface, which would hold on to the user's database.
    is_sqlite = PREFECT_API_DATABASE_CONNECTION_URL.value().startswith("sqlite")
    orm = orm_models.AioSqliteORMConfiguration() if is_sqlite else orm_models.AsyncPostgresORMConfiguration()
    folder = str(orm.versions_dir)
    return set(ScriptDirectory(folder, version_locations=[folder]).get_heads())


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    main()
