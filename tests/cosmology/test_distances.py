import pickle
import subprocess
import sys

import numpy as np
import pytest
from astropy.cosmology import w0waCDM
from exact import reference
from scipy import stats

from bayestherm.likelihoods import BAO, GaussianNoise, Supernovae, desi_dr2, union3, union21

BOX = {"omega_m": (0, 1), "w0": (-3, 1), "wa": (-3, 2), "omega_k": (-0.1, 0.5), "hr_d": (50, 150)}
MODELS = [(cosmology, curvature) for cosmology in ("lcdm", "wcdm", "w0wa") for curvature in (False, True)]


def draws(like, count, **box):
    """Uniform points, a fifth of them in the corner of low Ω_m where the integrand is sharpest."""
    low, high = np.array([(BOX | box)[name] for name in like.parameters]).T
    theta = np.random.default_rng(0).uniform(low, high, (count, len(low)))
    theta[: count // 5, 0] **= 4
    return theta


def universe(like, theta):
    p = {"w0": -1, "wa": 0, "omega_k": 0} | dict(zip(like.parameters, theta, strict=True))
    return w0waCDM(70, p["omega_m"], 1 - p["omega_m"] - p["omega_k"], w0=p["w0"], wa=p["wa"])


def by_astropy(like, theta):
    cosmos, z = universe(like, theta), like.redshift
    if isinstance(like, Supernovae):
        return cosmos.distmod(z).value
    dm, dh = cosmos.comoving_transverse_distance(z).value, cosmos.hubble_distance.value * cosmos.inv_efunc(z)
    each = {"DM": dm, "DH": dh, "DV": np.cbrt(z * dm**2 * dh), "DA": dm / (1 + z)}
    return np.array([each[name[:2]][i] for i, name in enumerate(like.quantity)]) * 0.7 / theta[-1]


def test_union21_agrees_with_astropy_over_the_whole_prior():
    like = union21(normalised=False)
    theta = np.vstack([draws(like, 20, w0=(-3, 0)), [[0, -3], [0, 0], [1, -3], [1, 0], [0.002, -3]]])
    mu = np.array([by_astropy(like, point) for point in theta])
    assert like(theta) == pytest.approx(-0.5 * (((like.data - mu) / like.sigma) ** 2).sum(1), abs=1e-4)
    assert like.predict(theta) == pytest.approx(mu, abs=1e-6)
    assert like.modulus(theta, like.redshift[:5]) == pytest.approx(mu[:, :5], abs=1e-8)
    assert union21()(theta) - like(theta) == pytest.approx(reference("union21")["log_l_normalisation"])


@pytest.mark.parametrize(("cosmology", "curvature"), MODELS)
@pytest.mark.parametrize("survey", [union3, desi_dr2])
def test_every_model_agrees_with_astropy(survey, cosmology, curvature):
    like = survey(normalised=False, cosmology=cosmology, curvature=curvature)
    theta = draws(like, 10, omega_m=(0.4, 0.5) if curvature else (0, 1))  # where all have a big bang
    exact = [-like._noise.chi2(like.data - by_astropy(like, point)) / 2 for point in theta]
    assert like(theta) == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize(("cosmology", "curvature"), MODELS)
@pytest.mark.parametrize("top", [0.05, 2.3, 9.0])
def test_the_fast_path_agrees_with_the_direct_integral_beyond_the_probes(top, cosmology, curvature):
    z = np.geomspace(0.01, top, 60)
    mu = Supernovae(z, z + 30, 1.0).modulus([0.3], z) + np.random.default_rng(1).normal(0, 0.03, 60)
    like = Supernovae(z, mu, 0.03**2, cosmology=cosmology, curvature=curvature, offset=False, normalised=False)
    theta = draws(like, 300, omega_m=(0, 1.5), w0=(-5, 2), wa=(-6, 4), omega_k=(-2, 1.5))
    direct = -0.5 * (((like.modulus(theta, z) - mu) / 0.03) ** 2).sum(1)
    assert like(theta) == pytest.approx(np.where(np.isnan(direct), -np.inf, direct), abs=1e-4)


@pytest.mark.parametrize(("cosmology", "curvature"), MODELS)
@pytest.mark.parametrize("survey", [union21, union3, desi_dr2])
def test_analytic_derivatives_agree_with_differences(survey, cosmology, curvature):
    like = survey(cosmology=cosmology, curvature=curvature)
    theta = draws(like, 4, omega_m=(0.2, 0.8))
    if curvature:
        theta[:3, like.parameters.index("omega_k")] = -0.1, 0, 1e-4
    slopes = GaussianNoise(like.data, 1.0, like.predict, vectorized=True).jacobian(theta)
    white = like._noise.whiten(slopes.mT)
    assert like.jacobian(theta) == pytest.approx(white.mT, rel=1e-5, abs=1e-5)
    assert like.fisher(theta) == pytest.approx(white @ white.mT, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("survey", [union21, union3, desi_dr2])
def test_a_universe_without_a_big_bang_is_impossible(survey):
    like = survey(cosmology="lcdm", curvature=True)
    theta = np.array([[0.05, -1.0, 100], [0.3, 0.0, 100]])[:, : len(like.parameters)]
    assert like(theta)[0] == like(theta[0]) == like.pointwise(theta)[0].max() == -np.inf
    assert not like.fisher(theta)[0].any()
    assert like(theta)[1] == pytest.approx(like(theta[1]))


def test_a_ruler_has_a_positive_length():
    assert desi_dr2()([[0.3, 0.0], [0.3, -100.0]]).tolist() == [-np.inf, -np.inf]


def test_bao_quantities_have_many_spellings():
    like = BAO([0.5] * 4, [13, 22, 12, 9], ["D_M/r_d", "dh", "DV_over_rs", "DA_OVER_RDRAG"], 0.1)
    assert like.predict([0.3, 100]) == pytest.approx(by_astropy(like, [0.3, 100]))
    with pytest.raises(ValueError, match="Unknown quantity 'rs_over_DV'"):
        BAO([0.5], [0.1], ["rs_over_DV"], 0.1)


def test_the_evidence_of_each_survey_by_quadrature():
    exact = reference("dark_energy")["union3_and_desi_dr2"]["lcdm"]
    nodes = (np.arange(400) + 0.5) / 400
    grid = np.stack(np.meshgrid(stats.uniform(0.01, 0.98).ppf(nodes), 50 + 100 * nodes), -1).reshape(-1, 2)
    log_l = {"supernovae": union3(False)(grid[:400, :1]), "bao": desi_dr2(False)(grid)}
    log_l["joint"] = (union3(False) + desi_dr2(False))(grid)
    for name, values in log_l.items():
        assert np.log(np.exp(values).mean()) == pytest.approx(exact[name]["log_z"], abs=3e-4)


def test_likelihoods_survive_pickling():
    like = union3() + desi_dr2()
    assert pickle.loads(pickle.dumps(like))([0.3, 100]) == like([0.3, 100])


def test_misuse_is_named():
    with pytest.raises(ValueError, match="Did you mean 'wcdm'"):
        union3(cosmology="wcmd")
    with pytest.raises(ValueError, match="for omega_m, w0"):
        union21()([0.3])
    with pytest.raises(ValueError, match="row 2 has 0"):
        Supernovae([0.1, 0], [38, 39], 0.1)


def test_union21_loads_without_astropy():
    code = "import sys, bayestherm as bt; bt.likelihoods.union21(); assert 'astropy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
