import sys

import numpy as np
import pytest
from scipy import special

from bayestherm.inference.mbar import mbar

PARTS = 32


def ladder(rng, states=8, each=20, dim=3, ratio=2.5):
    """Exact draws from normals of rising precision, of which the first is normalised."""
    precision = ratio ** np.arange(states)
    square = (rng.chisquare(dim, (PARTS, each, states)) / precision).ravel()
    log_density = -0.5 * (precision[:, None] * square + dim * np.log(2 * np.pi))
    inputs = np.full(states, PARTS * each), np.arange(states) == 0, np.arange(PARTS + 1) * each * states
    return log_density, inputs, -dim / 2 * np.log(precision)


def log_z(fit, log_density):
    return fit.replicates.source.estimate(np.log(fit.replicates.sums(np.exp(log_density + fit.log_weight))))


def test_agrees_with_pymbar(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "jax", None)  # pymbar would switch it to double precision for good
        pymbar = pytest.importorskip("pymbar")
    log_density, inputs, _ = ladder(np.random.default_rng(0))
    state = np.random.get_state()  # noqa: NPY002
    theirs = pymbar.MBAR(-log_density, inputs[0]).compute_free_energy_differences()
    np.random.set_state(state)  # noqa: NPY002
    fit = mbar(log_density, *inputs)
    np.testing.assert_allclose(fit.log_z, -theirs["Delta_f"][0], atol=1e-4)
    np.testing.assert_allclose(log_z(fit, log_density).error[1:], theirs["dDelta_f"][0, 1:], rtol=0.4)


def test_errors_are_calibrated():
    pulls = []
    for seed in range(60):
        log_density, inputs, truth = ladder(np.random.default_rng(seed))
        found = log_z(mbar(log_density, *inputs), log_density)[1:]
        pulls.append((found.value - truth[1:]) / found.error)
    assert np.all(np.abs(np.sqrt(np.mean(np.square(pulls), 0)) - 1) < 0.3)


def test_needs_no_guess_on_a_long_ladder_with_huge_offsets():
    log_density, inputs, truth = ladder(np.random.default_rng(1), states=60, each=10, dim=50, ratio=1.25)
    offsets = 1e7 * np.arange(60)
    fit = mbar(log_density + offsets[:, None], *inputs)
    assert fit.connected
    assert np.all(np.abs(fit.log_z - offsets - truth) <= 4 * log_z(fit, log_density).error + 1e-3)


def test_several_known_states_and_forbidden_points():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(PARTS * 50, 3)) * [1, 3, 1]
    x[:, 2] = np.abs(x[:, 2])
    x = x.ravel()
    normal = -0.5 * (x**2 + np.log(2 * np.pi))
    log_density = np.array([normal, -0.5 * (x**2 / 9 + np.log(18 * np.pi)), np.where(x > 0, normal, -np.inf)])
    fit = mbar(log_density, np.full(3, PARTS * 50), np.array([True, True, False]), np.arange(PARTS + 1) * 150)
    np.testing.assert_allclose(fit.log_z, [0, 0, -np.log(2)], atol=0.06)
    mixture = special.logsumexp(log_density - fit.log_z[:, None], axis=0) + np.log(PARTS * 50)
    np.testing.assert_allclose(fit.log_weight, -mixture, atol=1e-5)


def test_states_that_do_not_overlap_are_reported():
    log_density, inputs, _ = ladder(np.random.default_rng(3), states=2, dim=50, ratio=100)
    assert not mbar(log_density, *inputs).connected
