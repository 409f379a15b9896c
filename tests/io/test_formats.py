"""What each sampler's files mean, beyond their columns."""

import json
from types import SimpleNamespace

import h5py
import numpy as np
import outputs
import pytest
from exact import assert_within, box_log_z, unit_gaussian
from scipy import stats

import bayestherm as bt

DRAWS = np.random.default_rng(0).normal(size=(1500, 2))
LOG_P = unit_gaussian(DRAWS)
ONES = np.ones(len(DRAWS))


def log_z(source):
    return bt.read(source).at().log_z.value


def walkers():
    chain = outputs.metropolis(4000, 60)[:1200, :12]
    return chain, unit_gaussian(chain)


def test_polychord_run_again_and_with_failed_spawns(tmp_path):
    root = outputs.polychord(tmp_path)
    expected = log_z(root)
    (tmp_path / "run.prior_info").write_text("nprior = 150\nndiscarded = 900\nnprior = 150\nndiscarded = 150\n")
    assert log_z(root) == expected
    with (tmp_path / "run_dead-birth.txt").open("a") as file:
        file.write("0.1 0.2 0.3 -1.0E+30 -0.5\n")
    with pytest.warns(bt.ReliabilityWarning, match="failed spawns"):
        assert log_z(root) == expected


@pytest.mark.parametrize("info", [{}, {"paramnames": ["a", "b"]}])
def test_ultranest_from_its_stored_points(tmp_path, info):
    points = np.concatenate(outputs.nested())
    birth = np.where(points[:, 3] > -1e30, points[:, 3], -np.inf)
    for name in ("results", "info"):
        (tmp_path / name).mkdir()
    (tmp_path / "info/results.json").write_text(json.dumps(info))
    with h5py.File(tmp_path / "results/points.hdf5", "w") as file:
        file["points"] = np.c_[birth, points[:, 2], 0 * points[:, 2], points[:, :2] / 20 + 0.5, points[:, :2]]
    run = bt.read(tmp_path)
    assert np.array_equal(run.theta, points[:, :2])
    assert_within(run.at().log_z, box_log_z(2), 0.2)


@pytest.mark.parametrize("sets", [1, 2, 7])
def test_dynesty_results_that_do_not_record_their_first_volume(sets):
    points = np.concatenate(outputs.nested())
    live = np.minimum(outputs.LIVE, np.arange(len(points), 0, -1))
    log_volume = np.cumsum(np.log(live / (live + 1))) - np.log(sets)
    fields = {"samples": points[:, :2], "logl": points[:, 2], "logvol": log_volume, "ncall": [1]}
    recorded = bt.read(SimpleNamespace(**fields, logvol_init=-np.log(sets))).at().log_z
    assert str(bt.read(SimpleNamespace(**fields)).at().log_z) == str(recorded)
    assert_within(recorded, box_log_z(2) - np.log(sets), 0.2)


def test_a_nested_posterior_with_extra_points_is_not_a_chain(tmp_path):
    dead = outputs.nested()[0]
    table = np.c_[np.exp(dead[:, 2] - np.arange(len(dead)) / outputs.LIVE), -2 * dead[:, 2], dead[:, :2]]
    order = np.argsort(np.arange(len(dead)) + np.random.default_rng(0).exponential(outputs.LIVE, len(dead)))
    np.savetxt(tmp_path / "run.txt", table[order])
    with pytest.raises(ValueError, match="nested sampler's posterior"):
        bt.read(tmp_path / "run")


@pytest.mark.parametrize("settings", [b"sampler=mcmc\ntemperature=2\n", b'sampler = "mcmc"\rtemperature = "2"\r'])
def test_a_heated_getdist_chain(tmp_path, settings):
    np.savetxt(tmp_path / "g.txt", np.c_[ONES, -LOG_P, np.sqrt(2) * DRAWS])
    (tmp_path / "g.properties.ini").write_bytes(settings)
    assert_within(bt.read(tmp_path / "g").at().covariance, np.eye(2), 0.06)


@pytest.mark.parametrize(
    ("table", "header"),
    [
        (np.c_[70 + DRAWS, DRAWS[::-1, 0]], ""),
        (np.c_[ONES, DRAWS], ""),
        (np.c_[np.arange(len(DRAWS)), -LOG_P, DRAWS], ""),
        (np.c_[ONES, DRAWS], "weight a b"),
        (np.c_[ONES, LOG_P, DRAWS], "weight logl a b"),
    ],
)
def test_plain_samples_are_not_taken_for_a_chain(tmp_path, table, header):
    np.savetxt(tmp_path / "samples.txt", table, header=header)
    with pytest.raises(ValueError, match=r"3 parameters and no ln L|4 parameters|not a GetDist chain"):
        bt.read(tmp_path / "samples.txt")


def test_montepython_scales_and_roles(tmp_path):
    np.savetxt(
        tmp_path / "2020_9__1.txt", np.c_[ONES, -LOG_P, 2.2 + DRAWS, DRAWS.sum(1)], "%d  %.6g\t%.6e\t%.6e\t%.6e\t"
    )
    (tmp_path / "2020_9_.paramnames").write_text("b \t 10^{-2}b\n100t \t t\nm \t m\n")
    entries = {"m": "0, 1, 'derived'", "b": "0.1, 0.01, 'cosmo'", "fixed": "0, 1, 'cosmo'", "100*t": "1, 1, 'nuisance'"}
    log = "".join(f"data.parameters['{name}'] = [1, None, None, {rest}]\n" for name, rest in entries.items())
    (tmp_path / "log.param").write_text(log)
    run = bt.read(tmp_path)
    assert (run.names, list(run.derived), run.parameters[0].label) == (("b", "100t"), ["m"], "$b$")
    assert_within(run.at().mean, np.array([0.022, 2.2]), 0.05)


def test_walkers_are_found_in_any_shape_and_in_an_hdf5_file(tmp_path):
    chain, log_p = walkers()
    with h5py.File(tmp_path / "backend.h5", "w") as file:
        file["mcmc/chain"], file["mcmc/log_prob"] = np.r_[chain, 0 * chain], np.r_[log_p, 0 * log_p]
        file["mcmc"].attrs.update(iteration=len(chain), nwalkers=12)
    expected = bt.read((chain, log_p)).diagnostics
    for source in ((chain.reshape(-1, 2), log_p.ravel()), (chain.swapaxes(0, 1), log_p.T), tmp_path):
        assert bt.read(source).diagnostics == expected
    assert bt.read((DRAWS.reshape(4, -1, 2), LOG_P.reshape(4, -1))).diagnostics["chains"] == 4


def test_another_programs_hdf5_file_is_not_called_damaged(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["posterior"] = DRAWS
    with pytest.raises(ValueError, match="another program's HDF5 file, which holds posterior"):
        bt.read(tmp_path / "other.h5")


def test_cosmosis_writes_its_walkers_in_turn(tmp_path):
    chain, log_p = (x.reshape(-1, *x.shape[2:]) for x in walkers())
    header = "p--a\tp--b\tP--SUM\tprior\tpost\nsampler={}\nn_varied=2"
    table = np.c_[chain, chain.sum(1), log_p / 2, log_p]
    np.savetxt(tmp_path / "out.txt", table, "%.7g", "\t", header=header.format("emcee"), comments="#")
    run = bt.read(tmp_path)
    assert (run.names, list(run.derived), run.diagnostics["chains"]) == (("p--a", "p--b"), ["P--SUM"], 12)
    assert_within(run.at().n_eff, 2, 0.25)
    assert_within(run.at().dimension, 0.5, 0.07)
    np.savetxt(tmp_path / "out.txt", table[:9], "%.7g", "\t", header=header.format("multinest"), comments="#")
    with pytest.raises(ValueError, match="not a Markov chain"):
        bt.read(tmp_path)


def test_cmdstan_chains_without_their_warm_up(tmp_path):
    header = (
        "# method = sample (Default)\nlp__,accept_stat__,a,b\n" + "-50,0,1e3,1e3\n" * 2000 + "# Adaptation terminated"
    )
    for k, rows in enumerate(np.split(np.c_[LOG_P, ONES, DRAWS], 2), 1):
        np.savetxt(tmp_path / f"m_{k}.csv", rows, "%.6g", ",", header=header, footer="# Elapsed Time: 1", comments="")
    for source in (tmp_path, tmp_path / "m_2.csv"):
        run = bt.read(source)
        assert (run.names, run.diagnostics["chains"]) == (("a", "b"), 2)
        assert_within(run.at().n_eff, 2, 0.25)


@pytest.mark.parametrize("style", ["%.7E", "%15.8g", "%.8g"])
def test_a_last_line_that_is_cut_inside_its_last_number_is_left_out(tmp_path, style):
    path = tmp_path / "g.txt"
    np.savetxt(path, np.r_[np.c_[ONES, -LOG_P, DRAWS], [[1, 0.5, 1, 2e-5], [1, 0.5, 1, 1.2345678e-5]]], style)
    text = path.read_text().rstrip()
    path.write_text(text)
    assert bt.read(path).theta[-1, 1] == 1.2345678e-5
    for cut in (1, 4, 9):
        path.write_text(text[:-cut])
        assert bt.read(path).theta[-1, 1] == 2e-5


def test_stan_draws_start_a_model_with_vectors_and_bounds(tmp_path):
    x = np.random.default_rng(0).exponential(0.5, (1000, 2))
    log_p = (np.log(x) - 2 * x).sum(1)  # with the Jacobian of ln x
    np.savetxt(tmp_path / "fit.csv", np.c_[log_p, x], delimiter=",", header="lp__,x.1,x.2", comments="")
    model = bt.Model(lambda t: -t.sum(1), {"x": bt.Vector(stats.expon(), 2)}, vectorized=True)
    assert_within(bt.read(tmp_path / "fit.csv", model, lam=1).at().log_z, np.log(0.25), 0.02)
