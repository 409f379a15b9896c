"""One sampler on one problem with one seed, in a process of its own and under a limit on its CPU time."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np

import bayestherm as bt
from bayestherm.inference.tuning import TUNING
from bayestherm.samplers import ENGINES

from . import real_problems
from .peers import PEERS, Prior, module_of
from .problems import HERE, LAMBDAS, PROBLEMS, Array
from .unseen import UNSEEN

EXACT = PROBLEMS | UNSEEN  # with answers at every λ
REAL = real_problems.PROBLEMS
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
Row = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """`limit` is in CPU seconds, and `tuning` holds (name, value) for the fields of TUNING to change."""

    problem: str
    sampler: str = "adaptive"
    seed: int = 0
    limit: float = 200.0
    precision: float | None = None
    gradient: bool = False
    tuning: tuple[tuple[str, Any], ...] = ()

    def __str__(self) -> str:
        changes = (f"{name}={value}" for name, value in self.tuning)
        return " ".join([self.problem, self.sampler, *changes, f"seed {self.seed}"])


class OutOfTime(BaseException):
    """The CPU limit was reached. Not an Exception, so that no sampler swallows it."""


def stop(*_: object) -> None:
    raise OutOfTime


def measure(trial: Trial) -> Row:
    """Carry out the trial here. It changes TUNING, so the process is good for nothing else."""
    row: Row = {"problem": trial.problem, "sampler": trial.sampler, "calls": 0, "likelihood": 0.0, "finished": False}

    def metered(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
        def call(theta: Array) -> Any:
            row["calls"] += len(theta)
            start = time.process_time()
            result = function(theta)
            row["likelihood"] += time.process_time() - start
            return result

        return call

    for name, value in trial.tuning:
        object.__setattr__(TUNING, name, value)  # every module holds this one instance
    # Imports and data stay outside the clock, for every sampler alike.
    is_peer = trial.sampler in PEERS
    importlib.import_module(module_of(trial.sampler) if is_peer else f"bayestherm.samplers.{ENGINES[trial.sampler]}")
    if trial.problem in EXACT:
        problem = EXACT[trial.problem]()
        log_l = metered(problem.log_likelihood)
    else:
        parts = REAL[trial.problem].parts
        log_l = metered(parts.log_l)
        parts = replace(parts, log_l=log_l, value_and_grad=parts.value_and_grad and metered(parts.value_and_grad))

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, trial.limit)
    start = time.process_time()
    try:
        if trial.problem in EXACT:
            model = bt.Model(log_l, problem.distributions(), vectorized=True)
        else:
            model = parts.model(trial.gradient)
        if is_peer:
            prior = Prior.of_problem(problem) if trial.problem in EXACT else Prior.of_model(model)
            value, error = PEERS[trial.sampler](prior, log_l, trial.seed)
            row |= {"lam": [1.0], "log_z": [[float(value)], [float(error)]]}
        else:
            run = bt.sample(model, trial.sampler, trial.seed, precision=trial.precision)
            row |= results(run, LAMBDAS if trial.problem in EXACT else [1.0])
        row["finished"] = True
    except OutOfTime:
        row["fault"] = f"stopped at the limit of {trial.limit:g} s"
    except Exception as error:  # one failure must not cost a whole study
        row["fault"] = repr(error)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return row | {"cpu": time.process_time() - start, "mb": peak_megabytes()}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def results(run: bt.Run, lam: Sequence[float]) -> Row:
    state = run.at(lam=lam)
    found = {key: getattr(state, key) for key in ("log_z", "kl", "n_eff")}
    row: Row = {key: [x.value.tolist(), x.error.tolist()] for key, x in found.items()}
    return row | {"lam": lam, "range": run.support.through_posterior(), "fault": run.fault}


def where_and_how(command: Callable[..., None]) -> Callable[..., None]:
    """The options `jobs` and `out` of a command that calls `perform`."""
    folder = f"results/{command.__module__.rpartition('.')[2]}"
    reuse = "Trials found here are reused: ours only if the source has not changed since."
    command = click.option("--out", type=Path, default=folder, show_default=True, help=reuse)(command)
    return click.option("--jobs", default=2, show_default=True, help="Trials at a time, each on one thread.")(command)


def perform(trials: Sequence[Trial], jobs: int, out: Path) -> dict[Trial, list[Row]]:
    """Each trial's row, grouped over the seeds under the same trial with seed 0. Rows are kept as they come."""
    out.mkdir(parents=True, exist_ok=True)
    record = out / "trials.jsonl"
    record.touch()
    rows = {row["key"]: row for row in map(json.loads, record.read_text().splitlines())}
    source = digest([*Path(bt.__file__).parent.rglob("*.py"), *HERE.glob("*.py")])
    keys = {trial: json.dumps([asdict(trial), source * (trial.sampler not in PEERS)]) for trial in trials}
    pool = ThreadPoolExecutor(jobs)
    try:
        pending = {pool.submit(launch, trial): trial for trial, key in keys.items() if key not in rows}
        for count, done in enumerate(as_completed(pending), 1):
            trial = pending[done]
            row = rows[keys[trial]] = done.result() | {"key": keys[trial]}
            with record.open("a") as file:
                print(json.dumps(row), file=file)
            outcome = row.get("fault") or "ln Z = {:.3f} ± {:.3f}".format(*log_z(row))
            cost = f"{row['calls']:,} calls, {row['cpu']:.1f} s"
            click.echo(f"[{count}/{len(pending)}] {trial}: {cost}, {outcome}", err=True)
    finally:
        pool.shutdown(cancel_futures=True)
    groups: dict[Trial, list[Row]] = {}
    for trial, key in keys.items():
        groups.setdefault(replace(trial, seed=0), []).append(rows[key])
    return groups


def digest(files: Sequence[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:16]


def launch(trial: Trial) -> Row:
    command = [sys.executable, "-W", "ignore", "-m", "benchmarks.trial", json.dumps(asdict(trial))]
    done = subprocess.run(command, env=os.environ | ONE_THREAD, capture_output=True, text=True)
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise click.ClickException(f"{trial} ended with status {done.returncode}. {reason}")
    return json.loads(done.stdout.splitlines()[-1])


def log_z(row: Row) -> tuple[float, float]:
    """At λ = 1, with its quoted error. NaN if the trial gave none."""
    if "log_z" not in row:
        return np.nan, np.nan
    value, error = (column[row["lam"].index(1)] for column in row["log_z"])
    return value, error


def rms(x: Array) -> float:
    known = x[np.isfinite(x)]
    return float(np.sqrt(np.mean(known**2))) if known.size else np.nan


if __name__ == "__main__":
    print(json.dumps(measure(Trial(**json.loads(sys.argv[1])))))
