import numpy as np
import pytest
from scipy import stats

import bayestherm as bt
from bayestherm.run.record import Support
from bayestherm.run.replicates import Bootstrap


@pytest.fixture(scope="session")
def supernovae():
    priors = {"omega_m": stats.uniform(0, 1), "w0": stats.uniform(-3, 3)}
    return bt.Model(bt.likelihoods.union21(normalised=False), priors)


@pytest.fixture(scope="session")
def union(supernovae):
    return bt.sample(supernovae, seed=1, T=(0.1, 100), lam=(0, 1))


@pytest.fixture(scope="session")
def gridded():
    """Makes a run without sampling noise: the midpoint rule on the ranges given, one for each parameter."""

    def make(model, *ranges, size=2000, focus=1e-6):
        """`focus` crowds the points towards the middle."""
        u = np.stack(np.meshgrid(*[(2 * np.arange(size) + 1) / size - 1] * len(ranges)), -1).reshape(-1, len(ranges))
        half = np.ptp(ranges, axis=1) / 2 / np.sinh(focus)
        theta = np.mean(ranges, axis=1) + half * np.sinh(focus * u)
        return bt.Run(
            parameters=model.prior.parameters,
            theta=theta,
            log_l=model.log_l(theta),
            log_prior=model.prior.log_density(theta),
            log_weight=np.log(half * focus * np.cosh(focus * u) * 2 / size).sum(1),
            replicates=Bootstrap(np.zeros((len(theta), 2), dtype=np.float32)),
            support=Support((((1e-6, 1e3), (0.0, 10.0)),)),
            engine="grid",
            proper=model.prior.proper,
            prior_table=model.prior.table,
            model=model,
        )

    return make


@pytest.fixture(scope="session")
def line(gridded):
    """Makes a run of one parameter with potential Φ(θ), under a prior of unit density."""

    def make(potential, reach=12.0, size=4000, **options):
        model = bt.Model(lambda x: -potential(x[:, 0]), {"x": bt.Improper()}, vectorized=True, **options)
        return gridded(model, (-reach, reach), size=size)

    return make


@pytest.fixture(scope="session")
def banana(gridded):
    """Not Gaussian, with a prior that is not flat and a Fisher matrix that varies."""

    def predict(x):
        return np.c_[x[:, 0], x[:, 1] - 0.4 * x[:, 0] ** 2, 0.3 * x[:, 0] * x[:, 1]]

    likelihood = bt.likelihoods.GaussianNoise([0.5, 0.2, 0.1], [1.0, 0.5, 1.0], predict, vectorized=True)
    model = bt.Model(likelihood, {"a": stats.norm(0, 1), "b": stats.norm(0.3, 1)})
    return gridded(model, (-9, 9), (-9, 9), size=100, focus=4)
