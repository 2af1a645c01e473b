"""Independent pieces of array work on several cores. numpy and scipy release the GIL for them."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """In the items' order. An item is made only when a thread is free for it. The caller's is one of them."""
    if threads < 2:
        return [function(item) for item in items]
    waiting, results = enumerate(items), dict[int, Result]()
    taking, ended = threading.Lock(), threading.Event()

    def work_on_one() -> bool:
        with taking:
            taken = next(waiting, None)
        if taken:
            results[taken[0]] = function(taken[1])
        return bool(taken)

    def work() -> None:
        try:
            while not ended.is_set() and work_on_one():
                pass
        finally:
            ended.set()

    with ThreadPoolExecutor(threads - 1) as pool:
        # The context holds numpy's handling of floating-point errors.
        others = [pool.submit(copy_context().run, work) for _ in range(threads - 1)]
        work()
    for other in others:
        other.result()
    return [results[number] for number in range(len(results))]
