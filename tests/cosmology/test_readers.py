import io

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from exact import outside
from scipy import optimize

from bayestherm.bundled import DATA
from bayestherm.likelihoods import BAO, Supernovae, bao, desi_dr2, supernovae, union3

Z, MU, SIGMA = np.array([[0.05, 0.2, 0.6, 1.1], [36.7, 40.0, 42.7, 44.3], [0.15, 0.1, 0.2, 0.25]])
SYSTEMATICS = 0.001 * (1 + np.outer(Z, Z))
TOTAL = SYSTEMATICS + np.diag(SIGMA**2)
CSV = "name,z,mu,sigma\n" + "".join(f"SN {i},{z},{m},{s}\n" for i, (z, m, s) in enumerate(np.c_[Z, MU, SIGMA]))
PLAIN = CSV.replace("SN ", "sn").replace(",", " ")


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def text(values, **options):
    np.savetxt(stream := io.StringIO(), values, comments="", **options)
    return stream.getvalue()


def assert_same(like, covariance=SIGMA**2):
    assert like([0.3]) == pytest.approx(Supernovae(Z, MU, covariance)([0.3]), abs=1e-9)


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        PLAIN,
        "# a remark on z and mu\n# " + PLAIN,
        PLAIN.split("\n", 1)[1],
        CSV.upper().replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t").encode("utf-16"),
        CSV.replace("SN", "é").encode("latin-1"),
        "\ufeffSupernovae of 2012,,,\n\n" + CSV.replace("\n", "\n,,,\n"),
        CSV.replace("z,mu,sigma", "Redshift,μ (mag),σ_μ [mag]\n-,-,mag,mag"),
        text(np.c_[SIGMA, Z / 100, MU, Z], header="mu_err z_err mu z"),
        text(np.c_[Z, MU, SIGMA], delimiter=","),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(write, content):
    assert_same(supernovae(write(content)))


@pytest.mark.parametrize("name", ["table.ecsv", "table.fits"])
def test_astropy_formats_and_tables_in_memory(tmp_path, name):
    table = Table({"Z": Z, "MU": MU, "MUERR": MaskedColumn(SIGMA)}, units={"MU": "mag"})
    table.write(tmp_path / name)
    for source in (tmp_path / name, table, table.to_pandas(), {"z": list(Z), "mu": MU, "sigma": SIGMA}):
        assert_same(supernovae(source))
    table["MUERR"].mask[2] = True
    table.write(tmp_path / name, overwrite=True)
    with pytest.raises(ValueError, match=f"{name}: In row 3, σ"):
        supernovae(tmp_path / name)


def test_columns_can_be_chosen(write):
    path = write(text(np.c_[MU, SIGMA, Z], header="a b c"))
    assert_same(supernovae(path, columns={"z": "c", "mu": "A", "sigma": "b"}))
    assert_same(supernovae(path, columns={"z": 3, "mu": 1, "sigma": 2}))
    with pytest.raises(ValueError, match="No column for z was found among a, b, c"):
        supernovae(path)


@pytest.mark.parametrize(
    "content",
    [
        text(TOTAL),
        text(TOTAL, header="4 4"),
        text(TOTAL.ravel(), header="4"),
        text(TOTAL.ravel(), header="4", fmt="%.8f").replace(".", ","),
        text(TOTAL, delimiter=",", header="Covariance of 4 supernovae\n# total"),
        text(TOTAL, delimiter=";").replace(".", ",").replace("\n", ";\r\n\r\n"),
    ],
)
def test_a_covariance_reads_the_same_however_it_was_saved(write, content):
    assert_same(supernovae(write(CSV), write(content, "cov.txt")), TOTAL)


def test_binary_covariances(write, tmp_path):
    np.save(tmp_path / "cov.npy", TOTAL)
    fits.writeto(tmp_path / "cov.fits", TOTAL)
    for source in (tmp_path / "cov.npy", tmp_path / "cov.fits", TOTAL):
        assert_same(supernovae(write(CSV), source), TOTAL)


def test_systematics_are_never_taken_for_the_total_or_the_reverse(write):
    pantheon = write(text(np.c_[Z, Z, Z, 0 * Z, MU - 19, SIGMA, 0 * Z], header="#name zcmb zhel dz mb dmb x1 dx1"), "p")
    assert_same(supernovae(pantheon, SYSTEMATICS), TOTAL)
    for table, matrix, add in ((write(CSV), SYSTEMATICS, True), (pantheon, TOTAL, False)):
        with pytest.raises(ValueError, match="add_errors"):
            supernovae(table, matrix)
        assert_same(supernovae(table, matrix, add_errors=add), TOTAL)
    with pytest.raises(ValueError, match="need offset=True"):
        supernovae(pantheon, offset=False)


def test_the_layout_of_pantheon_plus(write):
    z, mu = np.append(0.002, Z), np.append(30, MU)
    rows = np.c_[z, z, 1.1 * z, z + 0.001, mu - 19, 0 * z + 1.5, mu + z, z, mu - z]
    table = write(text(rows, header="CID zHD zCMB zHEL m_b_corr m_b_corr_err_DIAG MU_SH0ES x1 mB"))
    matrix = np.pad(TOTAL, (1, 0)) + np.diag([1, 0, 0, 0, 0])
    matrix[1, 2] += 3e-8
    like = supernovae(table, write(text(matrix.ravel(), header="5"), "stat+sys.cov"))
    assert like([0.3]) == pytest.approx(Supernovae(Z, MU, TOTAL, heliocentric=Z + 0.001)([0.3]), abs=1e-5)
    shift = like.predict([0.3]) - Supernovae(Z, MU, TOTAL).predict([0.3])
    assert shift == pytest.approx(5 * np.log10(1 + 0.001 / (1 + Z)))
    matrix[3, 4] = matrix[4, 3] = 1
    with pytest.raises(ValueError, match=r"bad.cov: .* not positive definite: row 5"):
        supernovae(table, write(text(matrix), "bad.cov"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("0.1\n", "-0.1\n"), r"row 2 \(line 3\), σ .* not '-0.1'"),
        (CSV.replace("42.7", "NaN"), r"row 3 \(line 4\), μ"),
        (CSV.replace("0.6", ""), r"row 3 \(line 4\), z"),
        (CSV.replace("SN 2,0.6", "#N/A,#N/A"), r"row 3 \(line 4\), z"),
        (CSV.replace("0.6", "0,6"), "Line 4 has 5 fields, but the table has 4"),
        (PLAIN.replace("0.6 ", ""), "Line 4 has 3 fields, but the table has 4"),
        (PLAIN.split("\n", 1)[1].replace("36.7", "n/a"), r"row 1 \(line 1\), μ"),
        (CSV.replace("name", "Z"), "cannot be told apart"),
        (CSV.replace("sigma", "colour"), "No column for sigma"),
        (text(np.c_[Z, Z, MU, SIGMA]), "Without a header"),
        (text(np.c_[Z, MU - 19, SIGMA, Z], header="z mb dmb x1"), "lack the corrections"),
        ("z,mu,sigma\n", "No rows"),
        ("", "No rows"),
        (b"PK\3\4\0\0\0\1", "not a text file"),
    ],
)
def test_a_bad_table_is_named_with_its_row(write, content, message):
    with pytest.raises(ValueError, match=f"table.txt: .*{message}"):
        supernovae(write(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text(np.eye(3)), "needs 4 × 4 = 16 numbers.* has 9"),
        (text(TOTAL * np.where(np.eye(4, k=3), np.nan, 1)), "row 1, column 4 has nan"),
        (text(np.ones((4, 4))), "not positive definite: row 2"),
        ("1 0 0 0\n0 1 0\n0 0 1 0\n0 0 0 1", "16 numbers.* has 15"),
        ("1 0 0 0\n0 1 0 0\n0 0 x 0\n0 0 0 1", "Line 3 is not all numbers"),
    ],
)
def test_a_bad_covariance_is_named_with_its_row(write, content, message):
    with pytest.raises(ValueError, match=f"cov.txt: .*{message}"):
        supernovae(write(CSV), write(content, "cov.txt"))


def test_a_missing_file_gets_a_suggestion(write):
    with pytest.raises(FileNotFoundError, match=r"Did you mean 'table.txt'"):
        supernovae(write(CSV).with_name("tabel.txt"))


def test_the_bundled_releases_read_as_any_other(write):
    assert supernovae(DATA / "union3.txt", DATA / "union3_covariance.txt")([0.3]) == union3()([0.3])
    assert bao(DATA / "desi_dr2.txt", DATA / "desi_dr2_covariance.txt")([0.3, 100]) == desi_dr2()([0.3, 100])
    like = bao(write("Quantity;z;value;error\nDV/rd;0,3;7,9;0,1\n"))
    assert like([0.3, 100]) == BAO([0.3], [7.9], ["DV"], 0.1**2)([0.3, 100])


@pytest.mark.parametrize(
    ("table", "covariance", "omega_m", "chi2"),
    [
        ("union21/SCPUnion2.1_mu_vs_z.txt", None, 0.2776, 562.227),
        ("union21/SCPUnion2.1_mu_vs_z.txt", "SCPUnion2.1_covmat_nosys.txt", 0.2776, 562.227),
        ("union21_binned/binned-sne-union21-v2.txt", "binned-covariance-sne-union21-v2.txt", 0.2954, 21.281),
        ("pantheon/lcparam_DS17f.txt", "sys_DS17f.txt", 0.2963, 39.298),
        ("pantheon/lcparam_DS17f.txt", None, 0.2841, 49.738),
        ("pantheon/lcparam_full_long_zhel.txt", None, 0.2852, 1035.585),
    ],
)
def test_the_surveys_own_files_give_their_best_fits(table, covariance, omega_m, chi2):
    path, columns = outside(table), {"z_hel": "zcmb"} if "zhel" in table else None  # the reference fit has one redshift
    like = supernovae(path, covariance and path.with_name(covariance), normalised=False, columns=columns)
    fit = optimize.minimize_scalar(lambda x: -2 * like([x]), bounds=(0, 1))
    assert fit.x == pytest.approx(omega_m, abs=1e-4)
    assert fit.fun == pytest.approx(chi2, abs=1e-3)
