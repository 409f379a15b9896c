import numpy as np
import pytest
from parallel_runs import quick
from scipy import stats

import bayestherm as bt

DATA = np.tile([-1.0, 1.0], 20)  # χ² is 40 over the variance


@pytest.mark.parametrize(("variance", "verdict"), [(1, None), (0.1, "too high"), (100, "too low")])
def test_an_absurd_chi2_is_printed_even_after_loading(variance, verdict, tmp_path):
    level = bt.likelihoods.GaussianNoise(DATA, variance, lambda x: x + 0 * DATA, vectorized=True)
    quick(bt.Model(level, {"x": stats.norm(0, 10)})).save(tmp_path / "run.h5")
    run = bt.load(tmp_path / "run.h5")
    assert run.best_fit() == {"chi2": pytest.approx(40 / variance, abs=0.05), "dof": 40}
    assert len(run.concerns()) == bool(verdict)
    assert not verdict or f"for 39 degrees of freedom, which is far {verdict}" in str(run)


@pytest.mark.parametrize(
    ("prior", "peak", "words"),
    [
        (stats.uniform(0, 10), 13, "upper limit of its prior, 10"),
        (stats.halfnorm(0, 5), -2, "lower limit of its prior, 0"),
        (stats.uniform(0, 10), 9, None),
        (stats.uniform(0, 0.1), 0, None),  # unconstrained
        (stats.expon(0, 0.01), 0, None),  # the prior's own shape
        (stats.loguniform(1e-3, 100), 0, None),  # an upper limit on a scale
    ],
)
def test_a_posterior_piled_against_a_wall_is_printed(prior, peak, words):
    run = quick(bt.Model(lambda x: -0.5 * (x[:, 0] - peak) ** 2, {"x": prior}, True), precision=0.03)
    assert len(run.concerns()) == bool(words)
    assert not words or words in str(run)
