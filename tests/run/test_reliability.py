"""Right or NaN, on importance samples whose every answer is known."""

import arviz
import numpy as np
import pytest
from exact import assert_within
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayestherm as bt
from bayestherm.priors import Parameter
from bayestherm.run.record import Support
from bayestherm.run.reliability import Tally, Verdict, judge, judge_weights, pareto_k
from bayestherm.run.replicates import Jackknife

POSTERIOR = Support((((1.0, 1.0), (1.0, 1.0)),))


def weighted(theta, log_q, log_prior, log_l=0.0, support=POSTERIOR, **more):
    """The run of independent draws from a density q."""
    size = len(theta)
    theta = theta.reshape(size, -1)
    return bt.Run(
        parameters=tuple(Parameter(f"x{i}", "") for i in range(theta.shape[1])),
        theta=theta,
        log_l=log_l + np.zeros(size),
        log_prior=log_prior,
        log_weight=-log_q - np.log(size),
        replicates=Jackknife(np.linspace(0, size, 33).astype(int)),
        support=support,
        engine="exact",
        **more,
    )


def drawn(prior, seed=0, size=8000, **more):
    x = prior.rvs(size, random_state=seed)
    return weighted(x, prior.logpdf(x), prior.logpdf(x), **more)


def normal(dim, seed=0, size=4000, **more):
    """A unit normal prior and no data, so that T is the variance."""
    x = np.random.default_rng(seed).normal(size=(size, dim))
    log_density = stats.norm.logpdf(x).sum(1)
    return weighted(x, log_density, log_density, **more)


def half_cauchy(power=1.0, size=8000):
    """Even in ln x over 30 decades each way, so the weights are bounded and only the limit shows a divergence."""
    x = np.exp((np.random.default_rng(0).permutation(size) + 0.5) / size * 80 - 11)
    support = Support((((1.0, 2.0), (1.0, 1.0)),))
    log_prior = power * stats.halfcauchy.logpdf(x)
    return weighted(x, -np.log(80 * x), log_prior, support=support, truncated=x > 1e26)


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.7, 1.1])
def test_pareto_k_is_the_shape_of_the_tail(shape):
    weights = 1 + stats.genpareto(shape).rvs((20, 5000), random_state=1)
    shapes = [pareto_k(row) for row in weights]
    assert np.mean(shapes) == pytest.approx(shape, abs=0.1)
    if shape < 1:
        assert shapes == pytest.approx(arviz.psislw(np.log(weights))[1], abs=1e-6)


def test_heavy_tails_fail_where_the_effective_size_passes():
    weights = stats.pareto(1 / 0.9).rvs((100, 20_000), random_state=0)
    verdicts = judge_weights(weights)
    assert np.mean(verdicts == Verdict.HEAVY_TAIL) > 0.3
    assert np.mean(verdicts == Verdict.SOUND) < 0.1
    assert not judge_weights(weights**0.4).any()


@pytest.mark.parametrize("size", [60, 400, 20_000])
@pytest.mark.parametrize("kind", ["equal", "nearly equal", "tied", "step", "cold"])
def test_bounded_weights_pass(kind, size):
    rng = np.random.default_rng(0)
    shape = (20, size)
    weights = {
        "equal": np.ones(shape),
        "nearly equal": 1 + 1e-7 * rng.pareto(1, shape),
        "tied": rng.integers(1, 3, shape).astype(float),
        "step": np.where(np.arange(size) < 3, 2, 1) + 1e-3 * rng.random(shape),
        "cold": np.exp(-np.arange(20 * size) / size * 2) * np.ones((20, 1)),
    }[kind]
    assert not judge_weights(weights).any()
    assert max(map(pareto_k, weights)) < 0.7


def test_tails_are_fitted_only_in_doubt():
    weights = np.random.default_rng(0).exponential(size=(5, 10_000))
    assert not judge(Tally.of(weights), lambda index: pytest.fail("no tail should be fitted")).any()


@given(cut=st.integers(1, 99), scale=st.sampled_from([1e-100, 1.0, 1e100]))
def test_tallies_add_and_verdicts_ignore_scale(cut, scale):
    weights = np.random.default_rng(cut).lognormal(0, [[0.5], [1], [3]], (3, 100))
    tally = Tally.of(scale * weights[:, :cut]) + Tally.of(scale * weights[:, cut:])
    assert judge(tally, lambda index: scale * weights[index]).tolist() == judge_weights(weights).tolist()


def test_a_state_gives_the_shape_of_its_weights():
    state = normal(1, size=100_000).at(T=[0.5, 2, 4], quiet=True)
    assert state.pareto_k[0] < 0
    assert state.pareto_k[1:] == pytest.approx([0.5, 0.75], abs=0.15)


@pytest.mark.parametrize("run", [half_cauchy(), drawn(stats.halfcauchy()), drawn(stats.pareto(0.7))])
def test_an_infinite_mean_is_nan_where_log_z_is_sound(run):
    assert_within(run.at().log_z, 0, 0.05)
    with pytest.warns(bt.ReliabilityWarning, match="mean of x0 is NaN.*infinite") as caught:
        state = run.at()
        summary = state.summary()["x0"]
        values = [state.mean[0], state.covariance[0, 0], state.average(-run.theta[:, 0]), summary.mean, summary.sd]
    assert len(caught) == 1
    assert np.isnan([x.value for x in values]).all()
    assert np.isfinite(summary.median.value)


def test_an_infinite_variance_leaves_the_mean():
    state = half_cauchy(power=1.5).at()
    assert_within(state.mean[0], 1.0, 0.1)
    with pytest.warns(bt.ReliabilityWarning, match="variance of x0 is NaN.*limit of what was explored"):
        assert np.isnan(state.covariance.value).all()


def test_n_eff_fails_before_log_z_where_the_tails_are_thinly_covered():
    """A few wide draws guard a narrow proposal, as in an engine, and the state is wider still."""
    refused = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        widths, shares = np.array([1, 1.8, 8]), np.array([0.7, 0.29, 0.01])
        x = rng.normal(size=(6000, 4)) * rng.choice(widths, (6000, 1), p=shares)
        each = stats.norm(0, widths).logpdf(x[..., None]).sum(1)
        state = weighted(x, special.logsumexp(each, 1, b=shares), each[:, 0]).at(T=[2, 5], quiet=True)
        assert_within(state.n_eff[0], 4, 0.2)
        assert not abs(state.n_eff.value[1] - 4) > 5 * state.n_eff.error[1]
        refused += state.supported[1] and np.isnan(state.n_eff.value[1])
    assert refused


def test_n_eff_can_lie_beyond_a_limit_that_z_does_not_reach():
    state = half_cauchy(size=200_000).at(T=1.83)
    assert_within(state.log_z, np.log((2 / np.pi) ** (1 / 1.83) * special.beta(0.5, 1 / 1.83 - 0.5) / 2), 0.01)
    with pytest.warns(bt.ReliabilityWarning, match="n_eff is NaN.*limit of what was explored"):
        assert np.isnan(state.n_eff.value)


@pytest.mark.parametrize("dim", [1, 4, 10])
def test_states_outside_the_range_are_right_or_nan(dim):
    T = np.array([0.7, 1.1, 1.5, 2, 3, 5])
    log_z = dim / 2 * ((1 - 1 / T) * np.log(2 * np.pi) + np.log(T))
    for seed in range(25):
        state = normal(dim, seed).at(T, quiet=True)
        for gap in (state.log_z - log_z, state.n_eff - dim, state.covariance[:, 0, 0] - T):
            assert np.isfinite(gap.value[0])
            assert not np.any(np.abs(gap.value) > 5 * gap.error)


@pytest.mark.parametrize(
    "prior", [stats.norm(), stats.expon(), stats.t(8), stats.uniform(1e9, 1), stats.norm(0, 1e-90)]
)
def test_sound_moments_are_kept(prior):
    for seed in range(8):
        state = drawn(prior, seed).at()
        assert_within(state.mean[0] / prior.std(), prior.mean() / prior.std(), 0.02)
        assert_within(state.covariance[0, 0] / prior.var(), 1, 0.06)
        assert np.isfinite(state.n_eff.value)


def test_rare_events_and_constants_have_averages():
    run = normal(1)
    rare = run.theta[:, 0] > 3
    assert 0 < rare.sum() < 10
    values = np.c_[rare, 5 + 0.1 * rare, np.full(len(rare), 0.3)]
    assert run.at().average(values).value == pytest.approx(values.mean(0))


@pytest.mark.parametrize(
    ("run", "T", "reason"),
    [
        (normal(2), 1e-4, "too few points.*T=\\(low, high\\)"),
        (normal(2, size=20), 1, "too few points.*precision="),
        (half_cauchy(), 2, "limit of what was explored"),
    ],
)
def test_the_warning_gives_the_reason_and_the_remedy(run, T, reason):
    with pytest.warns(bt.ReliabilityWarning, match=reason):
        run.at(T)


def test_the_warning_names_a_heavy_tail_and_an_infinite_z():
    x = stats.pareto(1).ppf((np.random.default_rng(0).permutation(20_000) + 0.5) / 20_000)
    with pytest.warns(bt.ReliabilityWarning, match="heavy tail"):
        weighted(x, stats.pareto(1).logpdf(x), -1.2 * np.log(x)).at()
    table = bt.Model(np.sum, {"x0": stats.cauchy()}).prior.table
    with pytest.warns(bt.ReliabilityWarning, match="Z is infinite, since the prior"):
        drawn(stats.cauchy(), prior_table=table).at(T=3, lam=0)


@pytest.mark.parametrize("offset", [-3e12, 1e14])
def test_a_huge_log_z_keeps_its_digits_and_its_error(offset):
    x = np.random.default_rng(0).normal(0, 2, 4000)
    plain, moved = (weighted(x, stats.norm(0, 2).logpdf(x), stats.norm.logpdf(x), log_l) for log_l in (0, offset))
    for name in ("log_z", "free_energy", "enthalpy"):
        error = max(getattr(plain.at(), name).error, np.spacing(abs(offset)))
        assert getattr(moved.at(), name).error == pytest.approx(error)
    value, error = str(moved).splitlines()[2].split()[2:5:2]
    assert float(value) - offset == pytest.approx(plain.at().log_z.value, abs=0.02)
    assert float(error) == pytest.approx(moved.at().log_z.error, rel=0.1)


def test_an_average_under_a_heated_prior_needs_a_variance():
    """Both states are the ensemble x^(−2.6), whose mean has terms with k = 0.625. Only one heats a prior."""
    x = ((np.random.default_rng(0).permutation(4000) + 0.5) / 4000) ** (-1 / 1.6)
    log_q, support = stats.pareto.logpdf(x, 1.6), Support((((1.0, 2.0), (1.0, 1.0)),))
    assert_within(weighted(x, log_q, log_q).at().mean[0], 1.6 / 0.6, 0.2)
    hot = weighted(x, log_q, 2 * log_q, support=support).at(T=2)
    assert_within(hot.log_z, 0, 0.001)
    with pytest.warns(bt.ReliabilityWarning, match="heavy tail"):
        assert np.isnan(hot.mean[0].value)
