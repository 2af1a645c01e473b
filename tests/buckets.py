"""An S3 server on loopback."""

import os
import uuid
from contextlib import contextmanager
from unittest import mock

import fsspec
from moto.server import ThreadedMotoServer


@contextmanager
def s3_bucket():
    """Yields a new bucket's URL. This process and those that it starts are pointed at the server."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    s3 = fsspec.get_filesystem_class("s3")
    try:
        with mock.patch.dict(os.environ, settings):
            s3.clear_instance_cache()
            s3().mkdir(name := uuid.uuid4().hex)
            yield f"s3://{name}"
    finally:
        s3.clear_instance_cache()
        server.stop()
