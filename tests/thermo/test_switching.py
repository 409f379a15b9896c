"""Finite-rate switching."""

import itertools
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exact import assert_within, box, box_log_z, split, split_exact, unit_gaussian
from scipy import stats

import bayestherm as bt
from bayestherm import thermo
from bayestherm.evaluation import POSTERIOR, Evaluator
from bayestherm.inference.proposals.mixture import Mixture
from bayestherm.inference.space import Space
from bayestherm.run.estimate import mean_of
from bayestherm.thermo.protocol import Kernel
from bayestherm.thermo.work import averages


@pytest.fixture(scope="module")
def speeds(supernovae):
    return [thermo.switch(supernovae, steps=steps, trajectories=3000, seed=1) for steps in (50, 200)]


def test_the_supernovae_at_two_speeds(speeds):
    for result in speeds:
        assert result.converged
        assert_within(result.delta_g, 286.623915, 0.05)
        assert_within(result.bennett, 286.623915, 0.03)
    assert "Bennett" in repr(speeds[0])


def test_dissipation_falls_as_one_over_steps(speeds):
    fast, slow = speeds
    assert_within(bt.propagate(np.log, fast.dissipation / slow.dissipation) / np.log(4), 1, 0.07)
    assert slow.ideal_dissipation < slow.dissipation.value < 3 * slow.ideal_dissipation


def test_crooks_relation(speeds):
    forward, backward = speeds[0].forward_work, -speeds[0].reverse_work
    for low in 286.623915 + np.arange(-1.5, 1.5, 0.5):
        ahead = mean_of(np.exp(286.623915 - forward) * (np.abs(forward - low - 0.25) < 0.25))
        assert_within(ahead - mean_of(np.abs(backward - low - 0.25) < 0.25), 0, 0.02)


def test_the_schedule_has_equal_thermodynamic_length():
    # Under a unit normal prior, √Var(ln L) = 1/(√2 (λ + 1/100)).
    result = thermo.switch(bt.Model(lambda x: unit_gaussian(10 * x), {"x": stats.norm()}, True), 20, seed=1)
    assert result.length == pytest.approx(np.log(101) / np.sqrt(2), rel=0.03)
    assert np.log1p(100 * result.schedule) == pytest.approx(np.linspace(0, np.log(101), 21), abs=0.06)


def quadrant(x):
    return np.where((x > 0).all(1), unit_gaussian(x), -np.inf)


def broad_and_narrow(x):
    narrow = unit_gaussian((x - [4, 0]) / 0.05) - 2 * np.log(0.05)
    return np.logaddexp(unit_gaussian(x - [-4, 0]), narrow) - np.log(4 * np.pi)


CASES = {
    "zeros": (box(2, quadrant), 5.539882),
    "two modes": (box(2, broad_and_narrow), 5.991465),
    "eight dimensions": (box(8), -box_log_z(8)),
    "wide prior": (bt.Model(unit_gaussian, dict.fromkeys("abc", stats.norm(0, 100)), True), 13.815661),
    "plateau": (bt.Model(lambda x: np.where(x[:, 0] < 0.1, np.log(20), 0), {"x": stats.uniform()}, True), -1.064711),
    "heavy prior": (bt.Model(unit_gaussian, {"x": stats.cauchy()}, True), -0.5 - np.log(2 * stats.norm.sf(1))),
    "offset": (box(1, lambda x: unit_gaussian(x) + 1e9), 2.076794 - 1e9),
    "circle": (bt.Model(lambda x: 20 * np.cos(x[:, 0]), {"x": bt.Periodic()}, True), -17.589610),
    "discrete": (bt.Model(lambda x: -x[:, 0], {"k": stats.poisson(5)}, True), 5 * (1 - np.exp(-1))),
    "constant": (box(1, lambda x: 0 * x[:, 0] + 2), -2),
}


@pytest.mark.parametrize("name", CASES)
def test_defaults_are_right_on_other_models(name):
    model, truth = CASES[name]
    result = thermo.switch(model, seed=1)
    assert_within(result.delta_g, truth, 0.12)
    assert_within(result.bennett, truth, 0.08)
    assert (result.dissipation.value == np.inf) == (name == "zeros")


def test_another_temperature_and_a_schedule_of_ones_own():
    result = thermo.switch(split(), T=2, schedule=np.linspace(0, 0.5, 30), seed=1)
    truth = -2 * (split_exact(2, 0.5)["log_z"] - split_exact(2, 0)["log_z"])
    assert_within(result.delta_g, truth, 0.05)
    assert_within(result.bennett, truth, 0.05)


def test_one_step_is_the_instant_switch():
    result = thermo.switch(split(), steps=1, trajectories=4000, seed=1)
    assert_within(result.mean_work, 6.5, 0.2)
    assert_within(result.delta_g, 1.351293, 0.03)


def test_a_switch_that_is_too_fast_says_so():
    with pytest.warns(bt.ReliabilityWarning, match="not converged") as caught:
        result = thermo.switch(box(6), steps=2, trajectories=300, seed=1)
    assert len(caught) == 1
    assert not result.converged
    assert np.isnan(result.delta_g.value)
    assert result.dissipation.value > 10


def test_calls_are_batched_counted_and_repeatable():
    sizes = []
    model = box(2, lambda x: sizes.append(len(x)) or unit_gaussian(x))
    model.log_likelihood.chunk_size = 1000  # or the evaluator cuts each batch up for workers
    first = thermo.switch(model, 30, 500, seed=3)
    assert first.calls == sum(sizes) > 50 * len(sizes)
    with ThreadPoolExecutor(2) as pool:
        again = thermo.switch(model, 30, 500, seed=first.seed, executor=pool, progress=False)
    assert np.array_equal(first.forward_work, again.forward_work)


def test_a_badly_fitted_kernel_is_still_reversible():
    rng = np.random.default_rng(0)
    space = Space(Evaluator(bt.Model(lambda x: 0 * x[:, 0], {"x": stats.norm()}, True)), rng)
    centres, roots = np.array([[1], [-0.5]]), np.array([[[0.3]], [[0.8]]])
    mixture = Mixture.normal(space.coordinates, centres, roots, np.array([0.8, 0.2]))
    before = space.points(rng.normal(size=(200_000, 1)))
    after, moved = Kernel(mixture, 0.7).move(space, before, POSTERIOR, rng)
    x, y = before.z[:, 0], after.z[:, 0]
    assert moved > 0.3
    assert_within(mean_of(np.c_[y - x, y**2 - x**2, x * y**2 - y * x**2]), 0, 0.005)


def test_every_path_of_a_four_state_chain():
    """Only the start is in equilibrium, yet both relations are exact."""
    log_l, prior, lams = np.array([0.3, -1.0, 0.9, -0.2]), np.array([0.1, 0.4, 0.2, 0.3]), np.array([0, 0.2, 0.7, 1])
    p = prior * np.exp(np.outer(lams, log_l))
    delta_g, p = -np.log(p[-1].sum()), p / p.sum(1, keepdims=True)
    moves = np.minimum(1, p[:, None, :] / p[:, :, None]) / 4
    moves += np.eye(4) * (1 - moves.sum(2, keepdims=True))
    a, b, c = paths = np.array(list(itertools.product(range(4), repeat=3))).T
    work = -np.diff(lams) @ log_l[paths]
    forward, reverse = p[0, a] * moves[1, a, b] * moves[2, b, c], p[3, c] * moves[2, c, b] * moves[1, b, a]
    assert forward / reverse == pytest.approx(np.exp(work - delta_g))
    rng = np.random.default_rng(0)
    found = averages(rng.choice(work, 10**5, p=forward), -rng.choice(work, 10**5, p=reverse))
    assert_within(found.jarzynski.estimate, delta_g, 0.003)
    assert_within(found.bennett.estimate, delta_g, 0.003)
    assert_within(found.mean_forward - delta_g, forward @ np.log(forward / reverse), 0.003)


def test_errors_of_the_averages_are_calibrated():
    rng = np.random.default_rng(0)
    found = [averages(rng.normal(5.5, 1, 500), rng.normal(-4.5, 1, 500)) for _ in range(60)]
    pulls = [[(x.estimate.value - 5) / x.estimate.error for x in (f.jarzynski, f.bennett)] for f in found]
    assert np.sqrt(np.mean(np.square(pulls), 0)) == pytest.approx([1, 1], abs=0.28)


def test_no_survivor_is_no_result():
    with warnings.catch_warnings(action="error"):
        found = averages(np.full(10, np.inf), np.arange(10.0))
    assert found.jarzynski.doubt
    assert found.bennett.doubt


@pytest.mark.parametrize(
    "options",
    [{"steps": 0}, {"steps": 2.5}, {"trajectories": 10**9}, {"T": -1}, {"schedule": [0.1, 1]}, {"schedule": [0, 1, 1]}],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=r"must|schedule is"):
        thermo.switch(split(), **options)


def test_an_improper_prior_is_refused():
    with pytest.raises(ValueError, match="proper prior"):
        thermo.switch(bt.Model(unit_gaussian, {"x": bt.Improper()}))
