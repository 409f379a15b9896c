"""Models with exact answers for the learning capacity, shared by its tests and its benchmark."""

import numpy as np
from scipy import stats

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


def run_of_draws(model, theta):
    """Independent draws from the posterior, as a run."""
    log_l, log_prior = model.log_l(theta), model.prior.log_density(theta)
    return bt.Run(
        parameters=model.prior.parameters,
        theta=theta,
        log_l=log_l,
        log_prior=log_prior,
        log_weight=-log_l - log_prior,
        replicates=Jackknife(np.linspace(0, len(theta), 33).astype(int)),
        support=Support((((1, 1), (1, 1)),)),
        engine="exact",
        normalised=False,
        proper=model.prior.proper,
        model=model,
    )


def regression_draws(count, draws, seed=0, powers=(0, 1)):
    """A polynomial with flat priors, fitted to a straight line with unit noise."""
    x, rng = np.linspace(-1, 1, count), np.random.default_rng(seed)
    design, y = x[:, None] ** np.array(powers), 1 + 2 * x + np.random.default_rng(count).normal(size=count)
    likelihood = bt.likelihoods.GaussianNoise(y, 1.0, lambda theta: theta @ design.T, vectorized=True)
    model = bt.Model(likelihood, {name: bt.Improper() for name in "abcdef"[: len(powers)]})
    theta = rng.multivariate_normal(np.linalg.lstsq(design, y)[0], np.linalg.inv(design.T @ design), draws)
    return run_of_draws(model, theta)


def normal_draws(dim, draws, seed=0):
    """For each parameter, a standard normal prior and one datum of 1 with unit noise."""
    model = bt.Model(lambda x: -((x - 1) ** 2).sum(1) / 2, {"x": bt.Vector(stats.norm(), dim)}, vectorized=True)
    return run_of_draws(model, np.random.default_rng(seed).normal(0.5, 0.5**0.5, (draws, dim)))


def arviz_data(arviz, run, pointwise=True):
    """ArviZ's form of a run of equally weighted draws."""
    terms = run.model.pointwise(run.theta) if pointwise else run.log_l
    groups = {"log_likelihood": {"y": terms[None]}, "posterior": {"a": run.theta[None]}}
    if not arviz.__version__.startswith("0."):
        return arviz.from_dict(groups | {"log_prior": {"a": run.log_prior[None]}})
    data = arviz.from_dict(**groups)
    data.add_groups(log_prior={"all": run.log_prior[None]})
    return data


def arviz_pointwise(loo):
    return (loo.loo_i if hasattr(loo, "loo_i") else loo.elpd_i).values


def arviz_loo(arviz, run):
    """ln p(y_i | rest) by ArviZ's PSIS-LOO."""
    return arviz_pointwise(arviz.loo(arviz_data(arviz, run), pointwise=True, reff=1.0))


def arviz_sensitivity(arviz, run):
    """The scores for the prior and for the likelihood: shape (2, parameters)."""
    data, parts = arviz_data(arviz, run, pointwise=False), ("prior", "likelihood")
    if arviz.__version__.startswith("0."):
        return np.array([arviz.psens(data, component=part)["a"].values for part in parts])
    return np.array([arviz.psense(data, group=part)["a"].values for part in parts])
