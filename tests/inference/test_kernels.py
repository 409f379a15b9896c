"""Every kernel must leave its ensemble as it is, however poor its proposal."""

import numpy as np
import pytest
from exact import assert_within
from scipy import stats

import bayestherm as bt
from bayestherm.evaluation import POSTERIOR, Evaluator
from bayestherm.inference.gaps import find_gaps
from bayestherm.inference.kernels.crank_nicolson import CrankNicolson
from bayestherm.inference.kernels.hamiltonian import Hamiltonian
from bayestherm.inference.proposals.conditional_normal import ConditionalNormal
from bayestherm.inference.proposals.mixture import Mixture
from bayestherm.inference.samples import WeightedSamples
from bayestherm.inference.space import Space
from bayestherm.samplers.adaptive.streams import mixed

CENTRE, SCALE = np.array([0.4, -0.3]), np.array([1.1, 0.5])


def space_with(slope):
    """The posterior is N(0, 1/2) in both coordinates. The true slope is 1."""

    def both(x):
        return -0.5 * (x**2).sum(1), -slope * x

    model = bt.Model(lambda x: both(x)[0], dict.fromkeys("ab", stats.norm()), True, value_and_grad=both)
    return Space(Evaluator(model), np.random.default_rng(0))


def assert_moments(z, mean, variance):
    terms = np.c_[z - mean, (z - mean) ** 2 - variance]
    assert_within(bt.Estimate.quoted(terms.mean(0), terms.std(0) / np.sqrt(len(z))), 0, 0.01)


@pytest.mark.parametrize(("beta", "slope"), [(1, 1), (0.4, 1), (1, -0.5)], ids=["target", "bridge", "wrong gradient"])
def test_hamiltonian_moves_keep_their_state(beta, slope):
    space = space_with(slope)
    variance = 1 / (2 * beta + (1 - beta) / SCALE**2)
    mean = variance * (1 - beta) * CENTRE / SCALE**2
    start = space.points(mean + np.sqrt(variance) * space.rng.normal(size=(20_000, 2)))
    chains = Hamiltonian(space, start, POSTERIOR, ConditionalNormal.diagonal(CENTRE, SCALE), beta, 0.8)
    for _ in range(5):
        chains.step(space.rng)
    assert_moments(chains.points.z, mean, variance)
    assert (chains.points.z != start.z).any(1).mean() > 0.8


def test_crank_nicolson_moves_keep_their_state():
    space = space_with(1)
    mixture = Mixture.normal(space.coordinates, np.array([CENTRE, -CENTRE]), np.array([np.diag(SCALE), np.eye(2) / 3]))
    start = space.points(np.sqrt(0.5) * space.rng.normal(size=(20_000, 2)))
    chains = CrankNicolson(space, start, POSTERIOR, mixture)
    for _ in range(5):
        chains.step(space.rng)
    assert_moments(chains.points.z, 0, 0.5)
    assert (chains.points.z != start.z).any(1).mean() > 0.8


@pytest.mark.parametrize(("width", "missed"), [(0.7, False), (0.1, True)])
def test_scouts_find_what_a_proposal_misses(width, missed):
    space = space_with(1)
    proposal = Mixture.normal(space.coordinates, np.zeros((1, 2)), np.diag([0.7, width])[None])
    points = space.points(proposal.sample(space.rng.random((2000, 3))))
    gaps, share = find_gaps(
        space, WeightedSamples(points, -proposal.log_prob(points.z) - np.log(2000)), POSTERIOR, proposal, 1
    )
    assert (share > 0.01) == missed == (len(gaps) > 0)


def test_chains_that_drift_or_keep_apart_have_not_mixed():
    marks = np.random.default_rng(0).normal(size=(40, 32, 5))
    assert mixed(marks)
    assert not mixed(marks + np.linspace(0, 2, 40)[:, None, None])
    assert not mixed(marks + 3 * (np.arange(32) % 2)[:, None] * (np.arange(5) == 4))
    assert not mixed(np.zeros((40, 32, 5)))
