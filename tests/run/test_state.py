"""The estimators alone, fed exact draws."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from exact import assert_within, split, split_exact
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayestherm as bt
from bayestherm.evaluation import Evaluator
from bayestherm.run.record import Support
from bayestherm.run.replicates import Jackknife
from bayestherm.samplers.request import Draws


def importance_run(model, seed=0, size=32_000, width=2.0):
    z = np.random.default_rng(seed).normal(0, width, (size, model.prior.dim))
    log_weight = -stats.norm(0, width).logpdf(z).sum(1) - np.log(size)
    support = Support((((0.5, 2.0), (0.0, 2.0)),))
    parts = Jackknife(np.linspace(0, size, 33).astype(int))
    return Draws(Evaluator(model).points(z), log_weight, parts, support).as_run(model, "exact")


RUN = importance_run(split())
STATES = {"T": st.floats(0.5, 2), "lam": st.floats(0.05, 2)}


def test_closed_forms_on_a_grid():
    T, lam = np.array([[0.5], [1], [2]]), np.array([0, 0.25, 1])
    state = RUN.at(T, lam)
    for name, truth in split_exact(T, lam).items():
        assert_within(getattr(state, name), truth, 0.03)
    assert_within(state.n_eff, 1, 0.03)
    assert_within(state.mean[..., 0], 2 * lam / (lam + 1 / 9), 0.03)
    assert_within(state.covariance[..., 0, 0], T / (lam + 1 / 9), 0.15)


def test_error_bars_are_calibrated():
    pulls = []
    for seed in range(60):
        state = importance_run(RUN.model, seed, 3200).at(T=2.0)
        x = state.summary()["x"]
        pairs = [(getattr(state, name), truth) for name, truth in split_exact(2.0, 1.0).items()]
        pairs += [(state.n_eff, 1), (x.median, 1.8), (x.sd, 1.8**0.5), (x.high, 1.8 + 1.8**0.5)]
        pulls.append([(estimate.value - truth) / estimate.error for estimate, truth in pairs])
    rms = np.sqrt(np.mean(np.square(pulls), axis=0))
    assert np.all((rms > 0.7) & (rms < 1.3))


@given(**STATES)
def test_cumulants_are_derivatives(T, lam):
    h = 1e-4
    state, hotter, stronger = RUN.at(T, lam), RUN.at(T + np.array([-h, h]), lam), RUN.at(T, lam + np.array([-h, h]))

    def slope(estimate):
        return pytest.approx(np.diff(estimate.value)[0] / (2 * h), rel=1e-4, abs=1e-6)

    assert -state.entropy.value == slope(hotter.free_energy)
    assert state.heat_capacity.value == slope(hotter.enthalpy)
    assert state.dkl_dlam.value == slope(stronger.kl)
    assert state.ds_dlam.value == slope(stronger.entropy)
    assert -state.mean_log_l.value == slope(stronger.delta_g)


@given(**STATES, offset=st.sampled_from([-1e9, 1e9]))
def test_an_offset_in_log_l_moves_only_log_z(T, lam, offset):
    plain, moved = RUN.at(T, lam), replace(RUN, log_l=RUN.log_l + offset).at(T, lam)
    assert moved.log_z.value - lam * offset / T == pytest.approx(plain.log_z.value, abs=1e-5)
    for name in ("entropy", "kl", "n_eff"):
        assert getattr(moved, name).value == pytest.approx(getattr(plain, name).value, abs=1e-5)


def test_unsupported_states_are_nan_with_one_warning():
    with pytest.warns(bt.ReliabilityWarning, match="T from 0.5 to 2.*bt.sample") as caught:
        state = RUN.at(T=[1e-9, 1, 1000], lam=[1, 1, 0])
        values = state.log_z.value, state.kl.value, state.n_eff.error
    assert len(caught) == 1
    assert np.isnan(values).tolist() == [[True, False, True]] * 3


@pytest.mark.parametrize("arguments", [{"T": 0}, {"lam": -1}, {"T": np.nan}, {"measure": "flt"}, {"J": {"y": 1}}])
def test_bad_states_are_refused(arguments):
    with pytest.raises(ValueError, match=r"must be|Unknown"):
        RUN.at(**arguments)


def test_a_saved_run_answers_alike(tmp_path):
    run = replace(RUN, derived={"a/b": RUN.theta[:, 0] ** 2}, seed=2**100)
    run.save(tmp_path / "run.h5")
    loaded = bt.load(tmp_path / "run.h5")
    assert (loaded.model, loaded.seed, loaded.parameters) == (None, run.seed, run.parameters)
    for name in ("log_z", "kl", "entropy"):
        assert getattr(loaded.at(2, 0.3), name).as_dict() == getattr(run.at(2, 0.3), name).as_dict()
    assert repr(loaded.at().summary()) == repr(run.at().summary())
    assert [path.name for path in tmp_path.iterdir()] == ["run.h5"]


def test_damaged_and_newer_files_are_named(tmp_path):
    path = tmp_path / "run.h5"
    RUN.save(path)
    with h5py.File(path, "a") as file:
        file.attrs["bayestherm_format"] = 99
    with pytest.raises(ValueError, match="newer"):
        bt.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="truncated"):
        bt.load(path)


def test_another_programs_file_is_not_called_damaged(tmp_path):
    with h5py.File(tmp_path / "emcee.h5", "w") as file:
        file.create_group("mcmc")
    with pytest.raises(ValueError, match=r"other HDF5 that holds mcmc\. bt\.read"):
        bt.load(tmp_path / "emcee.h5")
    (tmp_path / "chain.txt").write_text("1 2 3\n")
    with pytest.raises(ValueError, match=r"which is HDF5\. bt\.read"):
        bt.load(tmp_path / "chain.txt")
