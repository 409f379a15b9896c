"""Our emcee and dynesty engines against the plain libraries, and our MBAR against pymbar, on the same work."""

from __future__ import annotations

import click
import numpy as np

import bayestherm as bt
from bayestherm.inference.mbar import mbar

from ._timing import peak, timed
from .calibration import gauss3
from .problems import Array


def log_l(theta: Array) -> Array:
    return -0.5 * (theta**2).sum(-1)


def plain_emcee(run: bt.Run) -> None:
    """One vectorised sampler for each rung, with as many walkers and likelihood calls in all as the run had."""
    import emcee

    walkers, rungs = run.diagnostics["walkers"], run.diagnostics["rungs"]["powers"]
    start = np.random.default_rng(0).normal(size=(walkers, 3))

    def log_p(theta: Array, lam: float) -> Array:
        return np.where((np.abs(theta) < 10).all(1), lam * log_l(theta), -np.inf)

    for *_, lam in rungs:
        sampler = emcee.EnsembleSampler(walkers, 3, log_p, args=[lam], vectorize=True)
        sampler.run_mcmc(start, run.calls // (walkers * len(rungs)))


def plain_dynesty(run: bt.Run) -> None:
    """Its defaults, with as many live points and iterations as the run had."""
    import dynesty

    live = run.diagnostics["live_points"]
    sampler = dynesty.NestedSampler(log_l, lambda u: 20 * u - 10, 3, live, rstate=np.random.default_rng(0))
    sampler.run_nested(logl_max=np.sort(run.log_l)[-live], dlogz=1e-9, print_progress=False)


def compare_mbar(states: int, each: int) -> None:
    """Both find the free energies and their errors, for normals of rising precision in 3 dimensions."""
    import pymbar

    precision = np.geomspace(1, 1e4, states)
    square = (np.random.default_rng(0).chisquare(3, (32 * each, states)) / precision).ravel()
    log_density, counts = -0.5 * precision[:, None] * square, np.full(states, 32 * each)
    reduced = -log_density

    def ours() -> Array:
        fit = mbar(log_density, counts, np.arange(states) == 0, np.arange(33) * each * states)
        sums = np.array([fit.replicates.sums(np.exp(row + fit.log_weight)) for row in log_density])
        return fit.replicates.source.estimate(np.log(sums)).value

    def theirs() -> Array:
        return -pymbar.MBAR(reduced, counts).compute_free_energy_differences()["Delta_f"][0]

    (a, our_time), (b, their_time) = timed(ours), timed(theirs)
    click.echo(
        f"MBAR, {states} × {len(square):,}: {our_time:.2f} s and {peak(ours)[1]:.0f} MB against pymbar's "
        f"{their_time:.2f} s and {peak(theirs)[1]:.0f} MB; ratio {our_time / their_time:.3f} "
        f"(target 0.5, in no more memory); ln Z differs by {np.abs(a - b).max():.0e}"
    )


@click.command()
@click.option("--size", default=1.0, show_default=True, help="Scales the work.")
def main(size: float) -> None:
    """CPU time of the wrappers and of MBAR, with a likelihood that costs next to nothing."""
    model = bt.Model(log_l, gauss3().distributions(), vectorized=True)
    for engine, precision, plain in (("emcee", 0.03, plain_emcee), ("dynesty", 0.1, plain_dynesty)):
        bt.sample(model, engine, 0, precision=1)  # loads the libraries
        run, ours = timed(bt.sample, model, engine, 1, precision=precision / size**0.5)
        _, theirs = timed(plain, run)
        click.echo(f"{engine}: {ours:.2f} s against {theirs:.2f} s plain; ratio {ours / theirs:.2f} (target 1.2)")
    for states in (10, 40):
        compare_mbar(states, max(1, int(100 * size)))
