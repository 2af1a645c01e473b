"""Errors cross threads, processes and Prefect's tasks, each of which makes them anew."""

import copy
import errno
import importlib
import inspect
import logging
import pickle
import re
from pathlib import Path

import pytest

import backfold
import backfold_flows
from backfold.cluster.exhaustion import explain_exhaustion
from backfold.errors import BackfoldError, InputError
from backfold.io.fixes import OptionNeeded
from backfold.store.storage_path import StoreError

pytestmark = pytest.mark.xdist_group("prefect")


class Sized(InputError):
    """Its constructor does not take its own `args`."""

    def __init__(self, *, size):
        super().__init__(f"{size} is too much")
        self.size = size


def error_classes():
    for package in (backfold, backfold_flows):
        root = Path(package.__file__).parent
        for file in sorted(root.rglob("*.py")):
            if "examples" in file.parts or not re.search(r"^class \w+\(", file.read_text("utf-8"), re.M):
                continue
            name = ".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
            for kind in vars(importlib.import_module(name)).values():
                if inspect.isclass(kind) and issubclass(kind, BaseException) and kind.__module__ == name:
                    yield kind


def example_of(kind):
    if kind is OptionNeeded:
        return kind("The last line is short.", {"skip_footer": 1}, {"bad_lines": "skip"})
    if not inspect.isfunction(kind.__init__):
        return kind(errno.EIO, "the cause") if issubclass(kind, OSError) else kind("the cause")
    _, *parameters = inspect.signature(kind.__init__).parameters.values()
    return kind(**{one.name: one.name for one in parameters if one.default is one.empty})


@pytest.fixture(scope="module")
def errors():
    found = [example_of(kind) for kind in error_classes()]
    assert {BackfoldError, OptionNeeded} <= set(map(type, found))
    return [*found, Sized(size=3)]


@pytest.mark.parametrize(
    "remake", [copy.copy, copy.deepcopy, lambda error: pickle.loads(pickle.dumps(error))]
)
def test_every_error_survives_copying_and_pickling(errors, remake):
    def facts(error):
        return type(error), str(error), vars(error), getattr(error, "strerror", None)

    assert [facts(remake(error)) for error in errors] == list(map(facts, errors))


def test_every_error_leaves_a_task_with_its_message_and_its_exit_status(errors):
    from backfold_flows.tasks import without_secrets

    @without_secrets
    def fail(error):
        raise error

    for error in errors:
        if isinstance(error, BackfoldError):
            with pytest.raises(BackfoldError) as raised:
                fail(error)
            assert str(raised.value) == str(error)
            assert isinstance(raised.value, InputError) == isinstance(error, InputError)


@pytest.mark.parametrize(("cause", "is_retried"), [(ConnectionResetError, True), (PermissionError, False)])
def test_a_task_is_tried_again_if_the_connection_to_the_store_failed(cause, is_retried):
    from backfold_flows.tasks import TransientError, without_secrets

    @without_secrets
    def fail():
        try:
            raise cause
        except OSError:
            raise StoreError(None, "the cause") from None

    with pytest.raises(BackfoldError, match="the cause") as raised:
        fail()
    assert isinstance(raised.value, TransientError) == is_retried


def test_a_task_explains_a_lack_of_memory_as_the_command_line_does(monkeypatch):
    from backfold_flows import tasks

    def fail():
        raise MemoryError

    monkeypatch.setattr(tasks, "get_run_logger", logging.getLogger)
    with pytest.raises(BackfoldError) as raised:
        tasks.without_secrets(fail)()
    assert str(raised.value) == explain_exhaustion(MemoryError())
