"""Sampled thermodynamics of the supernovae against quadrature."""

import numpy as np
import pytest
from exact import assert_within, reference

import bayestherm as bt

EXACT = reference("union21")
MOST = {"log_z": 0.03, "entropy": 0.03, "n_eff": 0.06, "mean": 0.02}


def rows(name):
    return {key: np.array([row[key] for row in EXACT[name]]) for key in EXACT[name][0]}


@pytest.mark.parametrize(("name", "measure"), [("covolume", "covolume"), ("mixed", "flat")])
def test_covolume_and_sources(union, name, measure):
    truth = rows(name)
    state = union.at(truth["T"], truth["lam"], truth["J"], measure)
    for key, most in MOST.items():
        assert_within(getattr(state, key), truth[key], most)
    assert_within(state.enthalpy / truth["T"], truth["enthalpy"] / truth["T"], 0.03)


def test_kl_and_delta_g_under_the_covolume_and_sources(supernovae):
    """√det F piles the prior's weight into one corner of the box, which takes a fine run to resolve."""
    run = bt.sample(supernovae, seed=1, T=(0.1, 100), lam=(0, 1), precision=5e-4)
    for name, measure in (("covolume", "covolume"), ("mixed", "flat")):
        truth = rows(name)
        state = run.at(truth["T"], truth["lam"], truth["J"], measure)
        assert_within(state.kl, truth["kl"], 0.03)
        assert_within(state.delta_g / truth["T"], truth["delta_g"] / truth["T"], 0.03)


def test_a_saved_run_keeps_the_covolume(union, tmp_path):
    union.save(tmp_path / "run.h5")
    assert_within(bt.load(tmp_path / "run.h5").at(measure="covolume").entropy, 2.838, 0.03)


def test_the_covolume_ignores_a_change_of_coordinates(union, supernovae):
    plain = supernovae.log_likelihood

    def predict(x):  # x = (Ω_m + Ω_m²)/2
        return plain.predict(np.c_[(np.sqrt(1 + 8 * x[:, 0]) - 1) / 2, x[:, 1]])

    bent = bt.likelihoods.GaussianNoise(plain.data, plain.sigma**2, predict, vectorized=True, normalised=False)
    run = bt.sample(bt.Model(bent, supernovae.priors), seed=2, T=(1, 5))
    before, after = (r.at(T=[1, 5], measure="covolume") for r in (union, run))
    for key in ("log_z", "entropy", "n_eff"):
        assert_within(getattr(after, key) - getattr(before, key), 0, 0.06)
    assert abs((run.at().log_z - union.at().log_z).value) > 0.15  # the flat measure does change


def test_cumulants(union):
    assert_within(bt.thermo.cumulants(union, 1), EXACT["temperature"][3]["mean"], 0.003)
    sd = np.sqrt(np.diag(EXACT["covariance"]))
    unit = np.outer(sd, sd)
    assert_within(bt.thermo.cumulants(union, 2) / unit, EXACT["covariance"] / unit, 0.03)
    for order, key in ((3, "third_cumulants"), (4, "fourth_cumulants")):
        diagonal = bt.thermo.cumulants(union, order)[(np.arange(2),) * order]
        assert_within(diagonal / sd**order, EXACT[key] / sd**order, 0.07)


def test_renyi(union):
    assert_within(bt.thermo.renyi(union, alpha=[0.5, 2, 4]), list(EXACT["renyi"].values()), 0.02)
    assert_within(bt.thermo.renyi(union, alpha=1), -3.410914, 0.02)


def test_differences_on_an_uneven_ladder(union):
    truth = rows("temperature")
    found = bt.thermo.differences(union, truth["T"])
    for key in ("entropy", "n_eff"):
        assert_within(getattr(found, key), truth[key], MOST[key])
        assert_within(getattr(found, key) - getattr(found.state, key), 0, 0.002)
    assert "differenced" in repr(found)


def test_the_gaussian_with_the_same_moments(union):
    T, entropy = np.array(list(EXACT["gaussian_entropy"]), dtype=float), list(EXACT["gaussian_entropy"].values())
    gaussian = bt.thermo.moment_matched(union)
    assert_within(gaussian.at(T).entropy, entropy, 0.02)
    assert_within(gaussian.differenced(T).entropy, entropy, 0.02)
    gap = gaussian.cut([1, 100]).entropy - union.at([1, 100]).entropy
    assert_within(gap, [0.32, 0.29], 0.02, truth_error=0.0015)  # the truths are rounded
    assert_within(gaussian.at(100).entropy - union.at(100).entropy, 1.363573, 0.03)


def test_laplace_and_its_correction_meet_the_cold_limit(union):
    cold = EXACT["temperature"][0]
    laplace, expansion = bt.thermo.laplace(union), bt.thermo.non_gaussianity(union, T=0.1)
    assert_within(laplace.at(0.1).log_z + 0.1 * expansion.c1, cold["log_z"], 0.001)
    assert expansion.predicted.value == pytest.approx(2 - cold["n_eff"], rel=0.05)
    curved = bt.thermo.non_gaussianity(union, T=0.1, measure="covolume").predicted
    assert curved.value == pytest.approx(2 - EXACT["covolume"][0]["n_eff"], rel=0.2)


def test_work_from_prior_to_posterior(union):
    assert_within(bt.thermo.instant_switch(union).delta_g, 286.623915, 0.02)
    assert_within(bt.thermo.path(union, lam=[0, 1]).work, 286.623915, 0.02)
    assert_within(bt.thermo.surprise(union).entropy, -4.509526, 0.02)


def test_the_first_law_around_a_loop(union):
    J = [[0, 0], [0, 0], [5, 0], [5, -1], [0, 0]]
    loop = bt.thermo.path(union, T=[1, 10, 10, 2, 1], lam=[1, 1, 0.1, 0.1, 1], J=J)
    assert abs(loop.delta_h.value) < 1e-9
    assert abs(loop.heat.value) > 1
    assert np.abs(loop.legs.residual.value).max() < 1e-4


def test_the_grand_ensemble_survives_a_tiny_z(union):
    grand, cold = bt.thermo.grand(union, mu=0.0, T=[0.1, 0.5]), EXACT["temperature"][0]
    assert_within(grand.log_mean_n[0], cold["log_z"], 0.03)
    assert_within(grand.entropy.log_abs[0], cold["log_z"] + np.log(1 + cold["enthalpy"] / 0.1), 0.03)
    assert grand.potential.sign.tolist() == [-1, -1]
    assert grand.mean_n.error[1] / grand.mean_n.value[1] == pytest.approx(grand.log_mean_n.error[1], rel=0.05)


def test_maxwell_and_degeneracy(union):
    assert bt.thermo.maxwell(union).holds
    assert not bt.thermo.degeneracy(union).degenerate
