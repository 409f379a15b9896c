import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayestherm as bt
from bayestherm.run.estimate import mean_of
from bayestherm.run.replicates import Bootstrap, Jackknife


def test_the_error_of_a_mean_is_the_standard_error():
    x = np.random.default_rng(0).normal(size=(100, 3))
    assert mean_of(x).error == pytest.approx(x.std(0, ddof=1) / 10)


@given(st.floats(-1e3, 1e3), st.floats(1e-3, 10), st.floats(1e-3, 10))
def test_independent_errors_add_in_quadrature_and_shared_ones_cancel(value, first, second):
    a, b = bt.Estimate.quoted(value, first), bt.Estimate.quoted(1.0, second)
    assert (a - b).error == pytest.approx(np.hypot(first, second))
    assert (a + b - a).error == pytest.approx(second)
    assert bt.propagate(lambda x, y: x - 2 * y, a, b).error == pytest.approx((a - 2 * b).error)


def test_indexing_keeps_correlations():
    x = np.random.default_rng(0).normal(size=(50, 1)) + np.array([0, 1])
    mean = mean_of(x)
    assert mean[0].error > 0.1
    assert (mean[1] - mean[..., 0]).error < 1e-12


def test_printing_rounds_to_the_error():
    assert repr(bt.Estimate.quoted(-286.62391, 0.0042)) == "-286.6239 ± 0.0042"
    assert repr(bt.Estimate.quoted(2.1034e-9, 3e-12)) == "2.1034e-09 ± 3.0e-12"
    assert bt.Estimate.quoted([1.0, np.nan], 0.5).as_dict() == {"value": [1.0, None], "error": [0.5, None]}


def test_both_kinds_of_replicate_give_the_error_of_a_sum():
    rng = np.random.default_rng(1)
    terms = rng.normal(size=40_000)
    counts = rng.poisson(size=(len(terms), 400)).astype(np.float32)
    for replicates in (Jackknife(np.arange(0, 40_001, 100)), Bootstrap(counts - 1)):
        total = replicates.source.estimate(replicates.sums(terms))
        assert total.value == pytest.approx(terms.sum())
        assert total.error == pytest.approx(200, rel=0.15)
