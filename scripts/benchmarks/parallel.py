"""What workers gain and what checkpoints cost, with the adaptive engine."""

import os
import tempfile
import time
from pathlib import Path

import click
from scipy import stats

import bayestherm as bt
from bayestherm.evaluation import spread


def gaussian(dim, wait, vectorized):
    def log_l(x):
        for _ in range(len(x) if vectorized else 1):
            wait()
        return -0.5 * (x**2).sum(-1)

    return bt.Model(log_l, {f"x{i}": stats.uniform(-10, 20) for i in range(dim)}, vectorized)


def compute(seconds):
    """Spend CPU time, which a worker without a core of its own cannot do for free."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def start(workers):
    """Start the workers, and wait until each has answered."""

    def name(_):
        time.sleep(0.2)
        return os.getpid()

    while len(set(spread(name, range(2 * workers), workers=workers))) < workers:
        pass


@click.command()
@click.option("--dim", default=3, show_default=True, help="The number of parameters.")
@click.option("--vectorized", is_flag=True, help="Give the likelihood in its vectorised form.")
@click.option("--many", default=32, show_default=True, help="Workers for the likelihood that sleeps.")
@click.option("--scale", default=1.0, show_default=True, help="Multiply every call's time, for a quick look.")
def main(dim, vectorized, many, scale):
    """Speed-ups on 2 and 32 workers, and the cost of a checkpoint. It takes about five minutes."""

    def timed(wait, **how):
        model, begin = gaussian(dim, wait, vectorized), time.perf_counter()
        run = bt.sample(model, seed=1, progress=False, **how)
        return time.perf_counter() - begin, run.calls

    def busy():
        compute(0.005 * scale)

    timed(lambda: None)  # imports
    engine, calls = timed(lambda: None)
    serial, _ = timed(busy)
    with tempfile.TemporaryDirectory() as folder:
        saved, _ = timed(busy, checkpoint=Path(folder, "checkpoint"))
    start(2)
    two, _ = timed(busy, workers=2)
    start(many)
    crowd, _ = timed(lambda: time.sleep(0.05 * scale), workers=many)
    asleep = engine + 0.05 * scale * calls  # a lower bound on the serial time, which is too long to wait for
    rows = [
        (f"{5 * scale:g} ms, 2 workers", serial, two, f"{serial / two:.2f} times faster", "at least 1.8"),
        (f"{50 * scale:g} ms asleep, {many} workers", asleep, crowd, f"{asleep / crowd:.1f} times faster", "24 on 32"),
        (f"{5 * scale:g} ms, checkpoint", serial, saved, f"{saved / serial - 1:+.1%}", "at most +3%"),
    ]
    click.echo(f"{calls:,} calls; the engine alone takes {engine:.2f} s")
    click.echo(f"{'Likelihood':28}{'Serial (s)':>12}{'Now (s)':>10}  {'Result':20}Target")
    for case, before, after, result, target in rows:
        click.echo(f"{case:28}{before:12.1f}{after:10.1f}  {result:20}{target}")
