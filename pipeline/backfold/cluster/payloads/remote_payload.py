"""All that a remote worker needs for a run, given that it shares no disk with the driver."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from backfold.cluster.payloads import versions
from backfold.cluster.payloads.payload import write_arrays, write_head

if TYPE_CHECKING:
    from backfold.cluster.payloads.staging import Staged


class OutOfReach(Exception):
    """A worker cannot read the staged table."""


@dataclass(frozen=True)
class RemotePayload:
    versions: versions.Versions
    head: bytes
    arrays: "list[bytes] | Staged"

    def unpack(self, folder: Path) -> None:
        """Leaves the folder as `Parcel.write` would."""
        versions.require_same(self.versions, versions.installed(self.versions), "A worker")
        if isinstance(self.arrays, list):
            write_head(folder, self.head, [len(array) for array in self.arrays])
            write_arrays(folder, self.arrays)
            return
        write_head(folder, self.head, [size for _, size in self.arrays.shapes])
        try:
            self.arrays.fetch(folder)
        except Exception as error:
            raise OutOfReach(f"{type(error).__name__}: {error}") from None
