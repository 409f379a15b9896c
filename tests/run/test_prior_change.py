from dataclasses import replace

import numpy as np
import pytest
from exact import assert_within, box, box_log_z
from scipy import special, stats

import bayestherm as bt


def one_datum(prior, y=1.0, **options):
    return bt.Model(lambda x: stats.norm.logpdf(y, x[:, 0]), {"x": prior}, vectorized=True, **options)


@pytest.fixture(scope="module")
def run():
    model = one_datum(stats.norm(), labels={"x": "$x$"}, derived={"twice": lambda x: 2 * x[:, 0]})
    return bt.sample(model, seed=1, lam=(0, 1))


@pytest.fixture(scope="module")
def flat():
    return bt.sample(box(2), seed=1, lam=(0, 1))


def test_a_narrower_prior(run):
    changed = run.with_prior({"x": stats.norm(0, 0.5)})
    state = changed.at()
    assert_within(run.at().log_z, -1.51551, 0.01)
    assert_within(state.log_z, -1.43051, 0.015)
    assert_within(state.mean, 0.2, 0.01)
    assert_within(state.entropy, np.log(2 * np.pi * np.e * 0.2) / 2, 0.02)
    assert_within(state.kl, (0.8 + 0.16 - 1 - np.log(0.8)) / 2, 0.01)
    assert changed.calls == run.calls and changed.parameters[0].label == "$x$"
    assert (run.with_prior({"x": stats.norm()}).at().log_z - run.at().log_z).error < 1e-12


def test_a_prior_that_drops_points(run, tmp_path):
    changed = run.with_prior({"x": stats.uniform(0, 2)})
    assert_within(changed.at().log_z, np.log(special.erf(0.5**0.5) / 2), 0.02)
    assert_within(changed.at().summary()["twice"].mean, 2, 0.04)
    changed.save(tmp_path / "run.h5")
    loaded = bt.load(tmp_path / "run.h5")
    assert loaded.reweighted and loaded.at().log_z.value == changed.at().log_z.value
    assert_within(bt.sample(changed.model, seed=1, start=changed, lam=1).at().log_z - changed.at().log_z, 0, 0.03)


@pytest.mark.parametrize("prior", [stats.norm(6, 0.3), stats.norm(0, 1e-4), stats.uniform(1e3, 1)])
def test_a_prior_that_the_points_cannot_bear(run, prior):
    with pytest.warns(bt.ReliabilityWarning, match="another prior|none of its points") as caught:
        assert np.isnan(run.with_prior({"x": prior}).at().log_z.value)
    assert len(caught) == 1


def test_some_priors_change_and_may_be_joined(flat):
    assert_within(flat.with_prior({"x1": stats.norm()}).at().log_z, box_log_z(1) - np.log(2) / 2, 0.02)
    both = flat.with_prior({("x0", "x1"): stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])})
    assert_within(both.at().log_z, -np.log(3.75) / 2, 0.02)
    with pytest.raises(ValueError, match=r"priors for \['x0'\] too"):
        both.with_prior({"x1": stats.norm()})


@pytest.mark.parametrize("prior", [stats.uniform(-11, 22), stats.norm(0, 5), bt.Improper()])
def test_nothing_is_known_beyond_the_old_walls(flat, prior):
    with pytest.warns(bt.ReliabilityWarning, match="where the run has no points"):
        assert np.isnan(flat.with_prior({"x0": prior}).at().log_z.value)


def test_a_posterior_that_would_spill_over_a_wall():
    run = bt.sample(one_datum(stats.uniform(-5, 10), y=9.5), seed=1, lam=(0, 1))
    with pytest.warns(bt.ReliabilityWarning, match="limit of what was explored"):
        assert np.isnan(run.with_prior({"x": stats.norm(0, 1)}).at().log_z.value)
    assert_within(run.with_prior({"x": stats.uniform(0, 5)}).at().log_z - run.at().log_z, np.log(2), 0.001)


def test_a_constraint_stays_unless_a_whole_prior_is_given():
    run = bt.sample(one_datum(stats.norm(), y=0, constraint=lambda x: x[:, 0] > 0), seed=1, lam=1)
    assert_within(run.with_prior({"x": stats.norm(0, 0.5)}).at().log_z, stats.norm.logpdf(0, 0, 1.25**0.5), 0.02)
    assert "outside the old one" in run.with_prior(one_datum(stats.norm()).prior).fault
    with pytest.raises(ValueError, match="model="):
        replace(run, model=None).with_prior({"x": stats.norm()})


def test_a_run_without_its_model_needs_every_prior(flat):
    bare = replace(flat, model=None)
    assert_within(bare.with_prior({"x1": stats.norm(), "x0": stats.norm()}).at().log_z, -np.log(2), 0.02)
    assert bare.with_prior({"x0": stats.norm(0, 9), "x1": stats.norm()}).fault
    with pytest.raises(ValueError, match="without its model"):
        bare.with_prior({"x0": stats.norm()})


@pytest.mark.parametrize(
    ("priors", "message"),
    [({"x2": stats.norm()}, "Unknown parameter"), ({"x0": 0.0}, "new run"), ({"x0": stats.poisson(2)}, "discrete")],
)
def test_other_parameters_are_refused(flat, priors, message):
    with pytest.raises(ValueError, match=message):
        flat.with_prior(priors)


def test_a_mild_change_keeps_a_posterior_that_only_just_passed(run):
    few = np.flatnonzero(run.at().weights > 0)
    few = few[np.argsort(-run.at().weights[few])[:60]]
    short = replace(run, log_weight=np.where(np.isin(np.arange(len(run.theta)), few), run.log_weight, -np.inf))
    assert short.at().ess < 100  # which is too few for a state that no engine has checked
    assert short.with_prior({"x": stats.norm()}).at().log_z.value == pytest.approx(short.at().log_z.value)
    assert not short.with_prior({"x": stats.norm(0, 0.1)}).at(quiet=True).supported
