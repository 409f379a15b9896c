"""A proposal's density must be that of its draws, or every evidence is biased."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from bayestherm.arrays import effective_size, log_normal, normalise
from bayestherm.inference.coordinates import PERIOD, Coordinates
from bayestherm.inference.proposals import Training
from bayestherm.inference.proposals.conditional_normal import ConditionalNormal
from bayestherm.inference.proposals.mixture import Mixture
from bayestherm.inference.proposals.reference import Reference
from bayestherm.inference.samples import clipped, thin

SEEDS = st.integers(0, 2**32)


def bent_funnel(dim, size, rng):
    """Draws, and their log density."""
    base = rng.normal(size=(size, dim))
    z = base.copy()
    z[:, 1:] = z[:, 1:] * np.exp(0.4 * z[:, :1]) + 0.5 * z[:, :1] ** 2
    return z, log_normal(base) - 0.4 * (dim - 1) * z[:, 0]


def fitted(z, log_target, coordinates, rng):
    data = Training.of(z, log_target, -log_target, coordinates, rng)
    return Mixture.standard(coordinates).fit(data, rng, grow=True).fit(data, rng, grow=True)


@given(SEEDS, st.integers(1, 4))
def test_a_fitted_map_inverts_and_has_the_density_of_its_draws(seed, dim):
    rng = np.random.default_rng(seed)
    mixture = fitted(*bent_funnel(dim, 500, rng), Coordinates.unbounded(dim), rng)
    u, which, step = rng.uniform(0.02, 0.98, (40, dim)), np.zeros(40, dtype=int), 5e-4
    draws = mixture.from_uniform(u, which)
    np.testing.assert_allclose(mixture.to_uniform(draws, which), u, atol=1e-4)
    jacobian = np.stack([mixture.from_uniform(u + step * row, which) - draws for row in np.eye(dim)], 1) / step
    own = mixture.log_parts(draws)[0] - np.log(mixture.shares[0])
    assert np.median(np.abs(own + np.linalg.slogdet(jacobian)[1])) < 0.03


@pytest.mark.parametrize("dim", [2, 6, 24])
def test_a_bent_funnel_is_learnt(dim):
    rng = np.random.default_rng(dim)
    z, log_target = bent_funnel(dim, 6000, rng)
    mixture = fitted(z[:3000], log_target[:3000], Coordinates.unbounded(dim), rng)
    assert 0 < np.mean(log_target[3000:] - mixture.log_prob(z[3000:])) < 0.3


@pytest.mark.parametrize("periodic", [False, True], ids=["against a bound", "across a seam"])
def test_draws_that_are_lost_leave_the_weights_right(periodic):
    rng, none, first = np.random.default_rng(1), np.zeros(0, dtype=int), np.zeros(1, dtype=int)
    coordinates = Coordinates(2, first, none) if periodic else Coordinates(2, none, first)

    def log_target(z):
        """Normalised: the reference, times a function of the first coordinate's place in its range."""
        place = z[:, 0] / PERIOD + 0.5 if periodic else special.ndtr(z[:, 0])
        shape = 3 * np.cos(2 * np.pi * place) - np.log(special.i0(3)) if periodic else np.log(3 * place**2)
        return Reference(coordinates).log_prob(z) + shape

    z = Reference(coordinates).sample(rng.random((4000, 3)))
    data = Training.of(z, log_target(z), -Reference(coordinates).log_prob(z), coordinates, rng)
    mixture = Reference(coordinates).fit(data, rng, grow=True)
    draws = mixture.sample(rng.random((100_000, 3)))
    kept = draws[np.isfinite(draws[:, 0])]
    weight = np.r_[np.exp(log_target(kept) - mixture.log_prob(kept)), np.zeros(len(draws) - len(kept))]
    assert abs(weight.mean() - 1) < 4 * weight.std() / np.sqrt(len(weight)) < 0.01


def with_gradients(z, log_target, gradient):
    return Training(np.full(len(z), 1 / len(z)), log_target, z, Coordinates.unbounded(z.shape[1]), gradient)


def test_gradients_give_a_normal_exactly_from_points_of_another():
    rng = np.random.default_rng(0)
    root = np.eye(20) + 0.4 * rng.normal(size=(20, 20))
    precision, mean, z = root @ root.T + 0.1 * np.eye(20), rng.normal(size=20), rng.normal(size=(200, 20))
    gradient = (mean - z) @ precision
    data = with_gradients(z, np.vecdot(gradient, z - mean) / 2, gradient)
    proposal = ConditionalNormal.diagonal(np.zeros(20), np.ones(20)).fit(data, rng, grow=True)
    draws = proposal.sample(rng.random((1000, 21)))
    assert np.std(np.vecdot((mean - draws) @ precision, draws - mean) / 2 - proposal.log_prob(draws)) < 0.2


def hierarchy(rng):
    """A proposal fitted to a funnel of 40 coordinates, and points to test it on with their log density."""
    z, log_target = bent_funnel(40, 1500, rng)
    width = np.exp(0.4 * z[:, :1])
    base = (z[:, 1:] - 0.5 * z[:, :1] ** 2) / width
    by_first = -z[:, 0] + (0.4 * (base**2 - 1) + base / width * z[:, :1]).sum(1)
    data = with_gradients(z[:500], log_target[:500], np.c_[by_first, -base / width][:500])
    return ConditionalNormal.diagonal(np.zeros(40), np.ones(40)).fit(data, rng, grow=True), z[500:], log_target[500:]


def test_the_parameter_that_sets_the_scale_of_the_others_is_found():
    proposal, z, log_target = hierarchy(np.random.default_rng(0))
    assert 0 in proposal.leading and np.median(np.abs(log_target - proposal.log_prob(z))) < 0.5


@given(SEEDS)
def test_a_conditional_normal_inverts_and_carries_gradients_back(seed):
    rng = np.random.default_rng(seed)
    leading, dim = np.array([1, 4]), 6
    mean, log_scale = 0.3 * rng.normal(size=(6, dim)), 0.2 * rng.normal(size=(3, dim))
    mean[:, leading], log_scale[:, leading] = 0, 0
    mean[1:3, leading] = [[1.5, 0.3], [0, 0.7]]
    basis = np.insert(np.linalg.qr(rng.normal(size=(4, 2)))[0], [1, 3], 0, axis=0).astype(np.float32)
    proposal = ConditionalNormal(leading, mean, log_scale, basis, 0.3 * rng.normal(size=(3, 2)))
    y, slope, step = rng.uniform(-2, 2, (1, dim)), rng.normal(size=dim), 1e-2
    image = proposal.forward(y)
    np.testing.assert_allclose(proposal.whiten(image.z)[0], y, atol=1e-4)
    ahead, behind = (proposal.forward(y + sign * step * np.eye(dim)) for sign in (1, -1))
    log_det = np.linalg.slogdet((ahead.z - behind.z) / (2 * step))[1]
    assert proposal.log_prob(image.z) == pytest.approx(log_normal(y) - log_det, abs=1e-3)
    # The log density in y of a target that is linear in z.
    high, low = (x.z @ slope + log_normal(proposal.whiten(x.z)[0]) - x.log_prob for x in (ahead, behind))
    np.testing.assert_allclose(image.pull_back(slope[None])[0], (high - low) / (2 * step), atol=5e-3)


@given(SEEDS, st.floats(0.1, 1000), st.integers(1, 150))
def test_clipping_leaves_the_size_asked_for_and_only_lowers_the_largest(seed, spread, size):
    log_weight = spread * np.random.default_rng(seed).normal(size=300)
    found = clipped(log_weight, size)
    assert effective_size(normalise(found)) >= size * (1 - 1e-9)
    assert np.array_equal(found, np.minimum(log_weight, found.max()))


def test_thinning_is_unbiased():
    rng = np.random.default_rng(0)
    weight = rng.exponential(size=50) ** 3
    sums = np.array([np.bincount(*thin(weight, 10, rng), minlength=50) for _ in range(4000)]).sum(1)
    assert abs(sums.mean() - weight.sum()) < 4 * sums.std() / np.sqrt(4000) < 0.02 * weight.sum()
