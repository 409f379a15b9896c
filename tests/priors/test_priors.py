import numpy as np
import pytest
from scipy import integrate, special, stats

import bayestherm as bt
from bayestherm.priors import Prior

CONTINUOUS = {
    "uniform": stats.uniform(2, 3),
    "normal": stats.norm(1, 2),
    "cauchy": stats.cauchy(1, 2),
    "exponential": stats.expon(scale=3),
    "gamma": stats.gamma(0.7),
    "beta": stats.beta(2, 5),
    "lognormal": stats.lognorm(1.5),
    "loguniform": stats.loguniform(1e-30, 1),
    "truncated": stats.truncnorm(-1, 30),
    "triangular": stats.triang(0.3),
    "skew": stats.skewnorm(4),
    "student": stats.t(3),
    "left": stats.weibull_max(2),
    "histogram": stats.rv_histogram(([1, 3, 2], [0, 1, 2, 4]), density=True),
    "new": stats.Normal(mu=1, sigma=2),
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_each_map_carries_the_whole_prior(name):
    z, step = np.linspace(-8, 8, 40_001, retstep=True)
    theta, log_prior, log_jacobian = Prior({"x": CONTINUOUS[name]}, {}).forward(z[:, None])
    assert np.exp(log_prior + log_jacobian).sum() * step == pytest.approx(1, abs=2e-4)
    assert CONTINUOUS[name].cdf(theta[:, 0]) == pytest.approx(special.ndtr(z), abs=5e-3)


def test_a_map_goes_on_where_quantiles_underflow():
    theta, log_prior, _ = Prior({"x": stats.expon()}, {}).forward(np.array([[60.0], [100.0]]))
    assert 1500 < theta[0, 0] < theta[1, 0]
    assert log_prior == pytest.approx(-theta[:, 0])


@pytest.mark.parametrize("name", ["uniform", "normal", "exponential", "beta", "triangular"])
@pytest.mark.parametrize(("T", "J"), [(0.3, 0.0), (10.0, 0.0), (2.0, 0.2)])
def test_the_table_gives_the_tempered_prior(name, T, J):
    prior = CONTINUOUS[name]
    exact = integrate.quad(lambda x: np.exp((prior.logpdf(x) + J * x) / T), *prior.support())[0]
    table = Prior({"x": prior}, {}).table
    assert table.log_z(np.array([T]), np.array([[J]]))[0] == pytest.approx(np.log(exact), abs=1e-4)


def test_the_table_knows_what_diverges():
    T, J = np.array([0.5, 1.5, 2.0, 10.0]), np.zeros((4, 1))
    assert np.isinf(Prior({"x": stats.cauchy()}, {}).table.log_z(T, J)).tolist() == [False, False, True, True]
    assert np.isinf(Prior({"x": stats.beta(0.5, 0.5)}, {}).table.log_z(T, J)).tolist() == [True, False, False, False]


def test_a_joint_prior_must_match_its_density():
    with pytest.raises(ValueError, match="normalised"):
        Prior({("a", "b"): bt.Joint(lambda u: 2 * u, lambda x: np.zeros(len(x)))}, {})


def test_the_prior_knows_its_uniform_axes():
    priors = {"a": stats.norm(), "b": stats.uniform(), "fixed": 1.0, "c": bt.Periodic(), "d": stats.expon()}
    assert Prior(priors, {}).uniform_axes.tolist() == [1, 2]
