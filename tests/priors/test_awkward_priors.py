"""Runs under priors with far tails, gaps and poles, against exact answers."""

import numpy as np
import pytest
from benchmarks.priors import draw, judge
from benchmarks.real_problems import flat_dirichlet
from exact import assert_within
from hypothesis import given, settings, strategies
from scipy import integrate, special, stats

import bayestherm as bt

# The search for modes clips this quotient afterwards.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in divide::bayestherm.inference.starting_points")


def sample(log_l, priors, **ranges):
    return bt.sample(bt.Model(log_l, priors, vectorized=True), seed=1, **(ranges or {"lam": 1}))


@settings(max_examples=7, deadline=None, derandomize=True, database=None)
@given(strategies.integers(0, 10**6))
def test_a_prior_drawn_at_random_gives_the_right_answer_or_nan(seed):
    case = draw(seed)
    found, exact, wrong = judge(case, seed)
    assert not wrong.any(), f"{case.name}: {found} is not {exact}"


@pytest.mark.filterwarnings("ignore::bayestherm.errors.ReliabilityWarning")
def test_a_peak_beyond_the_digits_of_the_cube_is_not_overlooked():
    def peak(x):
        return -5.5 * np.log1p(((x - 9) / 0.02) ** 2 / 10)

    prior = bt.Joint(special.ndtri, lambda t: stats.norm.logpdf(t).sum(1))
    log_z = sample(lambda t: peak(t[:, 0]), {("a", "b"): prior}).at().log_z
    scaled = integrate.quad(lambda x: np.exp(peak(x) - x * x / 2 + 45), -10, 15, points=[0, 8, 8.9, 9, 9.1])[0]
    if not np.isnan(log_z.value):
        assert_within(log_z, np.log(scaled / np.sqrt(2 * np.pi)) - 45, 0.05)


@pytest.mark.parametrize(
    ("prior", "log_l"),
    [
        (stats.poisson(3), lambda k: np.logaddexp(-0.5 * ((k - 30) / 0.5) ** 2, -55)),
        (stats.poisson(3), lambda k: -0.5 * (k - 22) ** 2),
        (stats.zipf(2.5), lambda k: -np.log(np.maximum(k, 1))),
    ],
)
def test_the_tail_of_a_count(prior, log_l):
    k = np.arange(5000.0)
    exact = special.logsumexp(log_l(k) + prior.logpmf(k))
    assert_within(sample(lambda t: log_l(t[:, 0]), {"k": prior}).at().log_z, exact, 0.05)


def test_a_light_hump_when_hot():
    prior = stats.Mixture([stats.Normal(mu=0, sigma=1), stats.Normal(mu=50, sigma=0.1)], weights=[0.999, 0.001])
    x = np.linspace(-60, 100, 16_001)
    log_l, log_prior = -0.5 * ((x - 40) / 10) ** 2, prior.logpdf(x)
    hot = (log_l + log_prior) / 10
    exact = special.softmax(hot) @ log_l / 10 - special.logsumexp(hot) + special.logsumexp(log_prior / 10)
    run = sample(lambda t: -0.5 * ((t[:, 0] - 40) / 10) ** 2, {"x": prior}, T=(1, 10), precision=0.005)
    assert_within(run.at(T=10).kl, exact, 0.015)


def test_a_light_bin_between_gaps():
    prior = stats.rv_histogram(([1, 0, 1e-4, 0, 1], [0, 1, 50, 51, 99, 100.0]), density=False)()
    masses = np.diff(stats.norm(50, 10).cdf([0, 1, 50, 51, 99, 100]))
    exact = np.log(10 * np.sqrt(2 * np.pi) * masses @ [1, 0, 1e-4, 0, 1] / 2.0001)
    assert_within(sample(lambda t: -0.5 * ((t[:, 0] - 50) / 10) ** 2, {"x": prior}).at().log_z, exact, 0.05)


def test_a_low_shoulder_beside_a_gap_when_hot():
    density, edges = np.array([1, 0, 1e-5, 1, 0, 1]), np.array([0, 0.2, 1, 9, 9.2, 10, 10.2])
    prior = stats.rv_histogram((density, edges), density=True)()
    exact = np.log(np.diff(edges) @ prior.pdf(edges[:-1] + 0.1) ** (1 / 3))
    assert_within(sample(lambda t: -1e-9 * t[:, 0], {"x": prior}, T=(1, 3)).at(T=3).log_z, exact, 0.04)


def test_a_peak_below_a_cliff_of_the_prior():
    prior = stats.rv_histogram(([1e-8, 1], [0, 1, 2]), density=True)()
    model = bt.Model(lambda t: -0.5 * ((t[:, 0] - 0.3) / 0.06) ** 2, {"x": prior}, vectorized=True)
    assert (model.prior.draw(2000, np.random.default_rng(0)) > 1).all()
    assert model.prior.forward(np.array([[-2.0]]))[0] < 1  # where any engine's first draws find it
    assert_within(bt.sample(model, seed=1, lam=1).at().log_z, np.log(1e-8 * 0.06 * np.sqrt(2 * np.pi)), 0.02)


def test_a_peak_on_a_wide_tail_beyond_a_narrow_hump():
    means, sds = np.array([0, 4.0]), np.array([1, 0.015])
    prior = stats.Mixture([stats.Normal(mu=m, sigma=s) for m, s in zip(means, sds, strict=True)])
    run = sample(lambda t: stats.norm.logpdf(t[:, 0], 6.5, 0.3), {"x": prior})
    assert run.model.prior.inverse(np.array([[6.0]])) < 3.5  # where the first draws reach
    assert_within(run.at().log_z, np.log(stats.norm.pdf(6.5, means, np.hypot(sds, 0.3)).mean()), 0.02)


@pytest.mark.parametrize("shape", [0.25, 0.02])
def test_a_pole_at_an_edge_other_than_zero(shape):
    state = sample(lambda p: 10 * np.log(p[:, 0]), {"p": stats.beta(shape, shape)}).at()
    assert_within(state.log_z, stats.betabinom.logpmf(10, 10, shape, shape), 0.03)
    assert_within(state.entropy, stats.beta(10 + shape, shape).entropy(), 0.05 / shape)


def test_a_vague_gamma():
    run = sample(lambda t: -t[:, 0], {"tau": stats.gamma(0.001, scale=1000)})
    assert_within(run.at().log_z, 0.001 * np.log(0.001 / 1.001), 0.02)


def test_a_likelihood_that_still_varies_beyond_floating_point():
    """Half of this prior lies below 10⁻³⁰⁰, where a small power of L goes on falling."""
    run = sample(lambda t: 12.5 * np.log(t[:, 0]) - 40 * t[:, 0], {"tau": stats.gamma(0.001, scale=1000)}, lam=(0, 1))
    shape, rate = 0.001 + 12.5, 0.001 + 40
    exact = 0.001 * np.log(0.001) - special.gammaln(0.001) + special.gammaln(shape) - shape * np.log(rate)
    assert_within(run.at().log_z, exact, 0.02)
    with pytest.warns(bt.ReliabilityWarning, match="limit of what was explored"):
        assert np.isnan(run.at(lam=1e-4).log_z.value)


def test_a_joint_density_that_is_infinite_where_a_share_rounds_to_zero():
    alpha, counts = np.full(4, 0.5), np.array([12, 7, 5, 3])

    def log_beta(a):
        return special.gammaln(a).sum() - special.gammaln(a.sum())

    def log_power(exponents, t):
        return special.xlogy(exponents, np.c_[t, np.maximum(1 - t.sum(1), 0)]).sum(1)

    def sticks(u):
        v = special.betaincinv(0.5, [1.5, 1.0, 0.5], u)
        return v * np.c_[np.ones(len(u)), np.cumprod(1 - v, 1)[:, :-1]]

    prior = bt.Joint(sticks, lambda t: log_power(alpha - 1, t) - log_beta(alpha))
    run = sample(lambda t: log_power(counts, t), {("a", "b", "c"): prior})
    assert_within(run.at().log_z, log_beta(alpha + counts) - log_beta(alpha), 0.03)
    assert np.isfinite(run.model.prior.forward(np.full((1, 3), 7.0))[1:]).all()


def test_a_truncation_in_the_new_style():
    P = stats.norm.cdf
    exact = np.log(np.exp(-0.25) / np.sqrt(2) * (P(2.5 * 2**0.5) - P(-0.5 * 2**0.5)) / (P(3) - 0.5))
    run = sample(lambda t: -0.5 * (t[:, 0] - 1) ** 2, {"a": stats.truncate(stats.Normal(), 0, 3)})
    assert_within(run.at().log_z, exact, 0.02)


def test_a_transform_that_sorts():
    prior = bt.Joint(np.sort, lambda t: np.full(len(t), np.log(24)))
    state = sample(lambda t: -0.5 * (((t - [0.2, 0.4, 0.6, 0.8]) / 0.02) ** 2).sum(1), {tuple("abcd"): prior}).at()
    assert_within(state.log_z, np.log(24) + 2 * np.log(2 * np.pi * 0.02**2), 0.03)
    assert_within(state.entropy, 2 * np.log(2 * np.pi * np.e * 0.02**2), 0.1)


def test_a_joint_prior_stays_within_its_bounds_beyond_the_cube():
    z = np.random.default_rng(0).normal(0, 10, (5000, 2))
    shares = bt.Model(np.sum, {("a", "b"): flat_dirichlet(3)}).prior.forward(z)[0]
    assert shares.min() >= 0 and shares.sum(1).max() <= 1 + 1e-15
