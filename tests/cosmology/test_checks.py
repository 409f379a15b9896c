"""Releases whose covariance is not simply the total, and matrices that do not belong to their table."""

import gzip

import numpy as np
import pytest
from astropy.io import fits

import bayestherm as bt
from bayestherm.likelihoods import Supernovae, bao, desi_dr2, supernovae

rng = np.random.default_rng(0)
N = 30
Z, SIGMA = np.linspace(0.03, 1.1, N), rng.uniform(0.1, 0.2, N)
SYSTEMATICS = 5e-4 * np.exp(-np.abs(Z - Z[:, None]) / 0.1)
TOTAL = SYSTEMATICS + np.diag(SIGMA**2)
MU = Supernovae(Z, Z, TOTAL).simulate([0.3], 1)
TABLE = {"z": Z, "mu": MU, "sigma": SIGMA}


def assert_same(like, covariance=TOTAL):
    assert like([0.3]) == pytest.approx(Supernovae(Z, MU, covariance)([0.3]), abs=1e-8)


def snana(path, **columns):
    rows = [" ".join(["SN:", f"s{i}", *map(str, row)]) for i, row in enumerate(zip(*columns.values(), strict=True))]
    path.write_text("\n".join(["VARNAMES: CID " + " ".join(columns), *rows]))
    return path


def test_des_year_5_has_systematics_only(tmp_path):
    (tmp_path / "sys.txt.gz").write_bytes(gzip.compress("\n".join(map(str, [N, *SYSTEMATICS.ravel()])).encode()))
    assert_same(supernovae({"zHD": Z, "MU": MU, "MUERR_FINAL": SIGMA}, tmp_path / "sys.txt.gz"))


def test_dovekie_has_an_inverse_and_renormalised_errors(tmp_path):
    inverse = np.linalg.inv(TOTAL)
    np.save(tmp_path / "inv.npy", inverse)
    np.savez(tmp_path / "inv.npz", nsn=[N], cov=inverse[np.triu_indices(N)])
    table = snana(tmp_path / "hd.csv", zHD=Z, MU=MU, MUERR=SIGMA)
    for name in ("inv.npy", "inv.npz"):
        assert_same(supernovae(table, tmp_path / name))
    widened = np.where(np.arange(N) % 7, SIGMA, 50)
    assert_same(supernovae(snana(tmp_path / "m.csv", zHD=Z, MU=MU, MUERR=SIGMA, MUERR_RENORM=widened)), widened**2)


def test_union3_borders_its_inverse_with_the_data(tmp_path):
    image = np.pad(np.linalg.inv(TOTAL), (1, 0))
    image[0, 1:], image[1:, 0] = Z, MU
    fits.writeto(tmp_path / "union3.fits", image)
    assert_same(supernovae(tmp_path / "union3.fits"))


def test_the_errors_that_pantheon_plus_gives_for_plots_must_be_asked_for():
    table = {"zHD": Z, "m_b_corr": MU - 19, "m_b_corr_err_DIAG": SIGMA}
    with pytest.raises(ValueError, match="not for fitting"):
        supernovae(table)
    assert_same(supernovae(table, columns={"sigma": "m_b_corr_err_DIAG"}), SIGMA**2)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (SYSTEMATICS, "systematics only"),
        (TOTAL * 1e6, "different units"),
        (TOTAL * (5 / np.log(10)) ** 2, "different units"),
        (np.diag(SIGMA), "is σ, where it must be σ²"),
        (TOTAL / np.sqrt(np.outer(*[np.diag(TOTAL)] * 2)), "correlations"),
        (TOTAL[::-1, ::-1], "another order"),
    ],
)
def test_a_covariance_that_contradicts_the_errors_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        supernovae(TABLE, matrix)
    assert_same(supernovae(TABLE, matrix, check=False), matrix)


def test_an_uncertain_zero_point_is_no_contradiction():
    assert_same(supernovae(TABLE, TOTAL + 50), TOTAL + 50)


def test_an_inverse_that_the_errors_cannot_confirm_is_asked_about():
    for table, total in (({"z": Z, "mu": MU}, TOTAL), (TABLE | {"sigma": 7 * SIGMA}, 49 * TOTAL)):
        with pytest.raises(ValueError, match="inverse to true"):
            supernovae(table, np.linalg.inv(total))
        assert_same(supernovae(table, np.linalg.inv(total), inverse=True, check=False), total)


def test_bao_covariances_are_checked_too():
    desi = desi_dr2()
    table = {"z": desi.redshift, "value": desi.data, "quantity": desi.quantity}
    assert bao(table | {"sigma": desi.sigma}, desi.precision())([0.3, 100]) == pytest.approx(desi([0.3, 100]))
    with pytest.raises(ValueError, match="inverse to true"):
        bao(table, desi.precision())


@pytest.mark.parametrize(("factor", "message"), [(0.2, "too small"), (5, "too large")])
def test_an_absurd_fit_is_reported(factor, message):
    with pytest.warns(bt.ReliabilityWarning, match=f"for 28 degrees of freedom.*{message}"):
        supernovae(TABLE | {"sigma": factor * SIGMA})
