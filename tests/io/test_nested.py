import numpy as np
import outputs
import pytest
from exact import assert_within, box, box_log_z, outside, split, split_exact, unit_gaussian
from scipy import special, stats

import bayestherm as bt

WRITERS = {
    "PolyChord": outputs.polychord,
    "MultiNest": outputs.multinest,
    "MultiNest with births": lambda folder, **more: outputs.multinest(folder, prefix="a_b-", births=True, **more),
    "MultiNest with no prefix": lambda folder, **more: outputs.multinest(folder, prefix="", **more),
    "UltraNest": outputs.ultranest,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_evidence_along_lambda_and_no_entropy(name, tmp_path):
    run = bt.read(WRITERS[name](tmp_path))
    lam = np.array([0.1, 0.5, 1.0])
    assert run.engine == name.split()[0] and len(run.names) == 2
    assert_within(run.at(lam=lam).log_z, box_log_z(2, lam), 0.2)
    assert_within(run.at().dimension, 2, 0.3)
    assert np.isnan(run.at().entropy.value)
    with pytest.warns(bt.ReliabilityWarning):
        assert np.isnan(run.at(T=2).log_z.value)


def test_the_formats_agree_on_the_same_points(tmp_path):
    values = []
    for name, write in WRITERS.items():
        (tmp_path / name).mkdir()
        values.append(bt.read(write(tmp_path / name, deaths=1600)).at().log_z.value)
    assert np.ptp(values) < 1e-9


@pytest.mark.parametrize("name", WRITERS)
def test_a_model_brings_the_entropy_and_other_temperatures(name, tmp_path):
    run = bt.read(WRITERS[name](tmp_path), box(2))
    T = np.array([1.0, 3.0])
    assert run.names == ("x0", "x1")
    assert_within(run.at(T=T).entropy, np.log(2 * np.pi * np.e * T), 0.2)


@pytest.mark.parametrize("name", WRITERS)
def test_a_run_stopped_early_gives_no_evidence(name, tmp_path):
    with pytest.warns(bt.ReliabilityWarning, match="unfinished"):
        run = bt.read(WRITERS[name](tmp_path, deaths=400))
    assert np.isnan(run.at(quiet=True).log_z.value)


@pytest.mark.parametrize("live_file", [True, False])
def test_polychord_killed_late_is_unfinished_without_a_stats_file(live_file, tmp_path):
    root = outputs.polychord(tmp_path, deaths=800, ended=False)
    if not live_file:
        (tmp_path / "run_phys_live-birth.txt").unlink()
    with pytest.warns(bt.ReliabilityWarning, match="unfinished"):
        assert bt.read(root).fault


def test_the_stats_file_is_believed_and_checked(tmp_path):
    root = outputs.polychord(tmp_path)
    (tmp_path / "run.stats").write_text("log(Z) = -0.41E+001 +/- 0.1\nlog(Z_1) = -0.41E+001 +/- 0.1 (Still Active)")
    with pytest.warns(bt.ReliabilityWarning, match="still active"):
        assert bt.read(root).fault
    (tmp_path / "run.stats").write_text("log(Z) = -0.41E+002 +/- 0.1")
    with pytest.warns(bt.ReliabilityWarning, match="reported -41"):
        bt.read(root)


def test_prior_draws_that_polychord_discarded_lower_the_evidence(tmp_path):
    root = outputs.polychord(tmp_path)
    before = bt.read(root).at().log_z
    (tmp_path / "run.prior_info").write_text("nprior =  150\nndiscarded =  600\n")
    after = bt.read(root).at()
    assert after.log_z.value == pytest.approx(before.value - np.log(4))
    assert_within(after.kl, 2 * np.log(40) - np.log(2 * np.pi * np.e), 0.25)


def test_polychord_under_cobaya_has_its_prior_taken_out_of_the_likelihood(tmp_path):
    """Half of the curvature belongs to a normal prior, which Cobaya passes on with the volume of the box."""
    points = np.concatenate(outputs.nested())
    half, offset = points[:, 2] / 2, np.log(400 / (4 * np.pi))
    raw = tmp_path / "cb_polychord_raw"
    raw.mkdir()
    np.savetxt(raw / "cb_dead-birth.txt", np.c_[points[:, :2], half - np.log(4 * np.pi), half, points[:, 2:] + offset])
    (raw / "cb.paramnames").write_text("x0\nx1\nlogprior__0*\nloglike__a*\n")
    (tmp_path / "cb.1.txt").touch()
    lam = np.array([0.3, 1.0])
    assert_within(bt.read(tmp_path / "cb").at(lam=lam).log_z, -np.log(1 + lam), 0.2)


def test_columns_are_matched_by_name_and_fixed_ones_need_none(tmp_path):
    root = outputs.polychord(tmp_path)
    flat = stats.uniform(-10, 20)
    model = bt.Model(lambda x: unit_gaussian(x[::2]), {"x1": flat, "c": 3.0, "x0": flat}, derived={"y": lambda x: x[0]})
    plain, run = bt.read(root), bt.read(root, model)
    assert np.array_equal(run.theta, plain.theta[:, ::-1]) and np.array_equal(run.derived["y"], plain.theta[:, 1])
    assert [p.label for p in run.parameters] == ["$x_1$", "$x_0$"] and set(run.derived) == {"r", "y"}


def test_other_names_are_an_error_that_names_can_mend(tmp_path):
    root = outputs.polychord(tmp_path, names="x_0\nx_1\nr*\n")
    with pytest.raises(ValueError, match=r"Did you mean 'x_0'.*names="):
        bt.read(root, box(2))
    assert bt.read(root, box(2), names=["x0", "x1"]).model is not None


@pytest.mark.parametrize(
    ("log_l", "prior", "message"),
    [
        (lambda x: unit_gaussian(x) - 1.5, (-10, 20), "constant -1.5"),
        (lambda x: unit_gaussian(x - 1), (-10, 20), "ln L differs"),
        (unit_gaussian, (-5, 10), "outside the prior"),
        (unit_gaussian, (-13, 26), "do not fill"),
    ],
)
def test_another_model_is_reported_and_left_out(log_l, prior, message, tmp_path):
    root = outputs.polychord(tmp_path)
    with pytest.warns(bt.ReliabilityWarning, match=message):
        run = bt.read(root, bt.Model(log_l, dict.fromkeys(["x0", "x1"], stats.uniform(*prior))))
    assert run.at().log_z.value == bt.read(root).at().log_z.value
    assert np.isnan(run.at().entropy.value)


def test_anesthetic_finds_the_same_evidence(tmp_path):
    anesthetic = pytest.importorskip("anesthetic")
    root = outputs.polychord(tmp_path)
    theirs, ours = anesthetic.read_chains(root), bt.read(root).at()
    assert [ours.log_z.value, ours.kl.value] == pytest.approx([theirs.logZ(), theirs.D_KL()], abs=0.03)


@pytest.mark.parametrize(("path", "log_z"), [("polychord_gaussian/gaussian", -2.96), ("multinest/1-", -160.87)])
def test_real_runs(path, log_z):
    found = bt.read(outside(path)).at().log_z
    assert found.value == pytest.approx(log_z, abs=0.05)
    assert found.error == pytest.approx(0.18, rel=0.4)


def test_a_real_unfinished_run_with_and_without_its_stats_file(tmp_path):
    folder = outside("polychord_unfinished")
    for path in folder.glob("*.txt"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    for place in (folder, tmp_path):
        with pytest.warns(bt.ReliabilityWarning, match="unfinished"):
            assert np.isnan(bt.read(place).at().log_z.value)


def nested_split(folder, rng, size=500):
    """Exact nested sampling of `exact.split`, as separate runs of one live point."""
    radius, birth, rows = np.full(size, 100.0), np.full(size, -1e30), []
    while len(radius):
        x = 3 * special.ndtri(rng.uniform(special.ndtr((2 - radius) / 3), special.ndtr((2 + radius) / 3)))
        rows.append(np.c_[x, -((x - 2) ** 2) / 2, birth])
        radius = np.abs(x - 2)[np.abs(x - 2) > 0.01]
        birth = -(radius**2) / 2
    np.savetxt(folder / "run_dead-birth.txt", np.vstack(rows))
    return folder / "run"


def test_hot_states_that_need_the_unsampled_tails_of_the_prior_are_nan(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(6):
        run = bt.read(nested_split(tmp_path, rng), split())
        for T, lam in ((0.5, 1.0), (2.0, 1.0), (1.0, 0.0)):
            assert_within(run.at(T, lam).entropy, split_exact(T, lam)["entropy"], 0.06)
        assert not run.at([10, 2, 3], [1, 0.01, 0.1], quiet=True).supported.any()
