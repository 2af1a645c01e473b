"""Keeps every test on loopback, with telemetry and cloud look-ups off."""

import gc
import os
import tempfile

os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    AWS_EC2_METADATA_DISABLED="true",
    OMP_NUM_THREADS="1",
)
# A profile of the developer's own would turn each `backfold run` into a flow run on their server.
_prefect_home = tempfile.TemporaryDirectory()
os.environ["PREFECT_HOME"] = _prefect_home.name
os.environ["XDG_CACHE_HOME"] = _prefect_home.name
for name in ("PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_PROFILE"):
    os.environ.pop(name, None)

# As the command does. Each full collection would otherwise walk every object of every library.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()
