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
    "circular": stats.vonmises(2),
    "cut": stats.truncate(stats.Normal(), 0, 3),
    "histogram": stats.rv_histogram(([1, 3, 2], [0, 1, 2, 4]), density=True),
    "new": stats.Normal(mu=1, sigma=2),
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_each_map_carries_the_whole_prior(name):
    z, step = np.linspace(-8, 8, 40_001, retstep=True)
    prior = Prior({"x": CONTINUOUS[name]}, {})
    theta, log_prior, log_jacobian = prior.forward(z[:, None])
    assert np.exp(log_prior + log_jacobian).sum() * step == pytest.approx(1, abs=2e-4)
    assert np.abs(prior.inverse(theta)[:, 0] - z)[np.abs(z) < 5].max() < 1e-4
    assert CONTINUOUS[name].cdf(theta[::400, 0]) == pytest.approx(special.ndtr(z[::400]), abs=1e-5)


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


def test_the_table_tells_a_slow_decay_from_none():
    T = np.array([1.9, 1.99])
    exact = special.betaln(0.5, 1 / T - 0.5) - np.log(np.pi) / T
    assert Prior({"x": stats.cauchy()}, {}).table.log_z(T, np.zeros((2, 1))) == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize(
    "prior",
    [stats.gamma(0.001, scale=1e3), stats.invgamma(0.001), stats.beta(0.02, 0.01, -1, 2), stats.t(0.01)],
    ids=["gamma", "invgamma", "beta", "t"],
)
def test_mass_beyond_floating_point_is_kept(prior):
    z, step = np.linspace(-8, 8, 20_001, retstep=True)
    built = Prior({"x": prior}, {})
    theta, log_prior, log_jacobian = built.forward(z[:, None])
    assert np.exp(log_prior + log_jacobian).sum() * step == pytest.approx(1, abs=1e-5)
    assert np.all((theta > prior.support()[0]) & (theta < prior.support()[1]))
    assert not built.truncated(z[:, None]).any()


LISTED = stats.rv_discrete(values=([0.5, 2.25, 7], [0.5, 1e-20, 0.5]))


@pytest.mark.parametrize(
    ("prior", "values"),
    [
        (stats.poisson(3, loc=2), [2, 5, 40, 300]),
        (stats.zipf(1.2), [1, 2, 1000, 10**7]),
        (stats.bernoulli(1e-15), [0, 1]),
        (stats.randint(-(10**9), 10**9), [-(10**9), 12345, 10**9 - 1]),
        (stats.poisson(1e7), [10**7 - 40_000, 10**7]),
        (LISTED, [0.5, 2.25, 7]),
    ],
)
def test_every_value_of_a_count_has_a_slice_of_unit_volume(prior, values):
    built = Prior({"k": prior}, {})
    for value in values:
        middle = built.inverse(np.array([[value]], dtype=float))
        theta, log_prior, log_jacobian = built.forward(middle)
        assert (theta[0, 0], log_prior[0]) == (value, pytest.approx(prior.logpmf(value)))
        z, step = np.linspace(-1, 1, 40_001, retstep=True)
        span = min(20 * np.exp(-log_jacobian[0]), 10)
        theta, log_prior, log_jacobian = built.forward(middle + span * z[:, None])
        own = (theta[:, 0] == value) & (log_prior > -np.inf)
        assert np.exp(log_jacobian[own]).sum() * span * step == pytest.approx(1, abs=3e-3)


def test_like_priors_are_one_operation_and_have_one_map():
    priors = {f"{kind}{i}": prior for i in range(30) for kind, prior in [("n", stats.norm(i)), ("g", stats.gamma(2))]}
    prior = Prior(priors, {})
    theta, log_prior, _ = prior.forward(np.repeat([[0.3], [-2.0]], 60, 1))
    assert len(prior._groups) == 2 and not np.ptp(theta[:, 1::2], axis=1).any()
    assert log_prior == pytest.approx(sum(own.logpdf(x) for own, x in zip(priors.values(), theta.T, strict=True)))


def test_draws_are_exact_where_the_map_is_not():
    humps = stats.Mixture([stats.Normal(), stats.Normal(mu=50, sigma=0.1)], weights=[0.99, 0.01])
    x = Prior({"x": humps}, {}).draw(20_000, np.random.default_rng(0))[:, 0]
    assert stats.kstest(x, humps.cdf).pvalue > 1e-3


def constant(value):
    return lambda x: np.full(len(x), np.log(value))


def fold(u):
    return np.where(u.sum(1, keepdims=True) > 1, 1 - u, u)


@pytest.mark.parametrize(
    ("transform", "size", "right", "wrong"),
    [(lambda u: 2 * u, 2, 1 / 4, 1), (np.sort, 6, 720, 1), (fold, 2, 2, 1), (lambda u: np.abs(2 * u - 1), 2, 1, 1 / 4)],
)
def test_a_joint_prior_must_match_its_density(transform, size, right, wrong):
    names = tuple("abcdef"[:size])
    prior = Prior({names: bt.Joint(transform, constant(right))}, {})
    theta = prior.draw(50, np.random.default_rng(0))
    assert prior.forward(prior.inverse(theta))[0] == pytest.approx(theta, abs=1e-6)
    for density in (wrong, 2 * right):
        with pytest.raises(ValueError, match="normalised"):
            Prior({names: bt.Joint(transform, constant(density))}, {})


def test_a_joint_hierarchy_is_inverted():
    def transform(u):
        mu, tau = 5 * special.ndtri(u[:, :1]), stats.halfcauchy.ppf(u[:, 1:2])
        return np.c_[mu, tau, mu + tau * special.ndtri(u[:, 2:])]

    def log_density(t):
        top = stats.norm.logpdf(t[:, 0], 0, 5) + stats.halfcauchy.logpdf(t[:, 1])
        return top + stats.norm.logpdf(t[:, 2:], t[:, :1], t[:, 1:2]).sum(1)

    prior = Prior({tuple("abcde"): bt.Joint(transform, log_density)}, {})
    z = np.random.default_rng(0).normal(0, 1.5, (300, 5))
    assert prior.inverse(prior.forward(z)[0]) == pytest.approx(z, abs=1e-4)


def test_the_prior_knows_its_uniform_axes():
    priors = {"a": stats.norm(), "b": stats.uniform(), "fixed": 1.0, "c": bt.Periodic(), "d": stats.expon()}
    assert Prior(priors, {}).uniform_axes.tolist() == [1, 2]
