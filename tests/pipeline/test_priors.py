"""Vectors, hierarchies and constraints in pipeline files."""

import numpy as np
import pytest
from exact import assert_within
from scipy import stats

import bayestherm as bt
from bayestherm.pipeline.reading import read
from bayestherm.priors import Prior

PLUGIN = """
import numpy as np
from scipy import stats
def log_l(theta): return -0.5 * np.sum(theta**2)
def by_name(p): return -0.5 * np.sum(p["x"] ** 2)
def last(p): return p["x"][-1]
def rising(p): return p["x"][0] < p["x"][1]
def effects(mu): return stats.norm(mu * np.arange(2))
def hump(x): return -(x**4)
def slope(t): return t.sum(1)
"""
MU = 'mu = { prior = "normal", mean = 1, sd = 2 }\n'
SHAPE = [[2, 1], [1, 2]]


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)

    def of(parameters, likelihood='name = "mine.py:log_l"', top=""):
        (tmp_path / "p.toml").write_text(f"{top}\n[likelihood]\n{likelihood}\n[parameters]\n{parameters}")
        return read(tmp_path / "p.toml").settings

    return of


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('prior = "uniform", low = 1, high = 3, Size = 3', bt.Vector(stats.uniform(1, 2), 3)),
        ('prior = "fixed", value = 2, size = 2', bt.Vector(2.0, 2)),
        ('prior = "scipy.stats.expon", scale = [1, 2], size = 2', bt.Vector(stats.expon(scale=[1, 2]), 2)),
        ('prior = "normal", mean = "0", sd = 2, size = 3, ordered = true', bt.Ordered(stats.norm(0, 2), 3)),
        ('prior = "normal", mean = "mu", sd = 3, size = 2', bt.Conditional(lambda mu: stats.norm(mu, 3), 2)),
        ('prior = "normal", mean = "mu", sd = 1, low = 0', bt.Conditional(lambda mu: stats.truncnorm(-mu, np.inf, mu))),
        ('prior = "scipy.stats.t", df = 4, loc = "mu"', bt.Conditional(lambda mu: stats.t(4, mu))),
        (
            'prior = "conditional", function = "mine.py:effects", size = 2',
            bt.Conditional(lambda mu: stats.norm(mu * [0, 1]), 2),
        ),
        ('prior = "dirichlet", alpha = [1, 2, 3]', stats.dirichlet([1, 2, 3])),
        ('prior = "dirichlet", alpha = 2, size = 3', stats.dirichlet([2, 2, 2])),
        ('prior = "LKJ", size = 3, eta = 2', bt.LKJ(3, 2)),
        (f'prior = "multivariate_t", mean = [0, 1], shape = {SHAPE}, df = 4', stats.multivariate_t([0, 1], SHAPE, 4)),
        ('prior = "density", log_density = "mine.py:hump", low = 0', bt.Density(lambda x: -(x**4), (0, np.inf))),
        (
            'prior = "density", log_density = "mine.py:slope", low = [0, 0], high = [1, 2]',
            bt.Density(lambda t: t.sum(1), [(0, 1), (0, 2)]),
        ),
    ],
)
def test_each_entry_is_its_prior(settings, table, expected):
    found, prior = settings(f"{MU}x = {{ {table} }}").model.prior, Prior({"mu": stats.norm(1, 2), "x": expected}, {})
    assert found.parameters == prior.parameters and found.fixed == prior.fixed
    z = np.random.default_rng(0).normal(size=(5, prior.dim))
    assert np.column_stack(found.forward(z)) == pytest.approx(np.column_stack(prior.forward(z)))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('prior = "normal", mean = "nu", sd = 1', r"line 6, parameters.x: .*Unknown parameter 'nu'"),
        ('prior = "normal", mean = 0, sd = "mu"', r"line 6, parameters.x: .*invalid arguments at mu = -"),
        ('prior = "normal", mean = "x", sd = 1', "cycle"),
        ('prior = "normal", mean = 0, sd = 1, ordered = true', r"line 6, parameters.x.ordered: .*needs a size"),
        ('prior = "scipy.stats.norm", loc = [0, 1], size = 3', r"line 6, parameters.x: .*size of 3"),
        ('prior = "dirichlet", alpha = [1, 2], size = 3', r"parameters.x.alpha: Give one number, or 3"),
        ('prior = "posterior", run = "none.h5", model = "p.toml"', "parameters.x.model: .*itself"),
    ],
)
def test_a_mistake_has_its_line(settings, table, message):
    with pytest.raises(ValueError, match=message):
        settings(f"{MU}x = {{ {table} }}")


X = 'x = { prior = "normal", mean = "mu", sd = 1, size = 2 }\n'


def test_a_likelihood_names_a_vector_and_not_its_hyperparameter(settings):
    model = settings(MU + X, 'name = "mine.py:log_l"\nparameters = "x"').model
    assert model.log_l(np.array([[9.0, 1, 2]])) == pytest.approx([-2.5])


def test_a_comparison_keeps_the_hyperparameters_that_each_model_needs(settings):
    models = '[models]\nfree = {}\nzero = { parameters = { x = { prior = "fixed", value = 0, size = 2 } } }'
    found = settings(MU + X + models, 'name = "mine.py:log_l"\nparameters = "x"', 'analysis = "comparison"')._models
    assert [model.names for model in found.values()] == [("mu", "x[0]", "x[1]"), ("x[0]", "x[1]")]


def test_functions_by_name_under_a_constraint(settings):
    top = 'named = true\nconstraint = "mine.py:rising"'
    model = settings(MU + X + '[derived]\ntop = "mine.py:last"', 'name = "mine.py:by_name"', top).model
    points = np.array([[0.0, 1, 2], [0, 2, 1]])
    assert model.log_l(points) == pytest.approx([-2.5, -2.5])
    assert model.call(model.derived["top"], points) == pytest.approx([2, 1])
    density = np.log(2) + stats.norm.logpdf(points[0], [1, 0, 0], [2, 1, 1]).sum()
    assert model.prior.log_density(points) == pytest.approx([density, -np.inf], abs=4 * model.prior.log_error + 1e-9)


def test_a_saved_posterior_is_the_next_prior(settings, tmp_path):
    bt.sample(settings(MU).model, seed=1, lam=1).save(tmp_path / "first.h5")
    (tmp_path / "p.toml").rename(tmp_path / "first.toml")
    line = 'mu = { prior = "posterior", run = "first.h5", model = "first.toml" }'
    exact = 0.5 * np.log(2 * np.pi) + stats.norm.logpdf(0, 0.2, np.sqrt(1.8))
    assert_within(bt.sample(settings(line).model, seed=1, lam=1).at().log_z, exact, 0.03)
    (tmp_path / "mine.py").write_text(PLUGIN.replace("-0.5", "-0.6"))
    with pytest.raises(ValueError, match="not the one that made the earlier run"):
        settings(line)
