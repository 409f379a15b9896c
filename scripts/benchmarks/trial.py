"""One sampler on one problem with one seed, in a process of its own. Prints one line of JSON."""

from __future__ import annotations

import importlib
import json
import resource
import signal
import sys
import time
from typing import Any

import numpy as np

import bayestherm as bt
from bayestherm.samplers import ENGINES

from .peers import PEERS
from .problems import LAMBDAS, PROBLEMS, Array
from .unseen import UNSEEN

EVERY_PROBLEM = PROBLEMS | UNSEEN


class OutOfTime(BaseException):
    """The CPU limit was reached. Not an Exception, so that no sampler swallows it."""


def stop(*_: object) -> None:
    raise OutOfTime


def trial(name: str, sampler: str, seed: int, limit: float) -> dict[str, Any]:
    problem = EVERY_PROBLEM[name]()
    row: dict[str, Any] = {"problem": name, "sampler": sampler, "seed": seed, "calls": 0, "finished": True}

    def log_l(theta: Array) -> Array:
        row["calls"] += len(theta)
        return problem.log_likelihood(theta)

    # Imports stay outside the clock, for every sampler alike.
    importlib.import_module(
        sampler.removeprefix("plain-") if sampler in PEERS else f"bayestherm.samplers.{ENGINES[sampler]}"
    )
    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, limit)
    start = time.process_time()
    try:
        if sampler in PEERS:
            value, error = PEERS[sampler](problem, log_l, seed)
            row |= {"lam": [1.0], "log_z": [[float(value)], [float(error)]]}
        else:
            run = bt.sample(bt.Model(log_l, problem.distributions(), vectorized=True), engine=sampler, seed=seed)
            state = run.at(lam=LAMBDAS)
            row["lam"] = LAMBDAS
            for key in ("log_z", "kl", "n_eff"):
                row[key] = np.array([getattr(state, key).value, getattr(state, key).error]).tolist()
    except OutOfTime:
        row["finished"] = False
    signal.setitimer(signal.ITIMER_PROF, 0)
    return row | {"cpu": time.process_time() - start, "mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


if __name__ == "__main__":
    print(json.dumps(trial(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))))
