import dynesty
import emcee
import numpy as np
import pytest
from exact import assert_within, box, box_log_z, unit_gaussian
from scipy import stats

import bayestherm as bt


def from_cube(u):
    return 20 * u - 10


def nested(log_l=unit_gaussian, **options):
    sampler = dynesty.NestedSampler(log_l, from_cube, 2, 150, "single", enlarge=1.25, rstate=np.random.default_rng(0))
    sampler.run_nested(print_progress=False, **options)
    return sampler


def test_dynesty_sampler_and_results():
    sampler = nested()
    log_z = bt.read(sampler.results).at().log_z
    assert_within(log_z, box_log_z(2), 0.2)
    assert log_z.value == pytest.approx(sampler.results.logz[-1], abs=0.03)
    assert_within(bt.read(sampler, box(2)).at().entropy, np.log(2 * np.pi * np.e), 0.2)


@pytest.mark.parametrize("edge", [0.0, 8.0])
def test_dynesty_where_much_of_the_prior_is_forbidden(edge):
    run = bt.read(nested(lambda x: unit_gaussian(x - [edge, 0]) if x[0] > edge else -np.inf))
    share = stats.norm.cdf(10 - edge) - 0.5
    assert_within(run.at().log_z, box_log_z(2) + np.log(share), 0.35)


def test_a_dynamic_dynesty_run():
    rng = np.random.default_rng(0)
    sampler = dynesty.DynamicNestedSampler(unit_gaussian, from_cube, 2, bound="single", enlarge=1.25, rstate=rng)
    sampler.run_nested(nlive_init=80, nlive_batch=150, maxbatch=1, print_progress=False)
    log_z = bt.read(sampler).at().log_z
    assert_within(log_z, box_log_z(2), 0.25)
    assert log_z.value == pytest.approx(sampler.results.logz[-1], abs=0.04)


@pytest.mark.filterwarnings("ignore::UserWarning:dynesty")
@pytest.mark.parametrize("add_live", [True, False])
def test_dynesty_stopped_early(add_live):
    sampler = nested(maxiter=400, add_live=add_live)
    with pytest.warns(bt.ReliabilityWarning, match="unfinished"):
        assert bt.read(sampler).fault


def test_nautilus_before_and_after_it_has_explored():
    nautilus = pytest.importorskip("nautilus")
    prior = nautilus.Prior()
    for name, given in {"x1": (-10, 10), "c": 1.0, "x0": (-10, 10)}.items():
        prior.add_parameter(name, given)
    sampler = nautilus.Sampler(
        prior, lambda p: -(p["x0"] ** 2 + p["x1"] ** 2) / 2, n_live=300, n_networks=0, vectorized=True, seed=0
    )
    sampler.run(n_like_max=500)
    with pytest.warns(bt.ReliabilityWarning, match="unfinished"):
        assert bt.read(sampler).names == ("x1", "x0")
    sampler.run(n_eff=3000, discard_exploration=True)
    state = bt.read(sampler, box(2)).at()
    assert state.log_z.value == pytest.approx(sampler.log_z)
    assert_within(state.log_z, box_log_z(2), 0.04)
    assert_within(state.entropy, np.log(2 * np.pi * np.e), 0.05)


def test_names_come_from_a_prior_of_dicts_and_from_emcee():
    nautilus = pytest.importorskip("nautilus")
    explorer = nautilus.Sampler(lambda u: {"a": u[0], "b": u[1]}, lambda p: p["a"], 2, pass_dict=True, seed=0)
    explorer.run(n_like_max=100)
    walkers = emcee.EnsembleSampler(8, 3, lambda p: -(p["a"] ** 2), parameter_names={"v": [0, 2], "a": 1})
    walkers.run_mcmc(np.random.default_rng(0).normal(size=(8, 3)), 2)
    with pytest.warns(bt.ReliabilityWarning, match="no result"):
        assert [bt.read(x).names for x in (explorer, walkers)] == [("a", "b"), ("v[0]", "a", "v[1]")]


def test_emcee_sampler_backend_and_arrays():
    sampler = emcee.EnsembleSampler(32, 2, unit_gaussian, vectorize=True)
    start = 5 + 1e-3 * np.random.default_rng(0).normal(size=(32, 2))
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(0).get_state()), 1000)
    n_eff = bt.read(sampler).at().n_eff
    assert_within(n_eff, 2, 0.2)
    for source in (sampler.backend, (sampler.get_chain(), sampler.get_log_prob())):
        assert bt.read(source).at().n_eff.value == n_eff.value
    assert bt.read(sampler, names=["a", "b"]).names == ("a", "b")
    assert_within(bt.read(sampler, box(2), lam=1).at().log_z, box_log_z(2), 0.02)


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (np.zeros((10, 2)), TypeError, r"\(chain, log_prob\)"),
        ((np.zeros((10, 4, 2)), np.zeros((4, 10))), ValueError, "shape"),
        ((np.zeros((3, 1)), [0, np.nan, 0]), ValueError, "Row 2 .* NaN"),
        (emcee.EnsembleSampler(8, 2, unit_gaussian), ValueError, "not been run"),
    ],
)
def test_what_is_no_run(source, error, message):
    with pytest.raises(error, match=message):
        bt.read(source)


def test_one_settled_chain_of_many_parameters_is_not_said_to_drift():
    for seed in range(12):
        x = np.random.default_rng(seed).normal(size=(1000, 1, 200))
        assert bt.read((x, -(x**2).sum(2) / 2)).fault is None
