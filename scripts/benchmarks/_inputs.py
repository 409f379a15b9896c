"""Runs, models and files of any size, for timing. Files go into the current folder."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import signal, special, stats

import bayestherm as bt
from bayestherm.arrays import Array
from bayestherm.run.estimate import REPLICATES
from bayestherm.run.replicates import Jackknife
from bayestherm.samplers.request import requested_support

from ._solvable import normal_draws
from .analysis import perfect_run

WIDTH = 2.0  # of the prior
DRAWS = 4000


def gaussian(dim: int, vectorized: bool = True) -> bt.Model:
    def fisher(theta: Array) -> Array:
        return np.broadcast_to(np.eye(dim), (*theta.shape, dim))

    priors = {f"x{i}": stats.norm(0, WIDTH) for i in range(dim)}
    return bt.Model(lambda theta: -np.vecdot(theta, theta) / 2, priors, vectorized, fisher=fisher)


@cache
def run(points: int, dim: int = 4) -> bt.Run:
    """Importance samples of `gaussian` from normals of several widths, which cover the default range of states."""
    model, rng, widths = gaussian(dim), np.random.default_rng(points + dim), np.geomspace(0.6, 1.5 * WIDTH, 8)
    theta = rng.normal(size=(points, dim)) * rng.choice(widths, (points, 1))
    log_l = model.log_l(theta)
    log_q = special.logsumexp(log_l[:, None] / widths**2 - dim * np.log(np.sqrt(2 * np.pi) * widths), 1, 1 / 8)
    return bt.Run(
        parameters=model.prior.parameters,
        theta=theta,
        log_l=log_l,
        log_prior=model.prior.log_density(theta),
        log_weight=-log_q - np.log(points),
        replicates=Jackknife(np.linspace(0, points, REPLICATES + 1).astype(int)),
        support=requested_support(None, None, proper=True),
        engine="exact",
        prior_table=model.prior.table,
        model=model,
    )


def run_file(points: int, dim: int = 4) -> Path:
    run(points, dim).save(path := Path(f"run-{points}-{dim}.h5").resolve(), covolume=False)
    return path


def walkers(points: int, dim: int = 4) -> tuple[Array, Array]:
    """Correlated chains of a unit Gaussian, as emcee holds them."""
    noise = np.random.default_rng(points).normal(size=(points // 8, 8, dim))
    chain = signal.lfilter([0.6], [1, -0.8], noise, axis=0)
    return chain, -np.vecdot(chain, chain) / 2


def chain_file(points: int) -> Path:
    chain, log_p = walkers(points)
    table = np.c_[np.ones(log_p.size), -log_p.T.ravel(), np.concatenate(chain.swapaxes(0, 1))]
    np.savetxt(path := Path(f"chain{points}.txt"), table, "%.7e")
    return path


def polychord_file(points: int) -> Path:
    np.savetxt(path := Path(f"nested{points}_dead-birth.txt"), np.column_stack(perfect_run(points)), "%.15E")
    return path


@cache
def supernova_file(rows: int) -> Path:
    rng = np.random.default_rng(rows)
    z, error = 0.01 + rng.beta(1.2, 3, rows) * 2, rng.uniform(0.1, 0.3, rows)
    modulus = bt.likelihoods.union21().modulus([0.3, -1], z) + error * rng.normal(size=rows)
    path = Path(f"supernovae{rows}.csv").resolve()
    np.savetxt(path, np.c_[z, modulus, error], "%.6f", ",", header="z,mu,mu_err", comments="")
    return path


def supernova_pipeline(rows: int) -> Path:
    (path := supernova_file(rows).with_suffix(".toml")).write_text(
        f"[likelihood]\nname = 'supernovae'\noptions = {{ table = '{supernova_file(rows)}' }}\n"
        "[parameters]\nomega_m = { prior = 'uniform', low = 0, high = 1 }\n"
    )
    return path


@cache
def supernova_fit(rows: int) -> tuple[bt.likelihoods.Supernovae, bt.Run]:
    likelihood = bt.likelihoods.supernovae(supernova_file(rows))
    return likelihood, bt.sample(bt.Model(likelihood, {"omega_m": stats.uniform(0, 1)}), seed=1)


def decay(rows: int, vectorized: bool = True) -> bt.Model:
    """An exponential decay through noisy data."""
    t = np.linspace(0, 5, rows)

    def predict(theta: Array) -> Array:
        return theta[..., :1] * np.exp(-theta[..., 1:] * t)

    y = predict(np.array([3, 0.7])) + np.random.default_rng(rows).normal(size=rows)
    likelihood = bt.likelihoods.GaussianNoise(y, 1.0, predict, vectorized=vectorized)
    return bt.Model(likelihood, {"height": stats.uniform(0, 10), "rate": stats.uniform(0, 3)})


def shifted(size: int, gradient: bool = False) -> bt.Model:
    """A vector with a standard normal prior, and one datum of 1 with unit noise for each element."""

    def both(x: Array) -> tuple[Array, Array]:
        return -np.vecdot(x - 1, x - 1) / 2, 1 - x

    priors = {"x": bt.Vector(stats.norm(), size)}
    return bt.Model(lambda x: both(x)[0], priors, vectorized=True, value_and_grad=both if gradient else None)


def vector_file(size: int) -> Path:
    path = Path(f"vector{size}.h5").resolve()
    normal_draws(size, DRAWS).save(path)
    return path


def vector_pipeline(size: int) -> Path:
    """A hierarchy of group means, each measured once."""
    Path("groups.py").write_text("def log_l(x):\n    return -((x - 1) ** 2).sum(1) / 2\n")
    path = Path(f"groups{size}.toml").resolve()
    path.write_text(
        "precision = 0.05\n[likelihood]\nname = 'groups.py:log_l'\nvectorized = true\nparameters = ['x']\n"
        "[parameters]\nmu = { prior = 'normal', mean = 0, sd = 1 }\n"
        f"x = {{ prior = 'normal', mean = 'mu', sd = 1, size = {size} }}\n"
    )
    return path


def checkpoint_file(calls: int) -> Path:
    """Of a run that was ended after so many calls."""
    path = Path(f"job{calls}.journal").resolve()
    if not path.exists():
        bt.sample(gaussian(4), seed=1, lam=1, precision=1e-6, max_calls=calls, checkpoint=path)
    return path


def stan_file(points: int) -> Path:
    chain, log_p = walkers(points)
    table = np.c_[log_p.T.ravel(), np.concatenate(chain.swapaxes(0, 1))]
    path = Path(f"stan{points}.csv").resolve()
    np.savetxt(path, table, "%.6g", ",", header="lp__,a,b,c,d", comments="")
    return path


@cache
def correlated_supernovae(rows: int) -> tuple[Path, Path]:
    """A table, and its covariance as Pantheon+ writes it."""
    z, _, error = np.loadtxt(supernova_file(rows), delimiter=",", skiprows=1).T
    covariance = np.diag(error**2) + 1e-4 * np.exp(-np.abs(z[:, None] - z))
    path = Path(f"supernovae{rows}.cov").resolve()
    path.write_text(f"{rows}\n" + ("%.8f\n" * covariance.size) % tuple(covariance.flat))
    return supernova_file(rows), path


def universes(points: int, physical: bool) -> Array:
    """Around the posterior of w0waCDM."""
    centre = [67, 0.0223, 0.119, -0.8, -0.6] if physical else [0.3, -0.8]
    return centre * (1 + 0.02 * np.random.default_rng(points).normal(size=(points, len(centre))))
