import numpy as np
import pytest
from exact import assert_within, box, box_log_z, split, split_exact, unit_gaussian
from scipy import stats

import bayestherm as bt
from bayestherm.errors import ReliabilityWarning

RECTANGLE = {"T": (0.1, 100), "lam": (0, 1)}


def test_states_wider_than_the_prior_are_right_or_left_out():
    T, lam = np.array([0.1, 0.5, 1, 1.5, 2, 4, 10, 100])[:, None], np.array([0, 0.01, 0.1, 0.5, 1])
    run = bt.sample(split(), "dynesty", 1, **RECTANGLE)
    state = run.at(T, lam, quiet=True)
    good = state.supported
    assert good[:3].all() and good[:6, -1].all() and not good[4:, 0].any()
    good = good & np.isfinite(state.n_eff.value)
    assert good[:3].all() and good[run.support.contains(T, lam)].all()
    for key, truth in split_exact(T, lam).items():
        assert_within(getattr(state, key)[good], truth[good], 0.12)
    assert_within(state.n_eff[good], 1, 0.2)


def test_goes_as_deep_as_asked_and_refuses_what_is_colder():
    run = bt.sample(box(3), "dynesty", 1, lam=(0, 1000), live_points=400)
    assert_within(run.at(lam=1000).log_z, -16.592014, 0.3)
    assert_within(run.at(lam=1000).n_eff, 3, 0.25)
    with pytest.warns(ReliabilityWarning, match="NaN"):
        assert np.isnan(run.at(lam=1e5).n_eff.value)


def test_adds_runs_until_the_precision_is_reached():
    run = bt.sample(box(2, lambda x: unit_gaussian(1000 * x)), "dynesty", 1, lam=1, precision=0.25)
    assert run.diagnostics["runs"] > 1
    assert_within(run.at().log_z, box_log_z(2, 1e6), 0.33)


def test_walks_in_many_dimensions():
    state = bt.sample(box(12), "dynesty", 1, lam=1, live_points=200).at()
    assert_within(state.log_z, box_log_z(12), 0.45)
    assert_within(state.n_eff, 12, 1.5)


def test_max_calls_before_the_posterior_gives_no_result():
    with pytest.warns(ReliabilityWarning, match="max_calls = 2,000 ran out"):
        run = bt.sample(box(3), "dynesty", 1, live_points=400, max_calls=2000)
    assert run.calls <= 2000 and np.isnan(run.at(quiet=True).log_z.value)


def test_max_calls_after_the_posterior_narrows_the_range():
    run = bt.sample(box(2), "dynesty", 1, lam=(0, 1e12), live_points=100, max_calls=4000)
    assert_within(run.at().log_z, box_log_z(2), 0.3)
    assert 1 <= run.support.rectangles[0][1][1] < 1e12
    assert np.isnan(run.at(lam=1e12, quiet=True).log_z.value)


def test_a_posterior_beyond_the_cube_gives_no_result():
    model = bt.Model(lambda x: unit_gaussian(10 * (x - 12)), {"x": stats.norm()}, vectorized=True)
    with pytest.warns(ReliabilityWarning, match="Try another engine"):
        assert bt.sample(model, "dynesty", 1, live_points=60).fault


def test_a_likelihood_that_vanishes_everywhere_gives_no_result():
    with pytest.warns(ReliabilityWarning, match="Narrow the prior"):
        assert bt.sample(box(1, lambda x: np.full(len(x), -np.inf)), "dynesty", 1).fault


def test_a_run_that_spends_its_budget_still_looks_at_the_tails():
    with pytest.warns(ReliabilityWarning, match="stopped at max_calls"):
        run = bt.sample(split(), "dynesty", 1, T=(1, 100), lam=(0, 1), precision=0.001, max_calls=3000)
    assert run.calls <= 3000 and abs(run.theta).max() > 3 * 5
    assert np.isnan(run.at(T=100, lam=0, quiet=True).entropy.value)
