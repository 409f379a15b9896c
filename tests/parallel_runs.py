"""What the tests of workers and checkpoints share. As a script it is the job that they start, kill or run under MPI."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
from scipy import stats

import bayestherm as bt
from bayestherm.evaluation import cluster, identity, journal, recheck

ENGINES = ("adaptive", "emcee", "dynesty")
PRIORS = {"a": stats.uniform(-10, 20), "b": stats.uniform(-10, 20)}
# With these the checks of a model cost at most CHECKS calls, which then hide no work that is done twice.
FEW_CHECKS = [(identity, "PROBES", 4), (recheck, "POSTERIOR_DRAWS", 4), (recheck, "STATE_DRAWS", 1)]
PROBES, CHECKS = 6, 50


def touchy(hook=None, shift=0.0, chunk_size=None, **options):
    """A unit Gaussian whose last digits depend on the size of its chunk, as those of a matrix product may."""

    def log_l(x):
        if hook:
            hook(x)
        return -0.5 * np.sum((x - shift) ** 2, axis=-1) + 1e-13 * len(x)

    log_l.chunk_size = chunk_size
    return bt.Model(log_l, PRIORS, True, **{"derived": {"sum": lambda x: x.sum(1) + 1e-13 * len(x)}} | options)


def quick(model, engine="adaptive", seed=1, **options):
    return bt.sample(model, engine, seed, **{"T": 1, "lam": 1, "precision": 0.3} | options)


def digest(run):
    log_z = run.at().log_z
    numbers = [run.theta, run.log_l, run.log_weight, *run.derived.values(), [run.calls, log_z.value, log_z.error]]
    return hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in numbers)).hexdigest()


def command(job, *arguments):
    return [sys.executable, __file__, job, *map(str, arguments)]


def output(arguments, **environment):
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=600, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def under_mpi():
    def on_a_worker(x):
        from mpi4py import MPI

        return MPI.COMM_WORLD.rank

    with cluster(mpi=True) as executor:
        ranks = set(bt.evaluation.spread(on_a_worker, range(20), executor=executor))
        return {"digest": digest(quick(touchy(), executor=executor)), "ranks": sorted(ranks)}


def with_checkpoint(path):
    counts = []
    run = quick(touchy(lambda x: counts.append(len(x))), checkpoint=path)
    return {"evaluated": sum(counts), "log_z": run.at().log_z.value}


def endless(folder):
    def hang(x):
        Path(folder, str(os.getpid())).touch()
        time.sleep(600)

    quick(touchy(hang, chunk_size=1), workers=2, checkpoint=Path(folder, "run.checkpoint"))


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def killed_often(folder):
    """Each engine is killed again and again, in forks that spare the imports, and is then left to finish."""
    journal.WRITE_SECONDS = 0  # these runs are over in less time than a kill may lose
    rng, report = np.random.default_rng(0), {}
    for engine in ENGINES:
        start, whole = time.monotonic(), quick(touchy(), engine)
        seconds, path = time.monotonic() - start, Path(folder, f"{engine}.h5")
        quick(touchy(), engine, seed=2).save(path)
        earlier, statuses, counts = path.read_bytes(), [], []
        with path.open("rb") as reader:
            for moment in ["call", "record", "clock", "call", "record", "clock", "clock", "save"]:
                allowance = rng.uniform(0.02, 0.15) * whole.calls
                if not (child := os.fork()):
                    _doomed(engine, path, moment, allowance)
                if moment == "clock":
                    time.sleep(rng.uniform(0, 0.5) * seconds)
                    os.kill(child, signal.SIGKILL)
                statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            kept = path.read_bytes() == earlier
            model = touchy(lambda x, counts=counts: counts.append(len(x)))
            quick(model, engine, seed=None, checkpoint=path.with_suffix(".checkpoint")).save(path)
            kept &= reader.read() == earlier
        same = digest(bt.load(path)) == digest(whole)
        report[engine] = {"statuses": statuses, "earlier file kept": kept, "same": same, "evaluated": sum(counts)}
    return report


def _doomed(engine, path, moment, allowance):
    counts, write = [], os.write

    def count(x):
        counts.append(len(x))
        if moment == "call" and sum(counts) > allowance:
            die()

    def write_half(descriptor, content):
        if moment == "record" and sum(counts) > allowance:
            die(write(descriptor, content[: len(content) // 2]))
        return write(descriptor, content)

    try:
        with mock.patch("os.write", write_half):
            run = quick(touchy(count), engine, checkpoint=path.with_suffix(".checkpoint"))
        with mock.patch("os.fsync", die):
            run.save(path)
    finally:
        os._exit(1)


if __name__ == "__main__":
    for setting in FEW_CHECKS:
        setattr(*setting)
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
