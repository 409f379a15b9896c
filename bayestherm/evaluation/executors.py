"""Where tasks run: local processes, a Dask cluster or MPI ranks."""

from __future__ import annotations

import atexit
import inspect
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from importlib import import_module
from numbers import Integral
from typing import Any

from ..errors import extra

MOST_WORKERS = 1024  # on one machine
IDLE_SECONDS = 120  # local workers wait this long for the next run
UNKNOWN_SIZE = 128  # workers to provide for, if an executor does not tell
_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")} | {
    "VECLIB_MAXIMUM_THREADS": "1",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # loky would take a large model for a leak, and restart its worker
}
_IMPORTED = time.time()
_kept = threading.local()
atexit.register(vars(_kept).clear)  # loky cannot let go of an executor once modules are being torn down


def worker_count(workers: int | None) -> int:
    """The number of local processes meant by `workers`."""
    if workers is None:
        return 1
    if isinstance(workers, bool) or not isinstance(workers, Integral) or workers < -1:
        raise ValueError(f"workers must be a number of processes, or -1 for all cores, not {workers!r}.")
    return import_module("loky").cpu_count() if workers == -1 else max(int(workers), 1)


def as_executor(given: Any) -> Executor:
    if hasattr(given, "get_executor"):  # a Dask client
        return given.get_executor(pure=False)
    if not hasattr(given, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor or a Dask client, not {given!r}.")
    return given


def size(executor: Any) -> int:
    """How many tasks an executor runs at once. The standard interface has no way to ask."""
    if hasattr(getattr(executor, "_client", None), "nthreads"):
        return max(sum(executor._client.nthreads().values()), 1)
    return getattr(executor, "_max_workers", None) or UNKNOWN_SIZE


def local(count: int) -> Executor:
    """Local processes, kept for the next run unless fresh ones would see other code or another environment.

    loky's own reusable executor may be the caller's, and asking for it with other arguments would shut it down.
    """
    import loky

    if count > MOST_WORKERS:
        raise ValueError(f"workers goes up to {MOST_WORKERS} processes, not {count}. For a cluster, pass executor=.")
    state = count, os.getpid(), os.getcwd(), list(sys.path), dict(os.environ), _last_edit()
    if getattr(_kept, "state", None) != state or _kept.executor._flags.broken:
        _kept.executor = loky.ProcessPoolExecutor(
            count, timeout=IDLE_SECONDS, initializer=_serve, initargs=(os.getpid(),), env=_ENVIRONMENT
        )
        _kept.state = state
    return _kept.executor


def stop_local(executor: Any) -> None:
    """End processes that came from `local` at once, whatever they are computing."""
    _kept.state = None
    executor.shutdown(kill_workers=True)


def _last_edit() -> float:
    """When one of the user's imported modules was last changed on disk."""
    latest = _IMPORTED
    for name, module in list(sys.modules.items()):
        file = inspect.getattr_static(module, "__file__", None)  # a plain look-up would wake lazy modules
        if isinstance(file, str) and not file.startswith((sys.prefix, sys.base_prefix)) and name != "__main__":
            with suppress(OSError):
                latest = max(latest, os.stat(file).st_mtime)
    return latest


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster(dask: str | os.PathLike[str] | None = None, mpi: bool = False) -> Iterator[Executor | None]:
    """The executor for a choice made on a command line, or None if there is none.

    Parameters
    ----------
    dask
        The address of a running scheduler (tcp://host:port or host:port), or its scheduler file.
        The cluster is left running.
    mpi
        Use the ranks of `mpiexec` or `srun`. Rank 0 runs the block. The others serve it and then exit,
        so enter the block before printing or writing anything.
    """
    if dask and mpi:
        raise ValueError("Choose either Dask or MPI, not both.")
    if dask:
        with _dask_client(os.fspath(dask)) as client:
            yield as_executor(client)
    elif mpi:
        futures, world = extra("mpi4py.futures", "mpi"), extra("mpi4py.MPI", "mpi").COMM_WORLD
        if world.size < 2:
            raise ValueError("MPI has one rank, so there is no worker. Start the command with mpiexec -n N or srun.")
        with futures.MPICommExecutor(world) as executor:
            if executor is not None:
                yield executor
                return
        raise SystemExit(0)
    else:
        yield None


def _dask_client(where: str) -> Any:
    distributed = extra("distributed", "dask")
    if "://" in where or (":" in where and where.rpartition(":")[2].isdigit()):
        return distributed.Client(where, set_as_default=False)
    # A batch job starts the scheduler just before us, but Dask would wait for ever for a misspelt file.
    config = import_module("dask.config")
    patience = import_module("dask.utils").parse_timedelta(config.get("distributed.comm.timeouts.connect"))
    deadline = time.monotonic() + patience
    while not os.path.isfile(where):
        if time.monotonic() > deadline:
            raise FileNotFoundError(f"No Dask scheduler file appeared at {where}. An address reads tcp://host:port.")
        time.sleep(0.1)
    return distributed.Client(scheduler_file=where, set_as_default=False)
