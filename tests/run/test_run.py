import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from exact import assert_within, split, split_exact
from scipy import stats

import bayestherm as bt


def model_with(fisher):
    return bt.Model(lambda x: -(x[0] ** 2) / 2, {"x": stats.norm(0, 3)}, fisher=fisher, derived={"c": lambda x: 0.1})


@pytest.fixture(scope="module")
def run():
    return bt.sample(model_with(None), seed=1)


def test_a_failing_fisher_matrix_does_not_lose_the_run(run, tmp_path):
    with pytest.warns(bt.ReliabilityWarning, match="saved in .* without the covolume"):
        replace(run, model=model_with(lambda x: 1 / 0), columns={}).save(tmp_path / "run.h5")
    assert bt.load(tmp_path / "run.h5").at().log_z.value == run.at().log_z.value


def test_a_slow_fisher_matrix_is_saved_only_on_request(run, tmp_path, monkeypatch):
    calls = []

    def fisher(x):
        assert (tmp_path / "run.h5").exists()
        calls.append(x)
        return [[4.0]]

    monkeypatch.setattr("bayestherm.run.record.time", SimpleNamespace(perf_counter=lambda: len(calls)))  # 1 s a call
    slow = replace(run, model=model_with(fisher), columns={})
    slow.save(tmp_path / "run.h5")
    assert len(calls) == 2 and not bt.load(tmp_path / "run.h5").columns
    slow.save(tmp_path / "run.h5", covolume=True)
    assert bt.load(tmp_path / "run.h5").log_covolume() == pytest.approx(np.log(2))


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
    if engine == "adaptive":
        assert_within(bt.extend(run, model=split(), T=(1, 3)).at(T=3).log_z, split_exact(3, 1)["log_z"], 0.05)
