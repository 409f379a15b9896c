"""The closed forms, against quadrature and their own differentials."""

import numpy as np
import pytest
from exact import split_exact
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayestherm as bt
from bayestherm import thermo

F, OTHER = np.array([[2.0, 0.6], [0.6, 1.0]]), np.array([[0.7, -0.2], [-0.2, 1.5]])
SOURCES = st.tuples(st.floats(-1, 1), st.floats(-1, 1))
STATES = {"T": st.floats(0.5, 2), "J": SOURCES, "measure": st.sampled_from(["flat", "covolume"])}


@pytest.fixture(scope="module")
def grid(gridded):
    def make(priors, peak=0.0):
        likelihood = bt.likelihoods.GaussianNoise(
            np.zeros(2) + peak, np.linalg.inv(F), lambda x: x, vectorized=True, normalised=False
        )
        return gridded(bt.Model(likelihood, priors), (-14, 14), (-14, 14), size=170)

    prior = stats.multivariate_normal([0.5, -0.3], OTHER)
    return {"bare": make({"a": bt.Improper(), "b": bt.Improper()}), "prior": make({("a", "b"): prior}, [1.0, 0.4])}


@given(**STATES)
def test_the_system_matches_quadrature(grid, T, J, measure):
    system, state = thermo.GaussianSystem(F, T, J, measure), grid["bare"].at(T, 1, J, measure)
    for name in ("log_z", "entropy", "enthalpy", "free_energy", "n_eff", "mean", "covariance"):
        assert getattr(system, name).value == pytest.approx(getattr(state, name).value, abs=1e-6)
        assert not getattr(system, name).error.any()
    assert system.energy.value == pytest.approx(-state.mean_log_l.value)
    assert system.energy_variance.value == pytest.approx(state.var_log_l.value)
    assert system.grand(0.3).entropy.value == pytest.approx(
        thermo.grand(state.run, 0.3, T, 1, J, measure).entropy.value
    )


@given(**STATES, lam=st.floats(0, 1))
def test_a_normal_prior_matches_quadrature(grid, T, lam, J, measure):
    exact = thermo.normal_posterior(F, [1.0, 0.4], [0.5, -0.3], OTHER, T, lam, J, measure)
    state = grid["prior"].at(T, lam, J, measure)
    for name in ("log_z", "entropy", "enthalpy", "n_eff", "mean", "covariance"):
        assert getattr(exact, name).value == pytest.approx(getattr(state, name).value, abs=1e-5)


def test_a_normal_prior_in_one_dimension():
    T, lam = np.array([1, 1, 2, 10, 4]), np.array([1, 0.5, 0.25, 1, 0])
    exact = thermo.normal_posterior(1, 2, 0, 9, T, lam)
    assert exact.log_z.value == pytest.approx([-1.351293, -1.034192, 0.689098, 1.795796, 2.206310], abs=1e-6)
    assert exact.entropy.value == pytest.approx(split_exact(T, lam)["entropy"])


@given(**STATES)
def test_the_differentials_of_the_guggenheim_square(T, J, measure):
    system, h = thermo.GaussianSystem(F, T, J, measure), np.array([-1e-5, 1e-5])
    near = system.at(T + h, J + np.outer(h, [0.3, -1]), F + h[:, None, None] * OTHER)
    dT, dS, dV, dP = (x[1] - x[0] for x in (near.T, near.entropy.value, near.volume, near.pressure))
    R, S = T * F / 2 * (measure == "flat"), system.entropy.value
    coupling = np.sum(system.volume * dP) + np.sum(system.pressure * dV)
    expected = {"internal_energy": T * dS, "enthalpy": T * dS + coupling}
    for name, change in (expected | {"helmholtz": -S * dT, "free_energy": -S * dT + coupling}).items():
        assert np.diff(getattr(near, name).value)[0] == pytest.approx(change - np.sum(R * dV), abs=1e-11)


PROCESSES = {
    "adiabatic": lambda system, t: system.adiabatic(F + t[:, None, None] * (OTHER - F)),
    "isothermal": lambda system, t: system.isothermal(F + t[:, None, None] * (OTHER - F), system.J + t[:, None]),
    "isobaric": lambda system, t: system.isobaric(system.T + t),
    "isochoric": lambda system, t: system.isochoric(system.T + t, system.J + t[:, None]),
}


@given(**STATES)
@pytest.mark.parametrize("name", PROCESSES)
def test_the_first_law_closes_on_each_process(name, T, J, measure):
    process = PROCESSES[name](thermo.GaussianSystem(F, T, J, measure), np.linspace(0, 1, 2001))
    heat = np.trapezoid(process.end.T + 0 * process.heat.value, process.end.entropy.value)
    assert process.heat.value[-1] == pytest.approx(heat, abs=1e-6)
    assert np.abs(process.residual.value).max() < 1e-12


def test_processes_match_paths_of_a_run(grid):
    process = thermo.GaussianSystem(F, 1, [0.2, 0]).isochoric(2, [1, -0.5])
    sampled = thermo.path(grid["bare"], T=[1, 2], J=[[0.2, 0], [1, -0.5]])
    assert [sampled.heat.value, sampled.work.value] == pytest.approx([process.heat.value, process.work.value], abs=1e-5)


def test_a_carnot_cycle_has_carnots_efficiency():
    hot = thermo.GaussianSystem(4.0, T=2).isothermal(fisher=1.0)
    cooling = hot.end.adiabatic(0.5)
    cold = cooling.end.isothermal(fisher=2.0)
    heating = cold.end.adiabatic(4.0)
    assert np.allclose([cooling.end.T, heating.end.T], [1, 2])
    assert -sum(leg.work for leg in (hot, cooling, cold, heating)).value / hot.heat.value == pytest.approx(0.5)


@pytest.mark.parametrize(
    "arguments", [([[1, 1], [1, 1]],), ([[1, 0.5], [0, 1]],), ([1, 2],), (F, 0), (F, 1, [1, 2, 3]), (F, 1, 0, "flt")]
)
def test_bad_systems_are_refused(arguments):
    with pytest.raises(ValueError, match=r"must be|Unknown"):
        thermo.GaussianSystem(*arguments)
