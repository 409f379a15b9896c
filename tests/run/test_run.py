import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from exact import assert_within, split, split_exact
from scipy import stats

import bayestherm as bt
from bayestherm.run.record import Support


def model_with(fisher):
    return bt.Model(lambda x: -(x[0] ** 2) / 2, {"x": stats.norm(0, 3)}, fisher=fisher, derived={"c": lambda x: 0.1})


@pytest.fixture(scope="module")
def run():
    return bt.sample(model_with(None), seed=1)


def test_a_run_says_how_far_it_goes(run):
    reached = Support((((1.0, 1.0), (0.25, 2.0)), ((0.8, 3.0), (1.0, 1.0))))
    text = str(replace(run, support=reached, diagnostics={"smallest_basin": 1.12e-3, "smallest_mode": 0.25}))
    assert "Supports λ from 0.25 to 2 at T = 1, and T from 0.8 to 3 at λ = 1.\nbt.extend(" in text
    assert "holds 1/890 of the prior's mass,\nor near the best mode, if it has 25% of" in text
    assert "anywhere" not in str(replace(run, diagnostics={"smallest_mode": 0.25}))
    foreign = str(replace(run, diagnostics={"smallest_mode": 1.0}, resume={}))
    assert "mode" not in foreign and "extend" not in foreign


def test_a_failing_fisher_matrix_does_not_lose_the_run(run, tmp_path):
    with pytest.warns(bt.ReliabilityWarning, match="saved in .* without the covolume"):
        replace(run, model=model_with(lambda x: 1 / 0), columns={}).save(tmp_path / "run.h5")
    assert bt.load(tmp_path / "run.h5").at().log_z.value == run.at().log_z.value


def test_the_model_and_no_clock_decides_whether_the_covolume_is_saved(run, tmp_path, monkeypatch):
    def fisher(x):
        assert (tmp_path / "run.h5").exists()
        return [[4.0]]

    def saved(model, **options):
        replace(run, model=model, columns={}).save(tmp_path / "run.h5", **options)
        return bt.load(tmp_path / "run.h5").columns.get("log_covolume")

    monkeypatch.delattr("bayestherm.run.record.time")
    assert saved(model_with(fisher)) == pytest.approx(np.log(2))
    noise = bt.likelihoods.GaussianNoise([0.0], 0.25, lambda x: x, vectorized=True)
    model = bt.Model(noise, run.model.priors)
    assert saved(model) is None
    assert saved(model, covolume=True) == pytest.approx(np.log(2))
    noise.chunk_size = 4096
    assert saved(model) == pytest.approx(np.log(2))


def test_a_constant_has_no_spread(run):
    constant = run.at().summary()["c"]
    assert (str(constant.mean), str(constant.sd)) == ("0.1", "0")


@pytest.mark.parametrize("engine", ["adaptive", "emcee", "dynesty"])
def test_files_of_format_1_open_whole(engine, tmp_path):
    """The archive holds runs of `split` as release 0.1.0 wrote them. Never write it again."""
    with zipfile.ZipFile(Path(__file__).parents[1] / "reference/format-1.zip") as archive:
        run = bt.load(archive.extract(f"{engine}.h5", tmp_path))
    assert (run.engine, run.seed, run.names, run.fixed) == (engine, 1, ("x",), {})
    assert_within(run.at().log_z, split_exact(1, 1)["log_z"], 0.15)
    assert_within(run.at(measure="covolume").entropy, split_exact(1, 1)["entropy"], 0.15)
    np.testing.assert_array_equal(run.derived["twice"], 2 * run.theta[:, 0])


def test_a_file_of_format_1_extends(tmp_path):
    """Its saved proposals mean nothing to today's engine, which starts from its points instead."""
    with zipfile.ZipFile(Path(__file__).parents[1] / "reference/format-1.zip") as archive:
        run = bt.load(archive.extract("adaptive.h5", tmp_path))
    bt.extend(run, model=split(), T=(1, 3), lam=(0.1, 1), precision=0.002).save(tmp_path / "finer.h5")
    finer = bt.load(tmp_path / "finer.h5")
    assert finer.calls > run.calls
    for T, lam, most in [(1, 1, 0.002), (3, 1, 0.006), (3, 0.1, 0.006)]:
        assert_within(finer.at(T, lam).log_z, split_exact(T, lam)["log_z"], most)
        assert_within(finer.at(T, lam).entropy, split_exact(T, lam)["entropy"], 3 * most)
    with pytest.raises(ValueError, match="not the one that made the run"):
        bt.extend(run, model=bt.Model(lambda x: -((x[0] - 2.1) ** 2) / 2, {"x": stats.norm(0, 3)}), T=(1, 3))
