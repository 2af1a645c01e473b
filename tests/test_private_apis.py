"""Each test fails if a library moves or changes an undocumented API that backfold uses."""

import enum
import io
import pickle
import subprocess
import sys

import cloudpickle

from backfold.private_apis import reduce_class_by_value


def copied(kind):
    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value):
            return reduce_class_by_value(value) if value is kind else super().reducer_override(value)

    Pickler(sink := io.BytesIO()).dump(kind)
    return pickle.loads(sink.getvalue())


def test_a_class_by_value_loads_as_a_new_class():
    class Model:
        size = 3

    class Side(enum.Enum):
        LONG = 1

    members, _ = reduce_class_by_value(Model)[2]
    assert members["size"] == copied(Model).size == 3
    assert copied(Model) is not Model
    assert copied(Side) is not Side
    assert copied(Side).LONG.value == 1


def test_the_fork_server_starts_at_once_with_its_socket_in_the_folder_of_multiprocessing():
    script = """
import os, psutil
from backfold.private_apis import multiprocessing_folder, start_fork_server

start_fork_server()
assert psutil.Process().children()
assert len(os.listdir(multiprocessing_folder())) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)
