from dataclasses import replace

import numpy as np
import pytest
from exact import assert_within, reference
from scipy import stats

import bayestherm as bt
from bayestherm.compare.checks import check_tension
from bayestherm.likelihoods import desi_dr2, union3


def measure(*data, width=10.0, constant=0.0, seed=1):
    """Unit-variance measurements of x, under the prior N(0, width²)."""
    model = bt.Model(lambda x: constant - ((x - np.array(data)) ** 2).sum(1) / 2, {"x": stats.norm(0, width)}, True)
    return bt.sample(model, seed=seed, lam=(0, 1))


def exact(*data, width=10.0, lam=1.0):
    """ln Z, ⟨ln L⟩ and 2 Var(ln L) of `measure`."""
    y = np.array(data)
    variance = 1 / (len(y) * lam + width**-2)
    mean = lam * y.sum() * variance
    log_z = np.log(variance / width**2) / 2 + mean**2 / variance / 2 - lam * (y @ y) / 2
    dimension = len(y) ** 2 * (variance**2 + 2 * variance * (mean - y.mean()) ** 2)
    return np.array([log_z, -((y - mean) @ (y - mean) + len(y) * variance) / 2, dimension])


@pytest.fixture(scope="module")
def runs():
    return {"wide": measure(2.0), "narrow": measure(2.0, width=1.0, seed=2)}


def test_models_along_lambda(runs):
    lam = np.array([0, 0.3, 1])
    result = bt.compare.models(runs, lam=lam, odds={"wide": 3})
    wide, narrow = (np.array([exact(2.0, width=width, lam=x) for x in lam]).T for width in (10, 1))
    assert_within(result.log_bayes["narrow"], narrow[0] - wide[0], 0.02)
    assert_within(bt.compare.log_bayes(runs["narrow"], runs["wide"], lam), narrow[0] - wide[0], 0.02)
    assert_within(result.probability["narrow"], 1 / (1 + 3 * np.exp(wide[0] - narrow[0])), 0.01)
    assert_within(result.fit["wide"], lam * wide[1], 0.02)
    assert_within(result.kl["narrow"], lam * narrow[1] - narrow[0], 0.02)
    assert not result.log_bayes["wide"].error.any()
    assert (result.probability["wide"] + result.probability["narrow"]).error.max() < 1e-12
    assert result.log_bayes["narrow"].error == pytest.approx(np.hypot(*(z.error for z in result.log_z.values())))


def test_tiny_evidences_and_odd_names_print(runs):
    result = bt.compare.models({"<b>": measure(2.0, constant=-1e6), "plain": runs["wide"]}, "plain")
    assert result.probability["plain"].value == 1
    assert "plain" in repr(result) and "10^-434294.5" in repr(result)
    assert_within(result.log_probability["<b>"], -1e6, 0.02)
    assert "&lt;b&gt;" in result._repr_html_()


def test_every_pair_by_evidence_and_by_best_fit():
    """y = (2, 3) with unit noise, and means that are 0 or have the prior N(0, 10²)."""
    wide = stats.norm(0, 10)
    priors = {"one": {"a": wide, "b": 0}, "other": {"a": 0, "b": wide}, "both": {"a": wide, "b": wide}}
    models = {key: bt.Model(lambda x: -((x - [2, 3]) ** 2).sum(1) / 2, own, True) for key, own in priors.items()}
    result = bt.compare.models({key: bt.sample(models[key], seed=i, lam=1) for i, key in enumerate(models)})
    assert [row[:2] for row in result.pairs().rows] == [["other", "one"], ["both", "one"], ["both", "other"]]
    pair = result.pair("both")
    assert (pair.delta_chi2, pair.sigma, pair.extra) == pytest.approx((-9, 3, 1), abs=1e-3)
    assert_within(pair.penalty, np.log(101) / 2 + 4.5 / 101, 0.02)
    assert result.pair("other", "both").sigma == pytest.approx(2, abs=1e-3)
    assert np.isnan(result.pair("other").sigma)  # neither lies inside the other
    assert "Every pair" in repr(result) and "Wilks" in result.latex()


@pytest.mark.parametrize(
    ("small", "low", "nested"),
    [
        (lambda x: -((x[:, 0] - 2) ** 2 + (x[:, 0] + 0.5 - 1) ** 2) / 2, -9, True),
        (lambda x: -((x[:, 0] - 2) ** 2 + (x[:, 0] + 0.5 - 1) ** 2) / 2, 0.5, False),  # on the wall
        (lambda x: -((x[:, 0] - 2) ** 2 + (1.2 * x[:, 0] - 1) ** 2) / 2, -9, False),
    ],
)
def test_sigma_needs_one_model_inside_the_other(small, low, nested):
    def large(x):
        return -((x[:, 0] - 2) ** 2 + (x.sum(1) - 1) ** 2) / 2

    a = {"a": stats.uniform(-9, 18)}
    models = {"small": bt.Model(small, a, True), "large": bt.Model(large, a | {"b": stats.uniform(low, 18)}, True)}
    runs = {key: bt.sample(model, seed=1, lam=1, precision=0.05) for key, model in models.items()}
    expected = 1.5 / np.sqrt(2) if nested else np.nan
    assert bt.compare.models(runs).pair("large").sigma == pytest.approx(expected, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("y", [2.0, 40.0])
def test_tension_of_two_measurements(y):
    width = 50 * y
    a, b, joint = (measure(*data, width=width, seed=i) for i, data in enumerate([[-y], [y], [-y, y]]))
    result = bt.compare.tension(a, b, joint)
    log_r, log_s, dimension = exact(-y, y, width=width) - 2 * exact(y, width=width)
    assert_within(result.log_r, log_r, 0.02)
    assert_within(result.log_s, log_s, 0.03)
    assert_within(result.dimension, -dimension, 0.1)
    assert_within(result.sigma, np.sqrt(2) * y, 0.05)
    assert_within(result.p, 2 * stats.norm.sf(np.sqrt(2) * y), 0.001)


def test_data_that_share_no_direction_have_no_significance():
    prior = stats.norm(0, 10)
    a, b, joint = (
        bt.sample(bt.Model(lambda x: -(x**2).sum(1) / 2, dict.fromkeys(names, prior), True), seed=i)
        for i, names in enumerate(["x", "y", "xy"])
    )
    with pytest.warns(bt.ReliabilityWarning, match="shared dimension"):
        result = bt.compare.tension(a, b, joint)
    assert np.isnan(result.sigma.value)
    assert_within(result.log_r, 0, 0.02)


def test_what_cannot_be_compared_is_refused(runs):
    wide = runs["wide"]
    with pytest.raises(ValueError, match="'bad' has an improper prior"):
        bt.compare.models({"good": wide, "bad": replace(wide, proper=False)})
    with pytest.raises(ValueError, match="'joint' has no evidence"):
        bt.compare.tension(wide, wide, replace(wide, normalised=False))
    with pytest.raises(ValueError, match="Did you mean 'wide'"):
        bt.compare.models(runs, "wid")
    with pytest.raises(ValueError, match="prior of 'x' differs"):
        bt.compare.tension(wide, runs["narrow"], wide)
    with pytest.raises(ValueError, match="not the sum"):
        bt.compare.tension(wide, wide, measure(2.0, 2.0, constant=1))


def test_union3_and_desi():
    truth = reference("dark_energy")["union3_and_desi_dr2"]
    priors = {"omega_m": (0.01, 0.98), "w0": (-3, 4), "wa": (-3, 5), "hr_d": (50, 100)}

    def run(like, seed):
        return bt.sample(bt.Model(like, {name: stats.uniform(*priors[name]) for name in like.parameters}), seed=seed)

    joint = {
        name: run(union3(False, cosmology=name) + desi_dr2(False, cosmology=name), seed)
        for seed, name in enumerate(["lcdm", "wcdm", "w0wa"])
    }
    result = bt.compare.models(joint)
    assert_within(result.log_bayes["wcdm"], truth["log_bayes_wcdm_over_lcdm"], 0.02)
    assert_within(result.log_bayes["w0wa"], truth["log_bayes_w0wa_over_lcdm"], 0.02)
    tension = bt.compare.tension(run(union3(False), 4), run(desi_dr2(False), 5), joint["lcdm"])
    for name, most_error in {"log_r": 0.02, "log_s": 0.02, "dimension": 0.1}.items():
        assert_within(getattr(tension, name), truth["tension_in_lcdm"][name], most_error)


def flat_run(priors, seed=1):
    """A run of L = 1, which adds up under any priors."""
    return bt.sample(bt.Model(lambda x: np.zeros(len(x)), priors, True), seed=seed, lam=1, precision=0.3)


def correlated(rho, size=2):
    return stats.multivariate_normal(np.zeros(size), rho + (1 - rho) * np.eye(size))


COUNT = {"k": stats.randint(0, 3)}


@pytest.mark.parametrize(
    ("part", "joint", "loaded"),
    [
        ({"x": stats.uniform(-100, 200)} | COUNT, {"x": stats.uniform(-10, 20)} | COUNT, True),
        ({"x": stats.norm(0, 1.05)} | COUNT, {"x": stats.norm()} | COUNT, False),
        ({"x": stats.cauchy(1)}, {"x": stats.cauchy()} | COUNT, False),
        ({"k": stats.binom(2, 0.5)}, {"x": stats.norm()} | COUNT, False),
        ({("x", "y"): correlated(0.5)}, {("x", "y", "z"): correlated(0.2, 3)}, True),
        ({"x": stats.norm(), "y": 1.0}, {"x": stats.norm(), "y": 2.0}, True),
    ],
)
def test_priors_of_any_kind_that_differ_are_refused(part, joint, loaded):
    part, joint = flat_run(part), flat_run(joint)
    if loaded:
        part, joint = replace(part, model=None), replace(joint, model=None)
    with pytest.raises(ValueError, match="differs between 'b' and 'joint'"):
        bt.compare.tension(joint, part, joint)


@pytest.mark.parametrize(
    ("part", "joint"),
    [
        ({"x": stats.cauchy()}, COUNT | {"x": stats.cauchy()}),
        ({"x": stats.norm()}, {("y", "x"): correlated(0.5)}),
    ],
)
def test_a_marginal_of_the_joint_prior_passes(part, joint):
    joint = flat_run(joint)
    check_tension(flat_run(part), joint, joint)


def test_a_check_that_cannot_be_made_is_named():
    run = flat_run({"x": stats.norm()} | COUNT)
    with pytest.warns(bt.ReliabilityWarning, match="could not be checked: .*one prior, and .* sum of the other two"):
        check_tension(*[replace(run, model=None)] * 3)


def test_models_of_different_data_draw_a_warning(runs):
    fitted = {name: replace(run, fit={"chi2": 1.0, "dof": len(name)}) for name, run in runs.items()}
    with pytest.warns(bt.ReliabilityWarning, match="different numbers of data"):
        bt.compare.models(fitted)
