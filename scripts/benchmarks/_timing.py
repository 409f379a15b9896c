"""How the benchmarks measure time and memory."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

import click

CLI = ("-m", "bayestherm.cli")
# A child's peak memory starts at its parent's, so a bare Python stands between us and the command.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def timed(function: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    """The result and its CPU seconds."""
    start = time.process_time()
    return function(*args, **options), time.process_time() - start


def seconds(job: Callable[[], object], patience: float = 1.0) -> float:
    """CPU time: the best of as many runs as begin within `patience` seconds."""
    times = [timed(job)[1]]
    while sum(times) < patience:
        times.append(timed(job)[1])
    return min(times)


def peak(job: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and the most megabytes that were held on the way."""
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def launch(*arguments: str | os.PathLike[str]) -> Cost:
    """The cost of a fresh Python with these arguments, in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([sys.executable, "-c", _LAUNCHER, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"python {' '.join(map(str, arguments))} failed:\n{done.stderr}")
    wall, cpu, resident = map(float, done.stdout.split())
    return Cost(wall, cpu, resident / (1e6 if sys.platform == "darwin" else 1e3))


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
