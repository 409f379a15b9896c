"""Climbs, Laplace approximations, exchangeable components and the ladder's step."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayestherm as bt
from bayestherm.evaluation import Evaluator, powers
from bayestherm.inference.differences import derivatives, stencil
from bayestherm.inference.ladder import next_step
from bayestherm.inference.laplace import Modes
from bayestherm.inference.multistart import Multistart
from bayestherm.inference.optimisation import ascend
from bayestherm.inference.space import Space
from bayestherm.inference.symmetry import find_symmetry


@given(st.integers(0, 2**32), st.integers(1, 8))
def test_a_climb_and_its_stencil_find_a_peak_whose_widths_span_a_thousand(seed, dim):
    rng = np.random.default_rng(seed)
    white = np.linalg.qr(rng.normal(size=(dim, dim)))[0] / np.geomspace(1, 1e-3, dim)
    centre, precision = rng.normal(size=dim), white @ white.T
    priors = {"x": bt.Vector(stats.norm(), dim)}
    space = Space(Evaluator(bt.Model(lambda x: -0.5 * np.square((x - centre) @ white).sum(1), priors, True)), rng)
    laplace = Multistart(space).climb(space.points(rng.normal(size=(4, dim)))).posterior
    peak = np.linalg.solve(precision + np.eye(dim), precision @ centre)
    assert np.abs(np.linalg.solve(laplace.root[0], laplace.centre[0] - peak)).max() < 0.01


def test_a_climb_stops_at_a_cliff():
    def height(z):
        return np.where(z.sum(1) > 1, -5 * (z**2).sum(1), -np.inf)

    ends = ascend(height, np.random.default_rng(0).uniform(0.5, 2, (8, 3)), tolerance=1e-6)
    assert -5 / 3 - 0.5 < ends.height[0] <= -5 / 3


def test_differences_are_exact_for_a_quadratic():
    rng = np.random.default_rng(0)
    slope, root = rng.normal(size=4), rng.normal(size=(4, 4))
    x = stencil(4, 0.3)
    gradient, hessian = derivatives(x @ slope + np.square(x @ root).sum(1) / 2, 4, 0.3)
    assert gradient == pytest.approx(slope) and hessian == pytest.approx(root @ root.T)


@pytest.mark.parametrize(("T", "lam"), [(1, 1), (1, 0.01), (4, 2)])
def test_one_stencil_gives_the_laplace_approximation_of_every_ensemble(T, lam):
    model = bt.Model(lambda x: -50 * ((x - 1) ** 2).sum(1), dict.fromkeys("ab", stats.norm()), True)
    modes = Modes.polished(
        Space(Evaluator(model), np.random.default_rng(0)), np.full((1, 2), 100 / 101), np.eye(2)[None]
    )
    laplace, precision = modes.laplace(powers(T, lam), 0.0), (1 + 100 * lam) / T
    assert laplace.centre[0] == pytest.approx(100 * lam / (1 + 100 * lam))
    assert laplace.root[0] == pytest.approx(np.eye(2) / np.sqrt(precision), abs=1e-9)


Y = np.array([-2.0, -1.7, 0.1, 0.4, 2.2, 3.0])


def mixture_model(weights, first=stats.norm(0, 3)):  # noqa: B008
    def log_l(p):
        means = np.stack([p["m0"], p["m1"], p["m2"]], 1)
        return np.log((p["w"][..., None] * stats.norm.pdf(Y, means[..., None], p["s"][..., None])).sum(1)).sum(1)

    priors = {"m0": first, "m1": stats.norm(0, 3), "m2": stats.norm(0, 3), "s": bt.Vector(stats.uniform(0.5, 2), 3)}
    return bt.Model(log_l, priors | {"w": stats.dirichlet(weights)}, vectorized=True, named=True)


def test_components_are_found_with_their_weights():
    rng = np.random.default_rng(0)
    symmetry = find_symmetry(Evaluator(mixture_model([1, 1, 1])), rng)
    assert symmetry.members.tolist() == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    theta = mixture_model([1, 1, 1]).prior.draw(50, rng)
    assert symmetry.in_order(symmetry.ordered(theta)).all()
    assert symmetry.ordered(symmetry.shuffled(theta, rng)) == pytest.approx(symmetry.ordered(theta))


@pytest.mark.parametrize("model", [mixture_model([1, 1.2, 1]), mixture_model([1, 1, 1], stats.norm(0, 3.1))])
def test_components_with_other_priors_are_not_exchangeable(model):
    assert find_symmetry(Evaluator(model), np.random.default_rng(0)) is None


def test_a_step_keeps_the_overlap_asked_for():
    # From N(0, 1) towards N(10, 1), the Bhattacharyya coefficient is exp(−shift²/8).
    x = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    assert 10 * next_step(np.zeros(len(x)), 10 * x, 0.8) == pytest.approx(np.sqrt(-8 * np.log(0.8)), rel=0.08)
    assert next_step(np.zeros(len(x)), x, 0.8) == 1
