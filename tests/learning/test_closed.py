import numpy as np
import pytest
from benchmarks._solvable import LATTICE, MODELS
from exact import assert_within, reference
from hypothesis import given
from hypothesis import strategies as st

import bayestherm as bt
from bayestherm import learning
from bayestherm.run.estimate import mean_of

EXACT = reference("learning")
ALL = MODELS | {"discrete_mean": (LATTICE, 0)}
TABLES = EXACT["closed_form"] | {"discrete_mean": EXACT["discrete_mean"]}


@pytest.mark.parametrize("name", TABLES)
def test_reference_values(name):
    model = ALL[name][0]
    methods = {
        "f": model.mean_log_z,
        "C_continuous": model.capacity,
        "C_finite_difference": lambda n: model.capacity(n, finite=True),
        "K_eff": model.effective_complexity,
        "ln_c": model.gpi_log_constant,
        "ln_w": lambda n: model.gpi_log_prior(3, n),
    }
    for entry in TABLES[name]["values"]:
        for key in (key for key in methods if entry.get(key) is not None):
            found = methods[key](entry["N"])
            assert found.value == pytest.approx(entry[key], abs=1e-10) and found.error == 0, (key, entry["N"])


@pytest.mark.parametrize("name", ALL)
def test_log_z_averages_to_its_mean(name):
    (model, truth), rng = ALL[name], np.random.default_rng(0)
    family = model.family()
    theta = np.full(family.prior.dim, 0.4) if truth is None else np.atleast_1d(truth)
    data = family.draw(theta, 20_000 * 6, rng)
    assert_within(
        mean_of(model.log_z(data.reshape(-1, 6, *data.shape[1:])).value), model.mean_log_z(6, theta).value, 0.03
    )


@pytest.mark.parametrize("name", ["normal_mean_conjugate_D3_N0_1", "normal_variance", "gamma_alpha_3", "discrete_mean"])
def test_log_z_is_the_evidence_of_the_family(name):
    model, family = ALL[name][0], ALL[name][0].family()
    x = family.draw(np.full(family.prior.dim, 2.0), 40, np.random.default_rng(0))
    assert_within(bt.sample(family.model(x), seed=1, T=1, lam=1).at().log_z, model.log_z(x).value, 0.02)


@given(st.sampled_from(sorted(ALL)), st.integers(3, 400))
def test_finite_differences_are_those_of_the_mean(name, n):
    model = ALL[name][0]
    before, now, after = model.mean_log_z([n - 1, n, n + 1]).value
    assert model.loss(n, finite=True).value == pytest.approx(before - now, abs=1e-10)
    assert model.entropy(n, finite=True).value == pytest.approx(n * before - (n - 1) * now, abs=1e-8)
    assert model.capacity(n, finite=True).value == pytest.approx(n**2 * (before - 2 * now + after), abs=1e-5)


def test_limits_keep_their_digits():
    for model, count in ((learning.NormalMeanVariance(3), 4), (learning.Exponential(), 1), (learning.Uniform(), 2)):
        assert model.effective_complexity(10**6).value == pytest.approx(count, abs=1e-5)
        assert model.capacity(10**6, finite=True).value == pytest.approx(count / 2, abs=1e-5)
    peak = EXACT["discrete_mean"]["peak"]
    assert learning.DiscreteMean().capacity(peak["N_over_sigma2"]).value == pytest.approx(
        peak["C_continuous"], abs=1e-6
    )
    assert LATTICE.gpi_log_prior(0, 10**6).value == pytest.approx(0, abs=1e-12)


def test_impossible_data_and_too_few_get_no_weight():
    assert learning.Uniform().log_z([1, -1]).value == learning.Gamma(2).log_z([1, -1]).value == -np.inf
    assert learning.NormalMeanVariance().gpi_log_z([1.0]).value == -np.inf
    assert learning.NormalMeanVariance().effective_complexity(1).value == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: learning.NormalMeanVariance().capacity(2, finite=True), "N ≥ 3"),
        (lambda: learning.NormalMean(sigma=0), "sigma must be a positive"),
        (lambda: learning.NormalMean(dim=2).log_z([1.0, 2.0]), "shape"),
        (lambda: learning.Exponential().log_z([1.0, np.nan]), "finite"),
        (lambda: learning.ConjugateMean().gpi_log_z([1.0]), "NormalMean"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
