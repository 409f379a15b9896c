"""Models with exact answers for the learning capacity, shared by its tests and its benchmark."""

import numpy as np

import bayestherm as bt
from bayestherm import learning
from bayestherm.run.record import Support
from bayestherm.run.replicates import Jackknife

WIDTH = 10**-0.5  # of a prior worth 10 data
# By their names in tests/reference/learning.json, each with a truth to simulate from (None for the prior).
MODELS = {
    "normal_mean_conjugate_D1_N0_10": (learning.ConjugateMean(prior_sigma=WIDTH), None),
    "normal_mean_conjugate_D3_N0_1": (learning.ConjugateMean(dim=3), None),
    "normal_mean_conjugate_D1_N0_10_fixed_truth_d2_0": (learning.ConjugateMean(prior_sigma=WIDTH, distance=0), 0),
    "normal_mean_conjugate_D1_N0_10_fixed_truth_d2_4": (
        learning.ConjugateMean(prior_sigma=WIDTH, distance=2),
        2 * WIDTH,
    ),
    "normal_mean_flat_D1": (learning.NormalMean(), 6),
    "normal_mean_flat_D3": (learning.NormalMean(dim=3), [1, -2, 0]),
    "normal_mean_variance_D1": (learning.NormalMeanVariance(), [5, 0.75]),
    "normal_mean_variance_D2": (learning.NormalMeanVariance(2), [5, 0, 0.75]),
    "normal_mean_variance_D3": (learning.NormalMeanVariance(3), [5, 0, -1, 0.75]),
    "normal_variance": (learning.NormalVariance(), 3),
    "exponential": (learning.Exponential(), 2),
    "gamma_alpha_3": (learning.Gamma(3), 0.5),
    "uniform": (learning.Uniform(), 10),
}
LATTICE = learning.DiscreteMean(np.sqrt(15))


def regression_draws(count, draws, seed=0):
    """A straight line with unit noise and flat priors, as a run of independent draws from its exact posterior."""
    x, rng = np.linspace(-1, 1, count), np.random.default_rng(seed)
    design, y = np.c_[np.ones(count), x], 1 + 2 * x + np.random.default_rng(count).normal(size=count)
    likelihood = bt.likelihoods.GaussianNoise(y, 1.0, lambda theta: theta @ design.T, vectorized=True)
    model = bt.Model(likelihood, {"a": bt.Improper(), "b": bt.Improper()})
    theta = rng.multivariate_normal(np.linalg.lstsq(design, y)[0], np.linalg.inv(design.T @ design), draws)
    log_l = likelihood(theta)
    return bt.Run(
        parameters=model.prior.parameters,
        theta=theta,
        log_l=log_l,
        log_prior=np.zeros(draws),
        log_weight=-log_l,
        replicates=Jackknife(np.linspace(0, draws, 33).astype(int)),
        support=Support((((1, 1), (1, 1)),)),
        engine="exact",
        normalised=False,
        proper=False,
        model=model,
    )


def arviz_loo(arviz, run):
    """ln p(y_i | rest) by ArviZ's PSIS-LOO, from a run of equally weighted draws."""
    groups = {"log_likelihood": {"y": run.model.pointwise(run.theta)[None]}, "posterior": {"a": run.theta[None]}}
    if arviz.__version__.startswith("0."):
        return arviz.loo(arviz.from_dict(**groups), pointwise=True, reff=1.0).loo_i.values
    return arviz.loo(arviz.from_dict(groups), pointwise=True, reff=1.0).elpd_i.values
