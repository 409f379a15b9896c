"""Vectors, hierarchies, simplexes and constraints."""

from dataclasses import replace

import numpy as np
import pytest
from exact import assert_within
from scipy import special, stats

import bayestherm as bt
from bayestherm.inference.symmetry import Symmetry
from bayestherm.priors import Prior, newton

SHAPE = np.array([[2.0, 0.5, 0.1], [0.5, 1.0, -0.3], [0.1, -0.3, 1.5]])
LKJ_VOLUME = np.pi**2 / 2 * 3 / 8  # ∫ det R over the 3 × 3 correlation matrices
Y, SIGMA = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
SCHOOLS = -31.31135


def sample(log_l, priors, engine="adaptive", T=1, lam=1, **options):
    return bt.sample(bt.Model(log_l, priors, vectorized=True, **options), engine, seed=1, T=T, lam=lam)


def log_normal(x, mean, sd):
    return (-0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))).sum(-1)


# Each prior, and its log density written out.
DENSITIES = {
    "vector": (
        {"x": bt.Vector(stats.gamma([1, 2, 1], scale=[1, 2, 3]), 3)},
        lambda t: stats.gamma.logpdf(t, [1, 2, 1], scale=[1, 2, 3]).sum(1),
    ),
    "ordered": ({"x": bt.Ordered(stats.lognorm(1), 3)}, lambda t: np.log(6) + stats.lognorm.logpdf(t, 1).sum(1)),
    "dirichlet": ({"x": stats.dirichlet([0.7, 2, 1, 3])}, lambda t: stats.dirichlet.logpdf(t.T, [0.7, 2, 1, 3])),
    "student": ({"x": stats.multivariate_t([1, 2, 3], SHAPE, 3)}, stats.multivariate_t([1, 2, 3], SHAPE, 3).logpdf),
    "lkj": ({"x": bt.LKJ(3, 2)}, lambda t: np.log((1 - (t**2).sum(1) + 2 * t.prod(1)) / LKJ_VOLUME)),
    "density": ({"x": bt.Density(lambda x: 9 - 2 * (x - 1e4) ** 2, (0, np.inf))}, lambda t: log_normal(t, 1e4, 0.5)),
    "box": (
        {("x", "y"): bt.Density(lambda t: np.log(t.sum(1)), [(0, 1), (0, 2)])},
        lambda t: np.log(t.sum(1) / 3),
    ),
    "scale": (
        {"x": bt.Conditional(lambda s: stats.t(4, 1, s), size=2), "s": stats.expon()},
        lambda t: stats.t.logpdf(t[:, :2], 4, 1, t[:, 2:]).sum(1) - t[:, 2],
    ),
    "shape": (
        {"a": stats.uniform(1, 2), "b": 2.0, "x": bt.Conditional(lambda a, b: stats.beta(a, b), size=2)},
        lambda t: stats.beta.logpdf(t[:, 1:], t[:, :1], 2).sum(1) - np.log(2),
    ),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_density_jacobian_and_inverse(name):
    priors, log_density = DENSITIES[name]
    prior = Prior(priors, {})
    z = np.random.default_rng(0).normal(size=(20, prior.dim))
    theta, log_prior, log_jacobian = prior.forward(z)
    assert log_prior == pytest.approx(log_density(theta), abs=1e-5 + 4 * prior.log_error)
    assert prior.log_density(theta) == pytest.approx(log_prior, abs=1e-6)
    slopes = newton.jacobians(lambda z: prior.forward(z)[0], z)
    assert log_jacobian == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-5)
    assert prior.inverse(theta) == pytest.approx(z, abs=1e-6)


def test_correlation_matrices_have_the_marginals_of_lkj():
    prior = Prior({"R": bt.LKJ(5, 1.5)}, {})
    matrices = prior.layout.named(prior.draw(3000, np.random.default_rng(0)))["R"]
    assert np.linalg.eigvalsh(matrices).min() > 0
    for i, j in [(0, 1), (3, 1), (3, 4)]:
        assert stats.kstest(matrices[:, i, j], stats.beta(3, 3, -1, 2).cdf).pvalue > 1e-3


def log_beta(alpha):
    return special.gammaln(alpha).sum() - special.gammaln(alpha.sum())


@pytest.mark.parametrize(("alpha", "counts"), [(0.1, [9, 0, 4, 0]), (0.5, [12, 7, 5, 3]), (5, [0, 7, 5, 30])])
def test_dirichlet_multinomial(alpha, counts):
    alpha = np.full(4, alpha)
    run = sample(lambda w: np.log(w) @ counts, {"w": stats.dirichlet(alpha)}, T=(1, 2))
    for T in (1, 2):
        posterior = (alpha + counts - 1) / T + 1
        assert_within(run.at(T=T).log_z, log_beta(posterior) - log_beta(alpha) / T, 0.04)
        assert_within(run.at(T=T).entropy, stats.dirichlet(posterior).entropy(), 0.4 if alpha[0] < 0.5 else 0.06)
    assert run.names == ("w[0]", "w[1]", "w[2]")
    assert run.derived["w[3]"] == pytest.approx(1 - run.theta.sum(1))


def test_order_statistics():
    """Under L = exp(−2 max x), the gaps of ordered exponentials stay independent and exponential."""
    run = sample(lambda x: -2 * x[:, -1], {"x": bt.Ordered(stats.expon(), 4)}, T=(1, 3))
    for T in (1, 3):
        rates = (np.array([4, 3, 2, 1]) + 2) / T
        assert_within(run.at(T=T).log_z, np.log(24) / T - np.log(rates).sum(), 0.04)
        assert_within(run.at(T=T).entropy, (1 - np.log(rates)).sum(), 0.08)


@pytest.mark.parametrize("engine", ["adaptive", "dynesty", "emcee"])
def test_a_triangle_cut_from_a_square(engine):
    def log_l(p):
        assert np.all(p["x"] + p["y"] < 1)
        return 2 * np.log(p["x"]) + 3 * np.log(p["y"])

    square = dict.fromkeys("xy", stats.uniform())
    run = sample(log_l, square, engine, lam=(0.5, 1), named=True, constraint=lambda p: p["x"] + p["y"] < 1)
    for T in (1, 2):
        posterior = np.array([2, 3, 0]) / T + 1
        assert_within(run.at(T=T).log_z, np.log(2) / T + log_beta(posterior), 0.1)
        assert_within(run.at(T=T).entropy, stats.dirichlet(posterior).entropy(), 0.1)


def test_eight_schools_both_ways():
    top = {"mu": stats.norm(0, 5), "tau": stats.halfcauchy(0, 5)}
    centred = top | {"theta": bt.Conditional(lambda mu, tau: stats.norm(mu, tau), size=8)}
    first = sample(lambda p: log_normal(Y, p["theta"], SIGMA), centred, named=True).at()
    offsets = top | {"z": bt.Vector(stats.norm(), 8)}
    second = sample(lambda t: log_normal(Y, t[:, :1] + t[:, 1:2] * t[:, 2:], SIGMA), offsets).at()
    assert_within(first.log_z, SCHOOLS, 0.03)
    assert_within(second.log_z, SCHOOLS, 0.03)
    # θ = μ + τz stretches the volume by τ⁸.
    stretch = 8 * second.average(np.log(second.run.theta[:, 1]))
    assert_within(first.entropy - second.entropy - stretch, 0, 0.4)


def test_a_heated_hierarchy_is_right_or_nan():
    """The tail of τ falls as τ^(−10/T), into a funnel. The answers are by quadrature over τ."""
    priors = {
        "mu": stats.norm(0, 5),
        "tau": stats.halfcauchy(0, 5),
        "theta": bt.Conditional(lambda mu, tau: stats.norm(mu, tau), size=8),
    }
    run = bt.sample(bt.Model(lambda t: log_normal(Y, t[:, 2:], SIGMA), priors, vectorized=True), seed=1)
    for found, exact in [(run.at(T=6, quiet=True).log_z, 30.0095), (run.at(T=4, quiet=True).mean[1], 76.5)]:
        assert not abs(found.value - exact) > 4 * found.error


def test_a_posterior_as_the_next_prior():
    first = sample(lambda x: log_normal(x, 2, 1), {"x": stats.norm(0, 3)})
    second = sample(lambda x: log_normal(x, 6, 0.5), {"x": bt.Posterior(first)}).at()
    exact = stats.norm.logpdf(6, 1.8, np.sqrt(0.9 + 0.25))
    assert_within(second.log_z, exact, 0.03, first.at().log_z.error)
    assert_within(second.entropy, 0.5 * np.log(2 * np.pi * np.e / (1 / 0.9 + 4)), 0.05)


@pytest.mark.parametrize("vectorized", [False, True])
def test_functions_by_name(vectorized):
    priors = {"a": 2.0, "v": bt.Vector(stats.norm(), 2), "w": stats.dirichlet([1, 1]), "R": bt.LKJ(2)}

    def log_l(p):
        return p["a"] + 10 * p["v"][..., 1] + 100 * p["w"][..., 1] + 1000 * p["R"][..., 1, 0]

    model = bt.Model(log_l, priors, vectorized, named=True, labels={"v": "V"})
    assert model.names == ("a", "v[0]", "v[1]", "w[0]", "w[1]", "R[0,1]")
    assert [parameter.label for parameter in model.prior.parameters] == ["V[0]", "V[1]", "w[0]", "R[0,1]"]
    assert model.log_l(np.array([[0, 3, 0.25, 0.5]])) == pytest.approx([607])


def test_the_fisher_matrix_of_a_simplex_is_that_of_its_free_shares():
    model = bt.Model(np.sum, {"w": stats.dirichlet([1, 1, 1])}, fisher=lambda w: np.diag(1 / w))
    assert model.log_covolume(np.array([[0.2, 0.3]])) == pytest.approx([-0.5 * np.log(0.2 * 0.3 * 0.5)])


def test_a_long_vector_is_one_factor_with_a_small_table():
    prior = Prior({"s": bt.Vector(stats.expon(scale=2), 2000), "z": bt.Vector(stats.norm(), 2000)}, {})
    assert len(prior.factors) == 2 and prior.table.nodes.size + prior.table.root.size < 50_000
    exact = 2000 * (np.log(6) - np.log(2) / 3 + np.log(6 * np.pi) / 2 - np.log(2 * np.pi) / 6)
    assert prior.table.log_z(np.array([3.0]), np.zeros((1, 4000))) == pytest.approx([exact], abs=1e-3)


X, V = {"x": stats.norm()}, {"v": bt.Vector(stats.norm(), 3)}


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"v": bt.Vector(stats.norm([0, 1]), 3)}, r"'v'.*shape \(2,\).*size of 3"),
        ({"v": stats.norm([0, 1])}, r"bt.Vector\(distribution, 2\)"),
        ({("a", "b"): stats.dirichlet([1, 1, 1])}, "3 dimensions"),
        (X | {"v": bt.Conditional(lambda x: stats.norm(x + np.zeros(4)), size=3)}, "'v'.*size="),
        (X | {"v": bt.Conditional(lambda x: stats.norm(0, x))}, "'v'.*invalid arguments at x = -"),
        (X | {"v": bt.Conditional(lambda y: stats.norm(y))}, "'v'.*'y'"),
        (X | {"v": bt.Conditional(lambda x: x)}, "must return a distribution"),
        ({"a": bt.Conditional(lambda b: stats.norm(b)), "b": bt.Conditional(lambda a: stats.norm(a))}, "cycle: 'a'"),
        (V | {"x": bt.Conditional(lambda v: stats.norm(v[0]), 3)}, "'x'.*depends on the other points"),
        (V | {"x": bt.Conditional(lambda v: stats.norm(v - v.mean()), 3)}, "'x'.*depends on the other points"),
        (X | {"v": bt.Conditional(lambda x: stats.norm(1 if x > 0 else 0))}, "'v'.*raised.*many points at once"),
        ({"v": stats.wishart(3, np.eye(2))}, "wishart is not supported"),
        ({"v": bt.Ordered(stats.norm([0, 1]), 2)}, "one distribution for all"),
        ({"v": bt.Ordered(stats.poisson(3), 2)}, "continuous"),
        ({"v": bt.Vector(stats.norm(), 2), "v[1]": 1.0}, "distinct"),
        ({"v": bt.Density(lambda x: -np.log(x), (1, np.inf))}, "no finite integral"),
    ],
)
def test_a_mistake_in_a_prior_is_named(priors, message):
    with pytest.raises(ValueError, match=message):
        bt.Model(np.sum, priors)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (lambda t: t[:, 0] > 5, "holds at only"),
        (lambda t: t[:, 0], "True or False"),
        (lambda t: t[:, 1] > 0, "raised IndexError"),
    ],
)
def test_a_mistake_in_a_constraint_is_named(constraint, message):
    with pytest.raises(ValueError, match=message):
        bt.Model(np.sum, X, vectorized=True, constraint=constraint)


def test_a_conditional_prior_may_use_scipy_in_any_way():
    family, module = stats.gamma, stats

    def function(x, shape=2.0):
        scale = stats.norm(0, 2).cdf(x) + module.norm.sf(x) + stats.expon(scale=2).mean() + stats.poisson(1).pmf(0)
        x += 1  # which must not reach the parameter itself
        return family(shape, scale=scale)

    prior = Prior(X | {"y": bt.Conditional(function)}, {})
    theta, log_prior, _ = prior.forward(np.random.default_rng(0).normal(size=(5, 2)))
    x, y = theta.T
    assert log_prior == pytest.approx(stats.norm.logpdf(x) + function(x.copy()).logpdf(y))


def test_large_batches_map_as_small_ones_do():
    prior = Prior({"x": bt.Vector(stats.laplace(1, 2), 100)}, {})
    z = 3 * np.random.default_rng(0).normal(size=(200, 100))
    for together, apart in zip(prior.forward(z), zip(*map(prior.forward, np.split(z, 50)), strict=True), strict=True):
        assert together == pytest.approx(np.concatenate(apart), rel=1e-12)


def test_the_error_of_a_constraints_share_enters_the_evidence(tmp_path):
    """The share is 0.5%, of which the draws give only two or three digits."""
    priors = {"x": bt.Vector(stats.norm(), 3)}
    model = bt.Model(lambda x: 0.0, priors, constraint=lambda x: x.sum() > 2.6 * np.sqrt(3))
    assert model.prior.log_error > 0.003
    bt.sample(model, seed=1, lam=1, precision=0.05).save(tmp_path / "run.h5")
    state = bt.load(tmp_path / "run.h5").at()
    assert min(state.log_z.error, state.kl.error) >= model.prior.log_error
    assert_within(state.log_z, 0, 0.1)
    assert_within(state.kl, 0, 0.1)
    assert (state.log_z + state.kl).error < 1e-9
    assert state.log_z.error > replace(state.run, prior_error=0).at().log_z.error


@pytest.mark.parametrize("points", [1.0, 5.05, 10.05, 20.95, 511.9])
def test_a_share_on_which_all_the_nets_agree_still_has_an_error(points):
    share = points / 512
    prior = bt.Model(np.sum, {"x": stats.uniform()}, True, constraint=lambda t: t[:, 0] < share).prior
    assert abs(prior.log_share - np.log(share)) <= 4 * prior.log_error <= 0.002


def test_a_source_by_the_name_of_a_vector():
    run = sample(lambda t: np.zeros(len(t)), V)
    J = np.array([[0.1, 0.2, -0.3], [0, 0, 0.2]])
    assert np.array_equal(run.at(J={"v": J}).J, J)
    assert_within(run.at(J={"v": 0.2}).log_z, 3 * 0.2**2 / 2, 0.03)


def test_shares_stay_positive_when_components_trade_places():
    """Sparse shares round the last one to 0."""
    alpha = np.full(3, 0.1)
    symmetry = Symmetry(np.array([[0, 1, 2]]), np.arange(2))
    theta = Prior({"w": stats.dirichlet(alpha)}, {}).draw(5000, np.random.default_rng(0))
    assert symmetry.shuffled(theta, np.random.default_rng(0)).min() > 0
