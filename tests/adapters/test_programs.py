"""NumPyro and PyMC, against exact answers."""

import pickle
import warnings
from functools import cache

import cloudpickle
import numpy as np
import pytest
from exact import assert_within
from scipy import integrate, special, stats

import bayestherm as bt

numpyro, pm = pytest.importorskip("numpyro"), pytest.importorskip("pymc")
jnp, dist = pytest.importorskip("jax.numpy"), numpyro.distributions
EFFECT, ERROR = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
ORDERED = pm.distributions.transforms.ordered


def schools_log_z(T, keep=slice(None)):
    """Of the non-centred model: μ and the effects in closed form, and τ by quadrature."""
    effect, error = EFFECT[keep], ERROR[keep]
    widths = np.r_[error, np.ones(len(error)), 5]
    constant = np.sum((1 - 1 / T) * np.log(widths * np.sqrt(2 * np.pi)) + np.log(T) / 2)

    def integrand(log_tau):
        variances, tau = T * (error**2 + np.exp(2 * log_tau)), np.exp(log_tau)
        log_l = stats.multivariate_normal.logpdf(effect, cov=np.diag(variances) + 25 * T)
        return np.exp(log_l + constant + stats.halfcauchy.logpdf(tau, 0, 5) / T) * tau

    return np.log(integrate.quad(integrand, -20, 12, points=[0, 2, 4], epsabs=0)[0])


def numpyro_schools(error, effect=None, centred=False):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", 8):
        if centred:
            theta = numpyro.sample("theta", dist.Normal(mu, tau))
        else:
            theta = numpyro.deterministic("theta", mu + tau * numpyro.sample("z", dist.Normal()))
        numpyro.sample("y", dist.Normal(theta, error), obs=effect)


@cache
def schools(framework, centred):
    if framework == "numpyro":
        return bt.from_numpyro(numpyro_schools, jnp.array(ERROR), effect=jnp.array(EFFECT), centred=centred)
    with pm.Model(coords={"school": list("ABCDEFGH")}):
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"))
        pm.Normal("y", theta, pm.Data("error", ERROR), observed=EFFECT)
        return bt.from_pymc()


@pytest.mark.parametrize("framework", ["numpyro", "pymc"])
@pytest.mark.parametrize("centred", [False, True])
def test_eight_schools(framework, centred):
    model = schools(framework, centred)
    run = bt.sample(model, seed=1, T=1 if centred else (1, 1.5), precision=0.02)
    assert_within(run.at().log_z, -31.31135, 0.025)
    if not centred:  # the Jacobian of τ is not tempered
        assert_within(run.at(T=1.5).log_z, schools_log_z(1.5), 0.07)
    theta = np.column_stack(
        [(dict(zip(run.names, run.theta.T, strict=True)) | run.derived)[f"theta[{j}]"] for j in range(8)]
    )
    terms = stats.norm.logpdf(EFFECT, theta[:4], ERROR)
    assert model.pointwise(run.theta[:4]) == pytest.approx(terms, rel=1e-12)  # in double precision
    assert "log_prior_mass" not in run.diagnostics and model.has_gradient
    assert framework == "numpyro" or run.parameters[2].label.endswith("[A]")
    assert pickle.loads(cloudpickle.dumps(model)).log_l(run.theta[:4]) == pytest.approx(terms.sum(1))


def of_numpyro(sites, **options):
    def model():
        sites(numpyro.sample)
        numpyro.sample("y", dist.Normal(), obs=0.0)

    return bt.from_numpyro(model, **options)


def of_pymc(variables, **options):
    with pm.Model():
        variables()
        pm.Normal("y", observed=0.0)
        return bt.from_pymc(**options)


def assert_consistent(model, log_mass=0.0):
    """Building a model compares the density with the framework's. Here the map must follow that density."""
    prior = model.prior
    z = np.random.default_rng(0).normal(0, 0.7, (4, prior.dim))
    theta, log_prior, log_jacobian = prior.forward(z)
    assert log_prior + log_jacobian == pytest.approx(stats.norm.logpdf(z).sum(1), abs=0.02)
    assert prior.log_density(theta) == pytest.approx(log_prior, abs=1e-6)
    assert prior.inverse(theta) == pytest.approx(z, abs=1e-5)
    assert model.notes.get("log_prior_mass", 0) == pytest.approx(log_mass, abs=1e-3)
    weights = np.random.default_rng(1).normal(size=z.shape)
    step = 1e-5 * weights[::-1]
    change = np.vecdot(prior.forward(z + step)[0] - prior.forward(z - step)[0], weights) / 2
    assert np.vecdot(prior.pull_back(z, theta, weights), step) == pytest.approx(change, rel=1e-3)


def test_numpyro_families_and_structures():
    def sites(sample):
        for name in ["Cauchy", "Laplace", "Logistic", "Gumbel", "LogUniform", "LogNormal", "Gamma", "InverseGamma"]:
            sample(name, getattr(dist, name)(2.0, 3.0))
        for name in ["Beta", "Weibull", "Pareto", "StudentT", "VonMises"]:
            sample(name, getattr(dist, name)(2.0, 3.0))
        top = sample("top", dist.Exponential(2.0))
        sample("below", dist.Uniform(0, top).expand([2, 2]))  # a support that depends on another parameter
        sample("cut", dist.TruncatedNormal(top, 2.0, low=0.0))
        sample("shares", dist.Dirichlet(np.array([1.0, 2, 3])).expand([2]))
        root = sample("root", dist.LKJCholesky(3, 2.0))
        sample("rows", dist.MultivariateNormal(top, scale_tril=root).expand([2]))
        sample("walk", dist.GaussianRandomWalk(top, 3))
        sample("contrasts", dist.ZeroSumNormal(2.0, (3,)))
        sample("rising", dist.TransformedDistribution(dist.Normal().expand([3]), dist.transforms.OrderedTransform()))

    model = of_numpyro(sites)
    assert_consistent(model)
    assert {"below[1,0]", "shares[1,2]", "root[2,1]"} <= set(model.names)


def test_pymc_families_and_transforms_that_do_not_normalise():
    def variables():
        for name in [
            "Cauchy",
            "Laplace",
            "Logistic",
            "Gumbel",
            "LogNormal",
            "Gamma",
            "InverseGamma",
            "Beta",
            "Weibull",
        ]:
            getattr(pm, name)(name, 2.0, 3.0)
        pm.Pareto("Pareto", 2.0, 3.0), pm.StudentT("t", 4, mu=1, sigma=2), pm.Dirichlet("shares", [1, 2, 3])
        top = pm.Exponential("top", 2.0)
        (
            pm.Uniform("below", 0, top),
            pm.TruncatedNormal("cut", top, 2, lower=0),
            pm.ZeroSumNormal("contrasts", top, shape=3),
        )
        pm.GaussianRandomWalk("walk", 0.1, top, init_dist=pm.Normal.dist(0, 3), steps=2)
        pm.VonMises("angle", 1, 2)  # whose transform winds round for ever
        pm.HalfNormal("rising", shape=3, transform=ORDERED)
        pm.Normal("positive", 1, 1, transform=pm.distributions.transforms.log)

    model = of_pymc(variables)
    assert_consistent(model, np.log(special.ndtr(1) / 6))
    assert next(p.bounds for p in model.prior.parameters if p.name == "angle") == (-np.pi, np.pi)


def test_pymc_covariances():
    def variables():
        root = pm.LKJCholeskyCov("root", 2, 3, pm.Exponential.dist(1))[0]
        pm.MvNormal("rows", np.zeros(3), chol=root, shape=(2, 3))

    model = of_pymc(variables)
    # PyMC 5.28 has the wrong sign on ln of the LKJ constant, which here is 3π²/16.
    assert_consistent(model, 2 * np.log(3 * np.pi**2 / 16) if model.notes else 0)


def test_an_order_of_unlike_variables_is_normalised():
    model = of_pymc(lambda: pm.Normal("means", [0, 1], 1, transform=ORDERED, initval=[0, 1]))
    assert model.notes["log_prior_mass"] == pytest.approx(special.log_ndtr(np.sqrt(0.5)), abs=0.002)
    assert model.prior.log_density(np.array([[1.0, 0]])) == -np.inf


@pytest.mark.parametrize("framework", ["numpyro", "pymc"])
def test_free_terms_take_their_roles(framework):
    def sites(sample):
        x = sample("x", dist.Normal())
        (
            numpyro.factor("wall", jnp.where(x > 0, 0, -np.inf)),
            numpyro.factor("soft", -1.5 * x**2),
            numpyro.factor("data", -x),
        )

    def variables():
        x = pm.Normal("x")
        (
            pm.Potential("wall", pm.math.switch(x > 0, 0, -np.inf)),
            pm.Potential("soft", -1.5 * x**2),
            pm.Potential("data", -x),
        )

    build = {"numpyro": lambda **x: of_numpyro(sites, **x), "pymc": lambda **x: of_pymc(variables, **x)}[framework]
    model, x = build(roles={"soft": "prior"}), np.array([[0.7]])
    assert model.notes["log_prior_mass"] == pytest.approx(np.log(0.25), abs=0.002)
    assert model.prior.log_density(x) == pytest.approx(stats.halfnorm.logpdf(0.7, 0, 0.5), abs=0.002)
    assert model.log_l(x) == pytest.approx(stats.norm.logpdf(0) - 0.7) and model.pointwise is None
    with pytest.raises(ValueError, match="Did you mean 'soft'"):
        build(roles={"sofd": "prior"})


def test_scales_masks_and_multivariate_observations():
    def model():
        x = numpyro.sample("x", dist.Normal())
        with numpyro.handlers.scale(scale=3.0), numpyro.handlers.mask(mask=np.array([True, False, True])):
            numpyro.sample("a", dist.Normal(x), obs=np.array([1.0, 2, 3]))
        numpyro.sample("b", dist.MultivariateNormal(x, np.eye(2)), obs=np.zeros(2))

    terms = [*(3 * stats.norm.logpdf([1, 3])), 2 * stats.norm.logpdf(0)]
    built, origin = bt.from_numpyro(model), np.zeros((1, 1))
    assert built.pointwise(origin)[0] == pytest.approx(terms) and built.log_l(origin) == pytest.approx(sum(terms))


def test_multivariate_observations_in_pymc_are_one_term_each():
    with pm.Model():
        pm.MvNormal("y", pm.Normal("x") * np.ones(2), np.eye(2), observed=np.arange(6.0).reshape(3, 2))
        terms = bt.from_pymc().pointwise(np.zeros((1, 1)))
    assert terms[0] == pytest.approx(stats.norm.logpdf(np.arange(6.0)).reshape(3, 2).sum(1))


def test_data_that_also_serve_in_single_precision_keep_their_digits():
    def model(data):
        numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal()) * data), obs=0.0)

    jax, data = pytest.importorskip("jax"), np.array([0.1, 1 / 3])
    with jax.enable_x64(False):
        single = jax.jit(lambda x: x * data)
        single(1.0)
        log_l = bt.from_numpyro(model, data).log_l(np.ones((1, 1)))
    assert log_l == pytest.approx(stats.norm.logpdf(data).sum(), abs=1e-13)


def test_a_state_space_model_in_a_scan():
    from numpyro.contrib.control_flow import scan

    def model(data):
        def step(level, datum):
            level = level + numpyro.sample("noise", dist.Normal(drift, 2.0))
            numpyro.sample("y", dist.Normal(level), obs=datum)
            return level, None

        drift = numpyro.sample("drift", dist.Normal())
        scan(step, 0.0, data)

    data, time = np.array([1.0, -2, 3]), np.arange(1, 4)
    exact = stats.multivariate_normal.logpdf(
        data, cov=np.outer(time, time) + 4 * np.minimum.outer(time, time) + np.eye(3)
    )
    assert_within(bt.sample(bt.from_numpyro(model, data), seed=1, lam=1, precision=0.02).at().log_z, exact, 0.025)


def subsampled(sample):
    with numpyro.plate("batch", 10, subsample_size=2):
        sample("x", dist.Normal())


def scanned(sample):
    from numpyro.contrib.control_flow import scan

    scan(lambda x, _: (sample("x", dist.Normal(x)), None), 0.0, None, length=3)


@pytest.mark.parametrize(
    ("build", "argument", "message"),
    [
        (
            of_numpyro,
            lambda sample: sample("x", dist.ImproperUniform(dist.constraints.real, (), ())),
            "'x' is improper",
        ),
        (of_numpyro, lambda sample: sample("x", dist.Bernoulli(0.5)), "'x' is discrete"),
        (of_numpyro, subsampled, "'batch' takes a random subsample"),
        (of_numpyro, scanned, "'x', Normal, depends on its own"),
        (of_numpyro, lambda sample: sample("x", dist.Wishart(3, np.eye(2))), "'x', Wishart, is not among"),
        (of_pymc, lambda: pm.HalfFlat("x"), "'x' is improper"),
        (of_pymc, lambda: pm.Poisson("x", 2), "'x' is discrete"),
        (
            of_pymc,
            lambda: pm.Normal("b", pm.Normal("x"), observed=pm.Minibatch(EFFECT, batch_size=2), total_size=8),
            "'b' .* minibatches",
        ),
        (of_pymc, lambda: pm.Normal("x", pm.Normal("m"), transform=pm.distributions.transforms.log), "'x', .* cut off"),
    ],
)
def test_what_cannot_be_done_right_is_refused_by_name(build, argument, message):
    with pytest.raises(ValueError, match=message):
        build(argument)


def test_draws_that_exist_give_the_evidence_and_go_back_to_arviz(tmp_path):
    import arviz
    import jax

    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(numpyro_schools), num_warmup=300, num_samples=1000, progress_bar=False)
    mcmc.run(jax.random.key(1), ERROR, EFFECT, extra_fields=["potential_energy"])
    draws = {name: np.asarray(x) for name, x in mcmc.get_samples(group_by_chain=True).items()}
    data = arviz.from_dict(posterior=draws) if arviz.__version__ < "1" else arviz.from_dict({"posterior": draws})
    data.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    model = schools("numpyro", False)
    runs = [bt.read(source, model, lam=1, precision=0.02) for source in (mcmc, data, tmp_path / "draws.nc")]
    for run in runs:
        assert_within(run.at().log_z, -31.31135, 0.025)
    assert bt.read(mcmc).names == ("mu", "tau", *(f"z[{j}]" for j in range(8)))
    with pytest.raises(ValueError, match="Pass their model"):
        bt.read(data)
    back = bt.io.to_arviz(runs[0], draws=2000)
    assert back.posterior["theta"].shape == back.log_likelihood["y"].shape == (1, 2000, 8)
    other = bt.io.to_arviz(runs[1], draws=2000, seed=1)
    with warnings.catch_warnings(action="ignore"):  # of ArviZ's own Pareto k
        table = arviz.compare({"one": back, "other": other})
        loo = arviz.loo(back)
    exact = sum(-31.31135 - schools_log_z(1, np.arange(8) != j) for j in range(8))
    assert set(table.index) == {"one", "other"}
    assert (loo.elpd_loo if arviz.__version__ < "1" else loo.elpd) == pytest.approx(exact, abs=0.2)
