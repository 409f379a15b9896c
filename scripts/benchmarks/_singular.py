"""Singular models with known learning coefficients, shared by their tests and their benchmark."""

import numpy as np
from scipy import stats

import bayestherm as bt


def product(n):
    """ln L = −n (w₁w₂)²/2 under standard normal priors. Z = exp(1/4n) K₀(1/4n)/√(2πn)."""
    return bt.Model(lambda w: -n * (w[:, 0] * w[:, 1]) ** 2 / 2, {"w": bt.Vector(stats.norm(), 2)}, vectorized=True)


def reduced_rank(inputs, hidden, outputs, rank, n):
    """The regression y = BAx + noise with white x, in which the data enter through their expected ln L."""
    truth = np.zeros((outputs, inputs))
    truth[range(rank), range(rank)] = 1

    def log_l(theta):
        A = theta[:, : hidden * inputs].reshape(-1, hidden, inputs)
        B = theta[:, hidden * inputs :].reshape(-1, outputs, hidden)
        return -n / 2 * ((B @ A - truth) ** 2).sum((1, 2))

    return bt.Model(log_l, {"w": bt.Vector(stats.norm(), hidden * (inputs + outputs))}, vectorized=True)


def reduced_rank_coefficient(M, H, N, r):
    """Aoyagi & Watanabe (2005)."""
    if N + r > M + H:
        return (H * M - H * r + N * r) / 2
    if M + r > N + H:
        return (H * N - H * r + M * r) / 2
    if H + r > M + N:
        return M * N / 2
    return (2 * (H + r) * (M + N) - (M - N) ** 2 - (H + r) ** 2 + (M + N + H + r) % 2) / 8
