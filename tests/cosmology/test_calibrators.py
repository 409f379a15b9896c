"""The distance ladder, and the published files of Pantheon+ and DES."""

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from exact import outside

from bayestherm.arrays import normalise
from bayestherm.likelihoods import GaussianNoise, supernovae

Z = np.array([0.002, 0.005, 0.004, 0.012, 0.05, 0.2, 0.6])
FLAGS = np.array([1, 1, 0, 1, 0, 0, 0])
CEPHEIDS = np.array([29.2, 31.9, -9, 33.1, -9, -9, -9])
MODULI = np.where(FLAGS, CEPHEIDS, FlatLambdaCDM(73, 0.3).distmod(Z).value)
TABLE = {"zHD": Z, "m_b_corr": MODULI - 19.25, "CEPH_DIST": CEPHEIDS, "IS_CALIBRATOR": FLAGS}
COVARIANCE = 0.01 * np.eye(7) + 0.002


def test_calibrators_fix_h0():
    like = supernovae(TABLE, COVARIANCE, check=False, calibrators=True)
    assert like.parameters == ("omega_m", "H0") and len(like.data) == 6
    assert like.chi2([0.3, 73]) == pytest.approx(0, abs=1e-8)
    assert like.best_offset([0.3, 73]) == pytest.approx([-19.25])
    # Three calibrators against three others: their means differ with a variance of 2 × 0.01/3.
    assert like.chi2([0.3, 70]) == pytest.approx((5 * np.log10(73 / 70)) ** 2 / (0.02 / 3))
    theta = np.array([[0.3, 73], [0.5, 60]])
    white = like._noise.whiten(GaussianNoise(like.data, 1.0, like.predict, vectorized=True).jacobian(theta).mT)
    assert like.fisher(theta) == pytest.approx(white @ white.mT, rel=1e-6)
    direct = like._stage(None)
    assert direct.chi2(like._observe(like._universes(theta, direct.rule))[0]) == pytest.approx(like.chi2(theta))
    physical = supernovae(TABLE, COVARIANCE, check=False, calibrators=True, physical=True)
    point, flow = [70, 0.022, 0.3 * 0.49 - 0.0226], physical.in_flow
    assert physical.predict(point)[~flow].tolist() == [29.2, 31.9, 33.1]
    assert physical.predict(point)[flow] == pytest.approx(physical.modulus(point, Z[4:]), abs=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"IS_CALIBRATOR": 0 * FLAGS}, "No row"),
        ({"IS_CALIBRATOR": 2 * FLAGS}, "0 or 1"),
        ({"IS_CALIBRATOR": 1 + 0 * FLAGS}, "row 3.*positive modulus"),
        ({"CEPH_DIST": None}, "need the columns"),
    ],
)
def test_bad_calibrators_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        supernovae({key: x for key, x in (TABLE | change).items() if x is not None}, COVARIANCE, calibrators=True)


def published(folder, *names):
    paths = [outside(f"{folder}/{name}") for name in names]
    if not all(path.exists() for path in paths):
        pytest.skip(f"The test data have no {folder}")
    return paths


def moments(like, *axes):
    """The mean and sd of the last parameter, under flat priors."""
    grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes))
    weight = normalise(like(grid))
    return weight @ grid[:, -1], np.sqrt(np.cov(grid[:, -1], aweights=weight, ddof=0))


def test_pantheon_plus_and_sh0es():
    files = published("pantheon-plus-sh0es", "Pantheon+SH0ES.dat", "Pantheon+SH0ES_STAT+SYS.cov")
    like = supernovae(*files, calibrators=True)
    assert moments(like, np.linspace(0.2, 0.5, 60), np.linspace(66, 81, 60)) == pytest.approx((73.5, 1.0), abs=0.05)


def test_des_dovekie():
    like = supernovae(*published("des-sn5yr", "DES-SN5YR_HD.csv", "DES-SN5YR_STAT+SYS.npz"))
    assert moments(like, np.linspace(0.2, 0.5, 100)) == pytest.approx((0.331, 0.015), abs=0.0005)
    assert "Popovic2025" in like.references
