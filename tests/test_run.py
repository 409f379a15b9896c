from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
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

    monkeypatch.setattr("bayestherm.record.time", SimpleNamespace(perf_counter=lambda: len(calls)))  # 1 s a call
    slow = replace(run, model=model_with(fisher), columns={})
    slow.save(tmp_path / "run.h5")
    assert len(calls) == 2 and not bt.load(tmp_path / "run.h5").columns
    slow.save(tmp_path / "run.h5", covolume=True)
    assert bt.load(tmp_path / "run.h5").log_covolume() == pytest.approx(np.log(2))


def test_a_constant_has_no_spread(run):
    constant = run.at().summary()["c"]
    assert (str(constant.mean), str(constant.sd)) == ("0.1", "0")
