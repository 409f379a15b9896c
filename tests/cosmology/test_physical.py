"""Radiation, the sound horizon and the CMB, against CAMB and astropy."""

import pickle

import numpy as np
import pytest
from astropy import cosmology, units
from exact import reference
from scipy import optimize

from bayestherm.cosmology import matter_and_radiation, omega_m, r_d
from bayestherm.cosmology.expansion import by_name
from bayestherm.cosmology.recombination import Recombination
from bayestherm.likelihoods import BAO, GaussianNoise, Supernovae, bbn, bind, compressed_cmb, desi_dr2, union3

CAMB = reference("camb")
GENERAL = {"cosmology": "w0wa", "curvature": True, "physical": True}
CMB = compressed_cmb(**GENERAL)
PLANCK = [67.5, 0.02223208, 0.14207901 - 0.02223208]
TENTH_OF_THETA = 0.1 * CMB.sigma[0] / CMB.data[0]  # the tightest of the prior's relative errors


def camb(group):
    return {key: np.array([row[key] for row in CAMB[group]]) for key in CAMB[group][0]}


@pytest.mark.parametrize("group", ["near", "wide"])
def test_against_camb(group):
    exact = camb(group)
    theta = exact["theta"]
    drag = Recombination(CMB.cosmology, by_name(CMB.parameters, theta)).drag_horizon()
    # Where dark energy is over 0.1% of the density at recombination, far from any posterior, the fit is less good.
    w0, wa = theta[:, 3:5].T
    early = 2 * 1091 ** (3 * (w0 + wa)) * np.exp(-3 * wa) > 1e-3
    tolerance = np.where(early, 3, 0.4) * TENTH_OF_THETA
    assert early.mean() < 0.3
    assert (np.abs(CMB.predict(theta)[:, 0] / exact["theta_star"] - 1) < tolerance).all()
    assert (np.abs(drag / exact["r_d"] - 1) < tolerance).all()
    bao = BAO(CAMB["redshifts"], [1, 1, 1], ["DM"] * 3, 1.0, **GENERAL)
    assert bao.predict(theta) * drag[:, None] == pytest.approx(exact["D_M"], rel=1e-7)


def test_the_centre_of_the_prior():
    assert 100 * compressed_cmb().predict(PLANCK) == pytest.approx([1.041811, 2.223208, 14.207901], rel=5e-6)
    assert r_d(PLANCK) == pytest.approx(147.297, abs=0.001)
    assert omega_m(PLANCK) * 0.675**2 == pytest.approx(0.14207901 + 0.0006448994, abs=1e-9)
    assert bbn(False)([0.02218 + 2 * 0.00055]) == pytest.approx(-2)


def test_bao_and_bbn_measure_h0_as_desi_found():
    """DESI Collaboration (2025): H₀ = 68.51 ± 0.58."""
    both = desi_dr2(physical=True) + bbn()
    best = optimize.minimize(lambda x: both.chi2(x * PLANCK), np.ones(3), method="Nelder-Mead", tol=1e-7).x * PLANCK
    assert (best[0], np.linalg.inv(both.fisher(best))[0, 0] ** 0.5) == pytest.approx((68.51, 0.58), abs=0.05)


def test_distances_agree_with_astropy():
    z = np.array([0.01, 0.3, 1.0, 2.33, 10.0])
    like = Supernovae(z, z + 30, 1.0, offset=False, **GENERAL)
    mass = 0.06 * (3.044 / 3) ** -0.25  # astropy's neutrinos are cooler than CAMB's and ours, and only m/T matters
    relics = {"Tcmb0": 2.7255, "Neff": 3.044, "m_nu": [0, 0, mass] * units.eV}
    for point in camb("near")["theta"][:6]:
        H0, ombh2, omch2, w0, wa, omega_k = point
        shared = {"H0": H0, "Om0": (ombh2 + omch2) * (100 / H0) ** 2, "w0": w0, "wa": wa, **relics}
        universe = cosmology.w0waCDM(Ode0=cosmology.Flatw0waCDM(**shared).Ode0 - omega_k, **shared)
        assert 10 ** (like.predict(point) / 5 - 5) == pytest.approx(universe.luminosity_distance(z).value, rel=1e-5)


@pytest.mark.parametrize("survey", [union3, desi_dr2])
def test_the_fisher_matrix(survey):
    like, theta = survey(**GENERAL), camb("near")["theta"][:4]
    white = like._noise.whiten(GaussianNoise(like.data, 1.0, like.predict, vectorized=True).jacobian(theta).mT)
    assert like.fisher(theta) == pytest.approx(white @ white.mT, rel=1e-5, abs=1e-5)


def test_an_expansion_of_ones_own_reaches_the_cmb():
    def rate(z, H0, ombh2, omch2, w0):
        dark = 1 - matter_and_radiation(0, H0, ombh2, omch2)
        return np.sqrt(matter_and_radiation(z, H0, ombh2, omch2) + dark * (1 + z) ** (3 * (1 + w0)))

    theta = camb("near")["theta"][:, :4] - [0, 0, 0, 0.6]
    for survey in (compressed_cmb, desi_dr2, union3):
        exact = survey(cosmology="wcdm", physical=True).predict(theta)
        for choice in (rate, cosmology.FlatwCDM):
            assert survey(cosmology=choice, physical=True).predict(theta) == pytest.approx(exact, rel=1e-7)


def test_an_expansion_without_radiation_is_refused():
    like = compressed_cmb(cosmology=lambda z, om: np.sqrt(om * (1 + z) ** 3 + 1 - om))
    with pytest.raises(ValueError, match="no radiation era"):
        like([*PLANCK, 0.3])


def test_impossible_universes_have_no_likelihood():
    both = compressed_cmb(cosmology="wcdm") + desi_dr2(cosmology="wcdm", physical=True)
    assert both([[20, 0.05, 0.9, 1], [-67, 0.022, 0.12, -1], [0, 0.022, 0.12, -1]]).tolist() == [-np.inf] * 3
    assert pickle.loads(pickle.dumps(both))([*PLANCK, -1]) == both([*PLANCK, -1])


def test_likelihoods_of_different_universes_do_not_add():
    with pytest.raises(ValueError, match="physical=True"):
        union3() + compressed_cmb()
    with pytest.raises(ValueError, match="physical=True"):
        bind([bbn(), desi_dr2()], ["ombh2", "omega_m", "hr_d"])
