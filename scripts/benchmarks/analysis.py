"""The cost of analysing a run: against anesthetic on one nested run, and against bare log-sum-exps."""

from dataclasses import replace
from functools import partial

import click
import numpy as np
from scipy import special

from bayestherm.arrays import Array
from bayestherm.io.columns import Columns
from bayestherm.io.nested import nested_run
from bayestherm.run import Run
from bayestherm.run.display import Table
from bayestherm.run.estimate import REPLICATES
from bayestherm.run.replicates import Jackknife

from ._timing import peak, seconds, verdict

DIM, RADIUS, DEPTH = 4, 20.0, 20  # a unit Gaussian in a ball, sampled until ln X = −DEPTH
BETAS = np.geomspace(0.01, 2, 20)
STATES = 200


def perfect_run(points: int) -> tuple[Array, Array, Array]:
    """θ, ln L and birth contours of exact nested sampling, as separate runs of one live point."""
    rng = np.random.default_rng(0)
    log_x = -np.cumsum(rng.exponential(size=(points // (DEPTH + 1), 4 * DEPTH)), 1)
    radius = RADIUS * np.exp(log_x / DIM)
    log_l = -(radius**2) / 2
    birth = np.c_[np.full(len(log_l), -np.inf), log_l[:, :-1]]
    keep = np.c_[np.ones(len(log_l), dtype=bool), log_x[:, :-1] > -DEPTH]
    direction = rng.normal(size=(keep.sum(), DIM))
    theta = direction * (radius[keep] / np.linalg.norm(direction, axis=1))[:, None]
    order = np.argsort(log_l[keep])
    return theta[order], log_l[keep][order], birth[keep][order]


def as_run(theta: Array, log_l: Array, birth: Array) -> Run:
    rng, final = np.random.default_rng(0), int(np.isinf(birth).sum())
    return nested_run("exact", Columns.numbered(DIM), theta, log_l, rng, final=final, birth=birth)


def ours(*points: Array) -> Array:
    state = as_run(*points).at(lam=BETAS)
    return np.array([[x.value, x.error] for x in (state.log_z, state.kl, state.dimension)])


def theirs(theta: Array, log_l: Array, birth: Array) -> Array:
    """One β at a time, which keeps its memory low."""
    from anesthetic import NestedSamples

    samples = NestedSamples(theta, logL=log_l, logL_birth=birth)
    draws = np.array([samples.stats(REPLICATES, beta)[["logZ", "D_KL", "d_G"]].to_numpy() for beta in BETAS])
    return np.array([draws.mean(1), draws.std(1, ddof=1)]).transpose(2, 0, 1)


def curve(run: Run) -> list[Array]:
    state = replace(run).at(lam=np.geomspace(0.01, 2, STATES))  # a copy has nothing cached
    return [x.error for x in (state.log_z, state.entropy, state.enthalpy, state.n_eff, state.kl)]


def bare_sums(run: Run) -> None:
    exponent = run.log_weight + run.log_l
    for _ in range(STATES):
        special.logsumexp(exponent)


def against_anesthetic(size: int) -> list[str]:
    points = perfect_run(size)
    jobs = [partial(job, *points) for job in (ours, theirs)]
    our_time, their_time = map(seconds, jobs)
    (a, our_peak), (b, their_peak) = map(peak, jobs)
    gap = np.abs((a[:, 0] - b[:, 0]) / a[:, 1]).max()
    cells = [f"{our_time:.3f}", f"{their_time:.3f}", f"{their_time / our_time:.1f}", f"{our_peak:.1f}"]
    met = their_time >= 2 * our_time and our_peak <= their_peak
    return [f"{size:,}", *cells, f"{their_peak:.1f}", f"{gap:.2f}", verdict(met)]


def against_sums(size: int) -> list[list[str]]:
    run = as_run(*perfect_run(size))
    log_prior = -np.abs(run.theta[:, 0]) / RADIUS  # not flat, so that no term is trivial
    run = replace(run, log_prior=log_prior, log_weight=run.log_weight - log_prior)
    order = np.random.default_rng(0).permutation(len(run.log_l))
    shuffled = {key: getattr(run, key)[order] for key in ("theta", "log_l", "log_weight", "truncated")}
    parts = replace(run, replicates=Jackknife(np.linspace(0, len(order), REPLICATES + 1).astype(int)), **shuffled)
    rows = []
    for kind, each in {"resamples": run, "parts": parts}.items():
        cost, bare = seconds(partial(curve, each)), seconds(partial(bare_sums, each))
        rows.append([f"{size:,}", kind, f"{cost:.3f}", f"{bare:.3f}", f"{cost / bare:.2f}", verdict(cost <= 3 * bare)])
    return rows


@click.command(help=__doc__)
@click.option("--points", "-n", type=int, multiple=True, default=[10**4, 10**5, 10**6], show_default=True)
def main(points: tuple[int, ...]) -> None:
    theirs(*perfect_run(1000))  # its import is not part of the cost
    title = f"ln Z, KL and dimension at {len(BETAS)} values of β, with errors from {REPLICATES} simulations"
    header = ["points", "CPU s", "anesthetic s", "speed-up", "MB", "anesthetic MB", "largest gap/σ", "≥ 2×, ≤ memory"]
    click.echo(Table(header, [against_anesthetic(size) for size in points], title))
    title = f"\n{STATES} states with errors (ln Z, S, H, n_eff, KL) against {STATES} calls of scipy's logsumexp"
    header = ["points", "replicates", "CPU s", "logsumexp s", "ratio", "≤ 3"]
    click.echo(Table(header, [row for size in points for row in against_sums(size)], title))
