import numpy as np
import pytest
from exact import assert_within, reference
from scipy import stats

import bayestherm as bt
from bayestherm import learning

EXACT = reference("learning")


def without_fisher(family):
    return learning.Family(family.log_density, family.one.priors, family.simulate, vectorized=True)


def test_jeffreys_prior_and_resolution():
    family, theta = learning.NormalMeanVariance().family(), {"mu": [1e6, 0.0], "sigma": [2.0, 1e-7]}
    sigma = np.array(theta["sigma"])
    for source in (family, without_fisher(family)):
        assert_within(learning.log_jeffreys(source, theta, 50), np.log(2**0.5 * 50 / (2 * np.pi * sigma**2)), 0.02)
        assert_within(learning.resolution(source, theta, 50) / sigma[:, None], [50**-0.5, 0.1], 0.002)
    assert learning.resolution(family.model(np.zeros(50)), [0, 2]).value == pytest.approx([2 / 50**0.5, 0.2])


def test_an_unmeasured_parameter_has_no_resolution():
    found = learning.resolution(learning.exponential_mixture(), [0.5, 2, 2], 100).value
    assert np.isinf(found).all()


def test_the_uniform_has_no_fisher_matrix():
    with pytest.raises(ValueError, match="no Fisher matrix"):
        learning.log_jeffreys(learning.Uniform().family(), 1, 10)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (learning.Exponential(), {"rate": [0.5, 1, 2]}),
        (learning.Uniform(), {"L": [1]}),
        (learning.DiscreteMean(2), {"mu": [0]}),
        (learning.NormalMeanVariance(), {"mu": [0], "sigma": [1]}),
    ],
)
def test_the_recursion_finds_the_closed_forms(model, grid):
    prior = learning.gpi_prior(model.family(), 8, grid, seed=1)
    assert_within(prior.log_density, model.gpi_log_prior(grid, 8).value, 0.1)
    assert prior.residual.value < 0.05


def test_gpi_evidences():
    model, x = learning.Exponential(), np.random.default_rng(0).exponential(size=30)
    prior, exact = learning.gpi_prior(model.family(), 30, {"rate": [0.5, 2]}, seed=1), model.gpi_log_z(x).value
    assert_within(prior.log_z(x, seed=1), exact, 0.03)
    with pytest.raises(ValueError, match="for 30 data"):
        prior.log_z(x[:5])
    # The large-N form charges K in place of 𝒦, whatever the run's own prior.
    family = model.family()
    flat = learning.Family(
        family.log_density, {"rate": stats.uniform(0, 9)}, family.simulate, True, fisher=family.one.fisher
    )
    run = bt.sample(flat.model(x), seed=1, T=1, lam=1)
    assert_within(learning.gpi_log_z(run), exact + model.effective_complexity(30).value - 1, 0.02)


def test_a_recursion_that_diverges_keeps_its_best_iterate():
    coin = learning.Family(
        lambda p, x: np.where(x, np.log(p), np.log1p(-p)),
        {"p": stats.beta(0.5, 0.5)},
        lambda p, size, rng: rng.random(size) < p[0],
        vectorized=True,
    )
    prior = learning.gpi_prior(coin, 20, {"p": np.sin(np.linspace(0.05, 1.52, 11)) ** 2}, sets=256, steps=20, seed=1)
    history = prior.history.value
    assert 0 < prior.step < 6 and prior.residual.value < min(history[0], history[-1]) / 1.5
    assert prior.residual.value == np.abs(prior.entropy.value).max() and "residual" in str(prior)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"rate": [2, 1]}, "increases"),
        ({"k": [1]}, "Unknown"),
        ({"rate": [-1]}, "inside"),
        ({"rate": range(1, 999)}, "limit"),
    ],
)
def test_bad_grids(grid, message):
    with pytest.raises(ValueError, match=message):
        learning.gpi_prior(learning.Exponential().family(), 10, grid)


def test_the_five_candidates_on_one_data_set():
    one = EXACT["one_data_set"]
    assert learning.candidate_log_z(one["x"], "bounded").value == pytest.approx(one["ln_Z_revised_priors"], abs=1e-8)
    log_z = learning.candidate_log_z(one["x"], "gpi")
    assert log_z.value == pytest.approx(one["ln_Z_gpi"], abs=1e-8)
    found = learning.probabilities(dict(zip(learning.CANDIDATES, log_z, strict=True)))
    assert [p.value for p in found.values()] == pytest.approx(np.exp(log_z.value) / np.exp(log_z.value).sum())


def test_lindley_bartlett():
    for key, found in zip("ABC", learning.lindley_bartlett(sets=10_000, seed=1).values(), strict=True):
        table = EXACT["lindley_bartlett"][key]
        assert_within(found, np.array(table["mean_posterior"]), 0.004, np.array(table.get("standard_error", 0)))


def test_the_mixture_refuses_an_improper_prior():
    with pytest.raises(ValueError, match="Z = ∞"):
        learning.exponential_mixture(bt.Improper(bounds=(0, np.inf)))


def test_data_beyond_the_grid_have_no_gpi_evidence():
    exponential = learning.Exponential().family()
    family = learning.Family(exponential.log_density, {"rate": stats.uniform(0, 50)}, exponential.simulate, True)
    prior = learning.gpi_prior(family, 10, {"rate": [0.5, 2]}, sets=32, seed=1)
    with pytest.warns(bt.ReliabilityWarning, match="beyond the grid"):
        assert np.isnan(prior.log_z(np.full(10, 0.1), seed=1).value)
