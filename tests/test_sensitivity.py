import warnings
from dataclasses import replace

import numpy as np
import pytest
from benchmarks._solvable import arviz_sensitivity, normal_draws
from exact import assert_within, box
from scipy import special, stats

import bayestherm as bt
from bayestherm import sensitivity


def fit(y, noise=1.0, prior=None, **options):
    model = bt.Model(lambda x: stats.norm.logpdf(y, x[:, 0], noise), {"x": prior or stats.norm()}, True, **options)
    return bt.sample(model, seed=1, lam=(0.5, 1))


def exact_scores(y, noise):
    """The definition, by quadrature and with a finite power, for a normal prior of unit width."""

    def posterior(alpha, beta):
        precision = alpha + beta / noise**2
        return stats.norm(beta * y / noise**2 / precision, precision**-0.5)

    base, step = posterior(1, 1), 1e-4
    x = np.linspace(*base.ppf([sensitivity.TAIL, 1 - sensitivity.TAIL]), 5001)

    def distance(p, q):
        return np.sqrt((special.rel_entr(p, (p + q) / 2) + special.rel_entr(q, (p + q) / 2)).sum() / (p + q).sum())

    scaled = posterior(1 + step, 1), posterior(1, 1 + step)
    found = [max(distance(base.cdf(x), other.cdf(x)), distance(base.sf(x), other.sf(x))) for other in scaled]
    return np.array(found) / np.sqrt(np.log(2)) / np.log2(1 + step)


def test_the_slopes_of_a_gaussian():
    result = sensitivity.power_scaling(fit(1.0))
    assert_within(result.mean_slopes["x"], [-0.25, 0.25], 0.02)
    assert_within(result.log_z_slopes, [0.125, -np.log(2 * np.pi) / 2 - 0.375], 0.015)


@pytest.mark.parametrize(
    ("y", "noise", "diagnosis"), [(4, 1, "conflict"), (0, 10, "weak likelihood"), (0.3, 0.1, "robust")]
)
def test_scores_and_diagnosis(y, noise, diagnosis):
    result = sensitivity.power_scaling(fit(y, noise, derived={"one": lambda x: np.ones(len(x))}))
    for score, exact in zip((result.prior["x"], result.likelihood["x"]), exact_scores(y, noise), strict=True):
        assert_within(score, exact, 0.1 * exact)
    assert result.diagnosis == {"x": diagnosis, "one": "robust"} and diagnosis in str(result)


def test_the_errors_are_calibrated():
    results = [sensitivity.power_scaling(normal_draws(1, 4000, seed)) for seed in range(100)]
    for name, exact in zip(("prior", "likelihood"), exact_scores(1, 1), strict=True):
        gaps, errors = np.transpose([(x.value - exact, x.error) for r in results for x in getattr(r, name).values()])
        assert 0.72 < np.linalg.norm(gaps) / np.linalg.norm(errors) < 1.29


def test_scores_agree_with_arviz():
    with warnings.catch_warnings(action="ignore"):
        arviz = pytest.importorskip("arviz")
    run = normal_draws(3, 4000)
    result = sensitivity.power_scaling(run)
    ours = [[score.value for score in scores.values()] for scores in (result.prior, result.likelihood)]
    assert np.array(ours) == pytest.approx(arviz_sensitivity(arviz, run), rel=0.01)


def test_a_flat_prior_has_no_power():
    result = sensitivity.power_scaling(bt.sample(box(2), seed=1, lam=1))
    assert [score.value for score in result.prior.values()] == [0, 0]
    assert_within(result.log_z_slopes, [0, -1], 0.03)


def test_only_the_top_of_a_hierarchy_is_scaled():
    priors = {"mu": stats.norm(), "x": bt.Conditional(lambda mu: stats.norm(mu, 1))}
    run = bt.sample(bt.Model(lambda p: -((p[:, 1] - 3) ** 2) / 2, priors, True), seed=1, lam=(0.5, 1))
    top = sensitivity.power_scaling(run, ["mu"])
    assert_within(top.mean_slopes["mu"][0], -2 / 3, 0.03)  # its mean is 3/(1 + 2α)
    assert_within(top.log_z_slopes[0], -1 / 3, 0.03)
    assert_within(sensitivity.power_scaling(run).log_z_slopes[0], -2 / 3, 0.04)
    with pytest.raises(ValueError, match="Did you mean 'mu'"):
        sensitivity.power_scaling(run, ["muu"])


def test_what_a_run_lacks_is_nan():
    run = normal_draws(1, 1000)
    with pytest.warns(bt.ReliabilityWarning, match="does not hold ln π"):
        result = sensitivity.power_scaling(replace(run, log_prior=None, log_weight=-run.log_l))
    assert np.isnan(result.prior["x[0]"].value) and result.likelihood["x[0]"].value > 0.05
    with pytest.warns(bt.ReliabilityWarning, match="broken") as caught:
        result = sensitivity.power_scaling(replace(run, fault="broken"))
        assert result.diagnosis == {"x[0]": "undecided"} and np.isnan(result.log_z_slopes.value).all()
    assert len(caught) == 1


def test_the_evidence_against_a_priors_width():
    widths = np.array([1e-5, 0.5, 1, 3, 10])
    with pytest.warns(bt.ReliabilityWarning, match="1 of the 5 priors. At 1e-05") as caught:
        log_z = sensitivity.prior_scan(fit(1.0, prior=stats.norm(0, 10)), lambda s: {"x": stats.norm(0, s)}, widths)
    assert len(caught) == 1
    assert_within(log_z[1:], stats.norm.logpdf(1, 0, np.hypot(1, widths[1:])), 0.03)
    line = bt.plots.prior_width(widths, log_z - stats.norm.logpdf(1)).lines[0]
    assert np.isnan(line.get_ydata()[0]) and line.get_ydata()[2] == pytest.approx(-0.0966, abs=0.05)
