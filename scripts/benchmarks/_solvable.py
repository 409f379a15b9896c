"""The models of tests/reference/learning.json, each with a truth to simulate from (None for the prior)."""

import numpy as np

from bayestherm import learning

WIDTH = 10**-0.5  # of a prior worth 10 data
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
