import numpy as np
import pytest
from scipy import stats

import bayestherm as bt

PRIORS = {"a": stats.uniform(0, 1), "c": 2.0, "b": stats.norm(0, 3)}
POINTS = np.array([[0.1, 1.0], [0.75, -2.0], [0.2, 0.0]])


@pytest.mark.parametrize("vectorized", [False, True])
class TestCalls:
    def test_fixed_values_keep_their_place(self, vectorized):
        model = bt.Model(lambda x: x @ [1, 10, 100], PRIORS, vectorized)
        assert model.log_l(POINTS) == pytest.approx([120.1, -179.25, 20.2])

    @pytest.mark.parametrize("bad", [np.nan, np.inf])
    def test_a_bad_value_names_its_point(self, vectorized, bad):
        model = bt.Model(lambda x: np.where(x[..., 0] > 0.5, bad, 0.0), PRIORS, vectorized)
        with pytest.raises(ValueError, match=r"a = 0\.75, c = 2\.0, b = -2\.0"):
            model.log_l(POINTS)

    def test_an_exception_names_its_point(self, vectorized):
        model = bt.Model(lambda x: x[..., 0] * (1 // int(np.all(x[..., 0] < 0.5))), PRIORS, vectorized)
        with pytest.raises(bt.LikelihoodError, match=r"ZeroDivisionError.* at a = 0\.75"):
            model.log_l(POINTS)

    @pytest.mark.parametrize("function", [lambda x: x, lambda x: None, lambda x: 1j * x[..., 0]])
    def test_a_wrong_result_names_its_point(self, vectorized, function):
        with pytest.raises(ValueError, match=r"a = 0\.1"):
            bt.Model(function, PRIORS, vectorized).log_l(POINTS)

    def test_sentinels_mean_zero(self, vectorized):
        model = bt.Model(lambda x: np.where(x[..., 0] > 0.5, -1e30, -np.inf), PRIORS, vectorized)
        assert np.all(model.log_l(POINTS) == -np.inf)


@pytest.mark.parametrize("prior", [(0, 1), "uniform", np.nan, stats.uniform(0, -1), stats.norm([0, 1]), stats.gamma])
def test_a_bad_prior_is_named(prior):
    with pytest.raises(ValueError, match="prior of 'b'"):
        bt.Model(np.sum, {"a": 1.0, "b": prior})
