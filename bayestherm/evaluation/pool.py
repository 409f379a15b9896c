"""One function applied to many tasks, in this process or on any executor, and sent to each worker once.

An executor cannot address a worker. So tasks name the function by a key, and a worker that lacks it hands the task
back to be sent again with the function. That also serves workers that join late or replace dead ones.
"""

from __future__ import annotations

import itertools
import os
import pickle
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from functools import cached_property
from queue import SimpleQueue
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle

from ..errors import LikelihoodError
from . import executors, threads
from .progress import Progress

MOST_HELD = 4  # functions that a worker keeps, for callers that share it
SHORT_TASK = 0.5  # seconds; behind such a task a second one waits, to hide the time in transit

_PROCESS = secrets.token_hex(8)
_serial = itertools.count()
_pools: WeakValueDictionary[str, Pool] = WeakValueDictionary()  # threads find the function here, with no pickling
_held: dict[str, Callable[[Any], Any]] = {}
_loading = threading.Lock()


def spread(
    function: Callable[[Any], Any],
    tasks: Iterable[Any],
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    unit: str = "tasks",
) -> list[Any]:
    """`[function(task) for task in tasks]`, on the workers that `bt.sample` would use, each with one BLAS thread.

    The function may be a closure, and goes to each worker once: put what is large in it, and a seed in each task.
    """
    pool, listed = Pool(function, workers, executor), list(tasks)
    results, waiting = [None] * len(listed), enumerate(listed)
    with threads.one_thread, Progress(progress, unit, len(listed)) as display:
        for index, result, _ in pool.distribute(lambda: next(waiting, None)):
            results[index] = result
            display.advance(1)
    return results


class Pool:
    """A function and the place where it runs. An executor that the caller supplied is never shut down."""

    def __init__(self, function: Callable[[Any], Any], workers: int | None, executor: Executor | None) -> None:
        self.function, self.size, self.seconds = function, executors.worker_count(workers), float("inf")
        self.own, self.stopped = executor is None and self.size > 1, False
        self.executor = executors.local(self.size) if self.own else executor and executors.as_executor(executor)
        self.next_count = 0.0 if executor is not None and not workers else float("inf")
        self.key = f"{_PROCESS} {os.getpid()} {next(_serial)}"
        _pools[self.key] = self

    @cached_property
    def pickled(self) -> bytes:
        try:
            return cloudpickle.dumps(self.function)
        except Exception as error:
            raise TypeError(
                f"The model cannot be sent to workers: {error}. Define the likelihood in a module that they can "
                "import and open its files, locks or compiled objects there, or pass executor=ThreadPoolExecutor(n)."
            ) from error

    @property
    def sent(self) -> bool:
        """Whether the function has left this process."""
        return "pickled" in vars(self)

    def stop(self) -> None:
        if self.own:
            executors.stop_local(self.executor)
            self.stopped = True

    def distribute(self, next_task: Callable[[], tuple[Any, Any] | None]) -> Iterator[tuple[Any, Any, float]]:
        """For each (label, task) the label, the result and the seconds taken, in order of completion.

        A task is asked for whenever a worker falls free, so it can depend on the results so far.
        """
        if self.executor is None:
            yield from ((label, *_timed(self.function, task)) for label, task in iter(next_task, None))
            return
        executor = self.executor = executors.local(self.size) if self.stopped else self.executor
        self.stopped = False
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        running: dict[Future[Any], tuple[Any, bytes, str | None]] = {}  # label, task, and who asked for the function

        def submit(label: Any, task: bytes, asker: str | None = None) -> None:
            parcel = (self.pickled, " ".join(f"<{key}>" for key in _pools)) if asker else ()
            # The serial number keeps Dask from merging equal tasks.
            future = executor.submit(_work, next(_serial), self.key, task, *parcel)
            running[future] = label, task, asker
            future.add_done_callback(finished.put)

        try:
            while True:
                while len(running) < self._capacity() and (job := next_task()):
                    submit(job[0], cloudpickle.dumps(job[1]))
                if not running:
                    return
                future = finished.get()
                (label, task, _), reply = running.pop(future), future.result()
                if isinstance(reply, str):
                    submit(label, task, None if any(reply == asker for *_, asker in running.values()) else reply)
                else:
                    result, self.seconds = pickle.loads(reply)
                    yield label, result, self.seconds
        except BaseException as error:
            for future in () if self.own else running:
                future.cancel()
            self.stop()
            if isinstance(error, BrokenExecutor | CancelledError) or type(error).__name__ == "KilledWorker":
                raise LikelihoodError(
                    f"A worker died or its executor was closed ({type(error).__name__}). The likelihood may have "
                    "crashed or run out of memory. With checkpoint=, the same call continues from here."
                ) from error
            raise

    def _capacity(self) -> int:
        if time.monotonic() > self.next_count:  # a cluster may grow or shrink
            self.size, self.next_count = executors.size(self.executor), time.monotonic() + 2
        return self.size * (2 if self.seconds < SHORT_TASK else 1)


def _timed(function: Callable[[Any], Any], task: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(task), time.perf_counter() - start


def _work(serial: int, key: str, task: bytes, pickled: bytes | None = None, in_use: str = "") -> bytes | str:
    """On a worker: the result and its time, or else the worker's name if it lacks the function."""
    with _loading:
        function = _pools[key].function if key in _pools else _held.get(key)
        if function is None and pickled is not None:
            function = _load(key, pickled, in_use)
    if function is None:
        return f"{_PROCESS} {os.getpid()}"
    return cloudpickle.dumps(_timed(function, pickle.loads(task)))


def _load(key: str, pickled: bytes, in_use: str) -> Callable[[Any], Any]:
    caller = key.rpartition(" ")[0]
    for old in list(_held):
        if len(_held) >= MOST_HELD or (old.startswith(caller) and f"<{old}>" not in in_use):
            del _held[old]
    try:
        _held[key] = pickle.loads(pickled)
    except Exception as error:
        raise LikelihoodError(
            f"A worker could not load the model: {error!r}. Every worker needs the same Python and packages, "
            "and the likelihood's module on its path."
        ) from error
    threads.limit()
    return _held[key]
