"""The workers of a Dask client that the caller has opened, and goes on using."""

from contextlib import suppress

from backfold.cluster.runners.remote import RemoteRunner
from backfold.errors import ClusterLost
from backfold.study.cluster import OfClient


class ClientRunner(RemoteRunner):
    def _open_address(self) -> None:
        section = self._study.cluster
        assert isinstance(section, OfClient)
        if section.client.status != "running":
            raise ClusterLost(
                "The Dask client is no longer running. Open a new one, and run the study again."
            )
        self._use_client(section.client)

    def _release_workers(self) -> None:
        """Closing a client would cancel its tasks. This one stays open, so ours are cancelled by name."""
        if self._client.status == "running":
            with suppress(OSError):
                self._client.sync(self._cancel_tasks, callback_timeout=5)
        self._remote_payload = None
        super()._release_workers()

    async def _cancel_tasks(self) -> None:
        payload = [] if self._remote_payload is None else [self._remote_payload]
        if futures := [*self._tasks, *payload]:
            await self._client.cancel(futures)
