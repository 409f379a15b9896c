"""What only the adaptive engine does: find modes, extend a run, know when it is failing, and recover."""

import numpy as np
import pytest
from benchmarks.problems import LAMBDAS, PROBLEMS, TARGETS, funnel, spike
from benchmarks.unseen import UNSEEN
from exact import assert_within, box, box_log_z, outside, split, split_exact, unit_gaussian
from scipy import special, stats

import bayestherm as bt
from bayestherm.samplers.adaptive import map_trainer


def model_of(problem):
    return bt.Model(problem.log_likelihood, problem.distributions(), vectorized=True)


def broad_and_narrow(x):
    broad, narrow = unit_gaussian(x - [-4, 0]), unit_gaussian((x - [4, 0]) / 0.05) - 2 * np.log(0.05)
    return np.logaddexp(broad, narrow) - np.log(4 * np.pi)


@pytest.mark.parametrize("seed", range(3))
def test_a_narrow_mode_beside_a_broad_one(seed):
    state = bt.sample(box(2, broad_and_narrow), seed=seed).at()
    assert_within(state.log_z, -np.log(400), 0.01)
    assert_within(state.kl, 5.456173, 0.06)
    assert_within(state.n_eff, 19.9488, 0.4)


@pytest.mark.parametrize(("dim", "ratio", "gap"), [(3, 3, 9), (8, 1.5, 12), (3, 8, 1.5)])
def test_a_narrower_mode_too_close_for_draws_from_the_prior_to_find(dim, ratio, gap):
    def log_l(x):
        wide, narrow = (x - 1) / 0.05, ((x - 1) / 0.05 - gap / dim**0.5) * ratio
        return np.logaddexp(unit_gaussian(wide), unit_gaussian(narrow) + dim * np.log(ratio))

    assert_within(bt.sample(box(dim, log_l), seed=1).at().log_z, np.log(2) + box_log_z(dim, 400), 0.01)


def test_a_longer_search_finds_a_very_narrow_mode():
    def log_l(x):
        return np.logaddexp(unit_gaussian(x), unit_gaussian((x - [7, 2]) / 0.012) - 2 * np.log(0.012))

    run = bt.sample(box(2, log_l), seed=1, search=30)
    assert_within(run.at().log_z, np.log(2) + box_log_z(2), 0.01)


@pytest.mark.parametrize("name", ["gauss10", "spike10", "modes6", "ring4", "funnel10", "ogee5", "labels2"])
def test_known_evidences_across_the_range(name):
    problem, calls = (PROBLEMS | UNSEEN)[name](), []

    def log_l(theta):
        calls.append(len(theta))
        return problem.log_likelihood(theta)

    run = bt.sample(bt.Model(log_l, problem.distributions(), vectorized=True), seed=1)
    most = np.where(np.equal(LAMBDAS, 1), 0.01, 0.03)
    assert_within(run.at(lam=LAMBDAS).log_z, [problem.log_z(lam) for lam in LAMBDAS], most)
    assert run.calls == sum(calls) <= TARGETS.get(name, np.inf)


def test_the_one_true_peak_in_a_forest_of_false_ones():
    problem = UNSEEN["sinusoid"]()
    run = bt.sample(model_of(problem), seed=1, lam=1)
    assert_within(run.at().log_z, problem.log_z(1), 0.01)


def test_a_narrow_mode_cut_in_two_by_the_seam_of_a_phase():
    def log_l(x):
        return 1e6 * (np.cos(x[:, 0] - 1e-3) - 1) + unit_gaussian(x[:, 1:] / 0.05)

    run = bt.sample(bt.Model(log_l, {"phase": bt.Periodic()} | box(5).priors, vectorized=True), seed=1, lam=1)
    assert_within(run.at().log_z, np.log(special.i0e(1e6)) + box_log_z(5, 400), 0.01)


def test_errors_are_calibrated():
    pulls = []
    for seed in range(40):
        state = bt.sample(split(), seed=seed, precision=0.03, T=(1, 3)).at(T=[1, 3])
        truth = split_exact(state.T, 1) | {"n_eff": 1}
        pulls.append([(getattr(state, key).value - x) / getattr(state, key).error for key, x in truth.items()])
    assert 0.72 < np.sqrt(np.mean(np.square(pulls))) < 1.29


@pytest.mark.parametrize(("column", "log_z"), [("x", -310.128286), ("z", -301.704602)])
def test_radiata_pine(column, log_z):
    table = np.genfromtxt(outside("radiata_pine/radiata_friel_data.csv"), delimiter=",", names=True)
    y, c = table["y"], table[column] - table[column].mean()
    precision, mean, weight = stats.gamma(3, scale=1 / (2 * 300**2)), np.array([3000, 185]), np.array([0.06, 6])

    def transform(u):
        tau = precision.ppf(u[:, 2:])
        return np.c_[mean + special.ndtri(u[:, :2]) / np.sqrt(tau * weight), tau]

    def log_density(t):
        return stats.norm.logpdf(t[:, :2], mean, (t[:, 2:] * weight) ** -0.5).sum(1) + precision.logpdf(t[:, 2])

    def log_l(t):
        return stats.norm.logpdf(y, t[:, :1] + t[:, 1:2] * c, t[:, 2:] ** -0.5).sum(1)

    model = bt.Model(log_l, {("alpha", "beta", "tau"): bt.Joint(transform, log_density)}, vectorized=True)
    assert_within(bt.sample(model, seed=1).at().log_z, log_z, 0.01)


def test_a_run_extends_from_its_file_and_keeps_its_points(tmp_path):
    first = bt.sample(box(3), seed=1, precision=0.03, lam=1)
    first.save(tmp_path / "run.h5")
    assert not first.at(lam=300, quiet=True).supported
    finer = bt.extend(bt.load(tmp_path / "run.h5"), model=box(3), precision=0.003)
    assert_within(finer.at().log_z, box_log_z(3), 0.003)
    assert np.isin(first.log_l, finer.log_l).all()
    np.testing.assert_array_equal(finer.theta, bt.extend(first, precision=0.003).theta)
    wider = bt.extend(first, lam=(1, 1000))
    assert_within(wider.at(lam=1000).log_z, -16.592014, 0.09)
    with pytest.raises(ValueError, match="not the one that made the run"):
        bt.extend(first, model=box(3, lambda x: unit_gaussian(x - 1)))


def test_another_run_gives_a_cheaper_start():
    problem = PROBLEMS["gauss10"]()
    model = model_of(problem)
    first = bt.sample(model, seed=1, lam=1)
    second = bt.sample(model, seed=2, lam=1, start=first)
    assert_within(second.at().log_z, problem.log_z(1), 0.01)
    assert second.calls < 0.6 * first.calls


@pytest.mark.parametrize("budget", [100, 3000, 6000])
def test_too_few_calls_give_no_number(budget):
    problem = PROBLEMS["rosenbrock10"]()
    with pytest.warns(bt.ReliabilityWarning, match="max_calls"):
        run = bt.sample(model_of(problem), seed=1, max_calls=budget)
    assert run.calls <= budget and np.isnan(run.at(quiet=True).log_z.value)


def test_a_precision_out_of_reach_gives_the_error_that_was_reached():
    with pytest.warns(bt.ReliabilityWarning, match="times those asked for"):
        run = bt.sample(box(3), seed=1, precision=1e-5, max_calls=20_000)
    assert run.calls <= 20_000
    assert_within(run.at().log_z, box_log_z(3), 0.01)


def test_a_state_whose_z_is_infinite_is_nan_and_holds_nothing_up():
    run = bt.sample(bt.Model(unit_gaussian, {"x": stats.cauchy()}, vectorized=True), seed=1, T=(1, 4), lam=(0, 1))
    assert_within(run.at().log_z, 0.5 + np.log(special.erfc(0.5**0.5)), 0.01)
    assert np.isnan(run.at(T=4, lam=0, quiet=True).log_z.value) and run.calls < 100_000


def test_an_improper_posterior_is_refused():
    with pytest.warns(bt.ReliabilityWarning, match="Z is infinite"):
        run = bt.sample(bt.Model(lambda x: -np.logaddexp(0, x[:, 0]), {"x": bt.Improper()}, True), seed=1)
    assert np.isnan(run.at(quiet=True).log_z.value)


@pytest.fixture
def no_fit(monkeypatch):
    """No proposal is ever good enough."""
    monkeypatch.setattr(map_trainer.MapTrainer, "_bulk", staticmethod(lambda *_: 1.0))


@pytest.mark.parametrize(
    ("model", "log_z"), [(box(4), box_log_z(4)), (box(2, broad_and_narrow), -np.log(400))], ids=["one mode", "two"]
)
def test_mcmc_takes_over_where_no_proposal_fits(no_fit, model, log_z):
    run = bt.sample(model, seed=1, precision=0.02, lam=(0, 1))
    assert run.diagnostics["method"] == "bridge sampling"
    assert_within(run.at().log_z, log_z, 0.02)


@pytest.mark.parametrize("problem", [funnel(8), spike(8)], ids=["funnel", "spike"])
def test_mcmc_does_not_trust_chains_that_are_still_drifting(no_fit, problem):
    run = bt.sample(model_of(problem), seed=1, precision=0.03, lam=1)
    assert_within(run.at().log_z, problem.log_z(1), 0.03)


def pair_of_modes(dim, gap, ratio):
    """Equal evidences, at the centre of the box and `gap` widths from it. The second is `ratio` times narrower."""

    def log_l(x):
        narrow = (x / 0.1 - gap * np.eye(dim)[0] * 0.6 - gap * np.eye(dim)[1] * 0.8) * ratio
        return np.logaddexp(unit_gaussian(x / 0.1), unit_gaussian(narrow) + dim * np.log(ratio))

    return box(dim, log_l), np.log(2) + box_log_z(dim, 100)


@pytest.mark.parametrize("seed", range(6))
def test_a_mode_is_never_left_out_however_late_it_turns_up(seed):
    model, log_z = pair_of_modes(2, 6, 10)
    run = bt.sample(model, seed=seed)
    assert_within(run.at().log_z, log_z, 0.01)


def test_a_run_says_how_small_a_mode_it_would_have_found():
    usual, longer = (bt.sample(pair_of_modes(4, 0, 1)[0], seed=1, search=x).diagnostics for x in (1, 3))
    for key in ("smallest_mode", "smallest_basin"):
        assert 2 * longer[key] < usual[key] < 0.003


def test_a_chain_that_sits_in_one_mode_does_not_lose_the_other():
    model, log_z = pair_of_modes(4, 40, 1)
    stuck = bt.sample(box(4, lambda x: unit_gaussian(x / 0.1)), "emcee", 1, lam=1, precision=0.3)
    assert_within(bt.sample(model, seed=1, lam=1, start=stuck).at().log_z, log_z, 0.01)


def lines(order):
    x = np.linspace(0, 1, 40)
    y = sum(np.exp(-0.5 * ((x - at) / 0.04) ** 2) for at in (0.2, 0.5, 0.8))

    def log_l(t):
        return unit_gaussian((np.exp(-0.5 * ((x - t[..., None]) / 0.04) ** 2).sum(1) - y) / 0.3)

    return bt.Model(log_l, {"at": order(stats.uniform(), 3)}, vectorized=True)


def test_exchangeable_components_cost_no_more_than_ordered_ones_and_show_every_labelling():
    free, ordered = (bt.sample(lines(order), seed=1, lam=1) for order in (bt.Vector, bt.Ordered))
    assert_within(free.at().log_z - ordered.at().log_z, 0, 0.015)
    assert_within(free.at().entropy - ordered.at().entropy, np.log(6), 0.05)
    assert_within(free.at().mean, 0.5, 0.01)
    assert free.diagnostics["exchangeable_components"] == 3 and free.calls < 1.5 * ordered.calls


def test_a_default_run_stops_widening_where_that_is_dear_and_extends_further():
    y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    priors = {"tau": stats.halfcauchy(0, 5), "effect": bt.Conditional(lambda tau: stats.norm(0, tau), size=8)}
    model = bt.Model(lambda x: unit_gaussian((x[:, 1:] - y) / sd), priors, vectorized=True)
    run, posterior = bt.sample(model, seed=1), bt.sample(model, seed=1, lam=1)
    assert run.calls < max(2 * posterior.calls, 40_000) and run.support.rectangles[-1][0][1] < 10
    assert np.isnan(run.at(T=10, quiet=True).log_z.value)
    assert bt.extend(run, lam=(1, 4)).at(lam=4).supported


def test_cost_follows_precision_and_batches_are_large():
    problem, sizes = PROBLEMS["rosenbrock10"](), []
    model = bt.Model(lambda x: sizes.append(len(x)) or problem.log_likelihood(x), problem.distributions(), True)
    usual = bt.sample(model, seed=1)
    assert np.median(sizes) >= 32 and len(sizes) < usual.calls / 50
    rough = bt.sample(model, seed=1, precision=0.1)
    assert_within(rough.at().log_z, problem.log_z(1), 0.1)
    assert rough.calls < usual.calls / 2
