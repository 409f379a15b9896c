import pickle

import numpy as np
import outputs
import pytest
from exact import assert_within, box, box_log_z, outside, unit_gaussian
from scipy import stats

import bayestherm as bt


def read_paths(paths):
    return bt.read((paths, unit_gaussian(paths)))


@pytest.mark.parametrize("T", [1.0, 2.0])
def test_a_cobaya_chain_gives_moments_and_differences_and_no_evidence(T, tmp_path):
    run = bt.read(outputs.cobaya(tmp_path, T))
    assert run.names == ("x0", "x1") and list(run.derived) == ["sum"] and run.parameters[0].label == "$x_0$"
    assert run.log_l.min() > -15 * T and run.diagnostics["burn_in"] < 0.1
    state = run.at(T=[1.0, 0.8, 1.1])
    assert_within(state.n_eff, 2, 0.25)
    exact = np.log(state.T) + outputs.LOG_PRIOR * (1 / state.T - 1)
    assert_within(state.relative_log_z - state.relative_log_z[0], exact, 0.02)
    assert np.isnan([state.log_z.value, state.entropy.value, state.kl.value]).all()


@pytest.mark.parametrize("state", [{"T": 2}, {"lam": 0.3}, {"lam": 0}, {"J": [3, 0]}])
def test_states_beyond_a_chain_are_nan(state, tmp_path):
    with pytest.warns(bt.ReliabilityWarning, match="This run supports"):
        assert np.isnan(bt.read(outputs.cobaya(tmp_path)).at(**state).n_eff.value)


def test_multiplicities_count_as_repeated_rows(tmp_path):
    from_file = bt.read(outputs.cobaya(tmp_path)).at().n_eff
    for path in tmp_path.glob("*.txt"):
        table = np.loadtxt(path)
        table = np.repeat(table, table[:, 0].astype(int), 0)
        np.savetxt(path, np.c_[np.ones(len(table)), table[:, 1:]], header=path.read_text().split("\n")[0], comments="")
    repeated = bt.read(tmp_path).at().n_eff
    assert repeated.value == pytest.approx(from_file.value, abs=0.02)
    assert repeated.error == pytest.approx(from_file.error, rel=0.25)


def test_errors_of_correlated_chains_are_honest():
    states = [read_paths(path).at() for path in outputs.metropolis(4000, 60).transpose(1, 0, 2)]
    for name, truth in (("n_eff", 2), ("mean", 0)):
        pulls = [(getattr(state, name).value - truth) / getattr(state, name).error for state in states]
        assert abs(np.mean(pulls)) < 0.5 and 0.7 < np.std(pulls) < 1.3


def test_the_prior_is_split_off_only_where_the_chain_records_it(tmp_path):
    state = bt.read(outputs.getdist(tmp_path)).at()
    assert_within(state.n_eff, 2, 0.25)
    assert_within(state.dimension, 0.5, 0.07)
    run = bt.read(outputs.getdist(tmp_path, "x0\nx1\nother*\n"))
    assert run.at().n_eff.value == pytest.approx(state.n_eff.value)
    assert np.isnan([run.at().dimension.value, run.at().mean_log_l.value]).all()
    with pytest.warns(bt.ReliabilityWarning):
        assert np.isnan(run.at(lam=1.1).n_eff.value)


def test_a_long_stay_in_a_false_mode_is_burn_in():
    path = outputs.metropolis()[:, 0]
    stay = 6 + 0.1 * np.random.default_rng(0).normal(size=(5000, 2))
    run = read_paths(np.r_[stay, path])
    assert run.diagnostics["burn_in"] > 0.45
    assert_within(run.at().n_eff, 2, 0.35)


@pytest.mark.parametrize(("chains", "shift"), [(2, 5.0), (2, 0.6), (60, 3.0)])
def test_chains_that_disagree_give_nothing(chains, shift):
    paths = outputs.metropolis(4000, 60)[:, :chains].copy()
    log_p = unit_gaussian(paths)
    paths[:, 1, 0] += shift
    with pytest.warns(bt.ReliabilityWarning, match="disagree" + ".*walker 1 " * (chains > 2)):
        assert np.isnan(bt.read((paths, log_p)).at(quiet=True).n_eff.value)


@pytest.mark.parametrize("steps", [1, 2, 5, 150])
def test_a_chain_that_is_too_short_gives_nothing(steps):
    with pytest.warns(bt.ReliabilityWarning, match="no result"):
        assert "No result" in str(read_paths(outputs.metropolis()[:steps, 0]))


def test_a_flat_posterior_has_a_mean_and_no_heat_capacity():
    state = bt.read((np.random.default_rng(0).random((3000, 1)), np.zeros(3000))).at()
    assert_within(state.mean, 0.5, 0.01)
    assert state.n_eff.value == 0


def test_a_chain_and_its_model_give_the_evidence_and_count_every_call(tmp_path):
    calls = []
    model = box(2, lambda x: calls.append(len(x)) or unit_gaussian(x))
    run = bt.read(outputs.cobaya(tmp_path), model, lam=1)
    assert_within(run.at().log_z, box_log_z(2), 0.02)
    assert run.calls == sum(calls) and run.diagnostics["start"]["mismatch"] is None


def test_a_chain_of_another_likelihood_is_reported(tmp_path):
    with pytest.warns(bt.ReliabilityWarning, match="not of this model.*ln L differs"):
        run = bt.read(outputs.cobaya(tmp_path), box(2, lambda x: 2 * unit_gaussian(x)), lam=1)
    assert_within(run.at().log_z, box_log_z(2, 2.0), 0.02)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_reading_builds_no_python_object_and_writes_nothing(tmp_path):
    root, sprung = outputs.cobaya(tmp_path), tmp_path / "sprung"
    with (tmp_path / "cb.updated.yaml").open("a") as file:
        file.write(f"likelihood: !!python/object/apply:builtins.open ['{sprung}', w]\n")
    for name in ("cb.py_mcsamples", "cb.updated.dill_pickle"):
        (tmp_path / name).write_bytes(pickle.dumps(Trap(sprung)))
    before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    assert bt.read(root).names == ("x0", "x1")
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before


def test_a_nested_posterior_is_not_taken_for_a_chain(tmp_path):
    dead = outputs.nested()[0]
    weight = np.exp(dead[:, 2] - np.arange(len(dead)) / outputs.LIVE)
    np.savetxt(tmp_path / "run.txt", np.c_[weight, -2 * dead[:, 2], dead[:, :2]])
    with pytest.raises(ValueError, match="not a Markov chain"):
        bt.read(tmp_path / "run")


def test_the_real_cobaya_chain():
    root = outside("cobaya_gaussian/cb")
    assert_within(bt.read(root).at().n_eff, 2, 0.2)
    log_l = stats.multivariate_normal([0, 0], [[1, -0.9], [-0.9, 1]]).logpdf
    model = box(2, lambda x: np.atleast_1d(log_l(x)))
    assert_within(bt.read(root, model).at().log_z, -np.log(400), 0.02)
