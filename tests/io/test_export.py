import csv
import sys

import numpy as np
import outputs
import pytest
from exact import unit_gaussian
from scipy import stats

import bayestherm as bt

AWKWARD = ["=1+1", "a b*/<b>&", "Ω_m", "weight", "draw", "logL", "-x", "1e5"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    derived = {name: lambda x, k=k: x[:, 0] + k for k, name in enumerate(AWKWARD)}
    model = bt.Model(unit_gaussian, dict.fromkeys(["x0", "x1"], stats.uniform(-10, 20)), True, derived=derived)
    return bt.read(outputs.polychord(tmp_path_factory.mktemp("run")), model)


def test_getdist(run):
    pytest.importorskip("getdist")
    samples = bt.io.to_getdist(run.at(T=2))
    assert samples.getCov(2) == pytest.approx(run.at(T=2).covariance.value)
    assert samples.paramNames.numNonDerived() == 2 and len(samples.paramNames.names) == 3 + len(AWKWARD)
    assert samples.getLower("x0") == -10 and samples.paramNames.names[0].label == "x_0"


def test_anesthetic(run):
    pytest.importorskip("anesthetic")
    samples, state = bt.io.to_anesthetic(run), run.at()
    assert samples["x1"].mean() == pytest.approx(state.mean.value[1])
    assert samples["logL"].mean() == pytest.approx(state.mean_log_l.value)
    assert samples["logL_"].mean() == pytest.approx(state.mean.value[0] + 5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz(run):
    pytest.importorskip("arviz")
    posterior = bt.io.to_arviz(run, draws=20_000)["posterior"]
    assert posterior["x0"].shape == (1, 20_000) and len(posterior.data_vars) == 3 + len(AWKWARD)
    assert float(posterior["x0"].var()) == pytest.approx(run.at().covariance.value[0, 0], rel=0.02)


def test_csv_keeps_every_digit_and_names_stay_text(run, tmp_path):
    bt.io.to_csv(run, tmp_path / "run.csv")
    with (tmp_path / "run.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:6] == ["weight", "log_likelihood", "log_prior", "x0", "x1", "r"]
    assert header[6:] == ["'=1+1", "a b*/<b>&", "Ω_m", "weight_", "draw", "logL", "'-x", "'1e5"]
    table, weight = np.array(rows, dtype=float), run.at().weights
    assert np.array_equal(table[:, [0, 3, 4]], np.c_[weight, run.theta][weight > 0])


def test_only_one_supported_state_is_exported(run, tmp_path):
    for state, message in ((run.at(T=[1, 2]), "single state"), (run.at(T=1e-6, quiet=True), "nothing to export")):
        with pytest.raises(ValueError, match=message):
            bt.io.to_csv(state, tmp_path / "run.csv")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "getdist", None)
    with pytest.raises(ImportError, match=r"bayestherm\[chains\]"):
        bt.io.to_getdist(run)


def test_exports_know_vectors():
    priors = {"v": bt.Vector(stats.norm([0, 50], 1), 2), "w": stats.dirichlet([1, 1, 1]), "R": bt.LKJ(2)}
    model = bt.Model(lambda t: np.zeros(len(t)), priors, vectorized=True, labels={"v": r"$\nu$"})
    run = bt.sample(model, seed=1, lam=1, precision=0.1)
    posterior = bt.io.to_arviz(run, draws=50).posterior
    assert posterior["v"].shape == (1, 50, 2) and posterior["v"].values[..., 1].min() > 40
    assert posterior["w"].values.sum(-1) == pytest.approx(np.ones((1, 50)))
    assert "R[0,1]" in posterior
    assert bt.io.to_getdist(run).paramNames.parWithName("v[1]").label == r"{\nu}_{1}"


def test_pointwise_terms_go_to_arviz():
    data = np.array([0.5, -1, 2])
    model = bt.Model(lambda t: -np.sum((data - t) ** 2), {"x": stats.norm()}, pointwise=lambda t: -((data - t) ** 2))
    exported = bt.io.to_arviz(bt.sample(model, seed=1, lam=1, precision=0.1), draws=20)
    assert exported.log_likelihood["y"].values == pytest.approx(
        -((data - exported.posterior["x"].values[..., None]) ** 2)
    )
